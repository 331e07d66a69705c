/* Opening and querying devices, and their asynchronous events. */
#include <string.h>

#include "shim/device/lab_host.h"
#include "shim/sim/datapath/datapath.h"
#include "shim/verbs/verbs.h"
#include "traces/names.h"

#undef ibv_query_port

enum { MAX_OPEN_DEVICES = 1024 };

static struct device devices[MAX_OPEN_DEVICES];

const struct device *device_of(const struct ibv_context *context)
{
    for (size_t i = 0; i < MAX_OPEN_DEVICES; i++)
        if (__atomic_load_n(&devices[i].context, __ATOMIC_RELAXED) == context)
            return &devices[i];
    return NULL;
}

static struct device *claim(struct ibv_context *context)
{
    for (size_t i = 0; i < MAX_OPEN_DEVICES; i++) {
        struct ibv_context *none = NULL;

        if (__atomic_compare_exchange_n(&devices[i].context, &none, context, false,
                                        __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
            return &devices[i];
    }
    give_up("a process may have at most %d RDMA devices open", MAX_OPEN_DEVICES);
}

static int query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr,
                      size_t bytes)
{
    ENTER_OR(ibv_query_port, ERRNO);
    on(context);

    int result = device_of(context)->query_port(context, port, attr, bytes);

    RECORD(ibv_query_port, NULL, .error = error_of(result), .port = port);
    return result;
}

static void wrap(struct ibv_context *context)
{
    struct verbs_context *extended = verbs_get_ctx(context);
    struct device *device = claim(context);
    int error = simulated ? datapath_open(context, &context->ops) : 0;

    if (error)
        give_up("cannot map the simulated device: %s", strerror(error));
    device->ops = context->ops;
    wrap_memory(context);
    wrap_data_path(context);
    context->ops.req_notify_cq = wrapped_req_notify_cq;
    if (!extended)
        return;
    device->query_port = extended->query_port;
    device->create_cq_ex = extended->create_cq_ex;
    device->create_qp_ex = extended->create_qp_ex;
    device->create_srq_ex = extended->create_srq_ex;
    /* Programs take a missing entry to mean that the device lacks the call. */
    extended->query_port = extended->query_port ? query_port : NULL;
    extended->create_cq_ex = extended->create_cq_ex ? wrapped_create_cq_ex : NULL;
    extended->create_qp_ex = extended->create_qp_ex ? wrapped_create_qp_ex : NULL;
    extended->create_srq_ex = extended->create_srq_ex ? wrapped_create_srq_ex : NULL;
}

EXPORTED struct ibv_device **ibv_get_device_list(int *num_devices)
{
    ENTER_OR(ibv_get_device_list, NO_OBJECT);
    int count = 0;
    struct ibv_device **list = REAL(ibv_get_device_list)(&count);
    int error = errno;

    if (list)
        count = lab_keep_own_device(list, count);
    if (num_devices)
        *num_devices = count;
    errno = error;
    /* A process that only looks at the list gets no trace. */
    RECORD(ibv_get_device_list, NULL, .error = error_unless(list), .count = (uint64_t)count);
    if (real.active)
        real_saw_devices(count);
    errno = error;
    return list;
}

EXPORTED struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    ENTER_OR(ibv_open_device, NO_OBJECT);
    struct ibv_context *context = REAL(ibv_open_device)(device);

    if (context && real.active)
        real_opened_device();
    if (context && (simulated || real.active))
        wrap(context);
    if (context)
        on(context);
    if (context && real.active)
        record_inventory(context);
    objects_adopt_libraries();
    RECORD(ibv_open_device, device->name, .error = error_unless(context));
    return context;
}

EXPORTED int ibv_close_device(struct ibv_context *context)
{
    ENTER_OR(ibv_close_device, MINUS_ONE);
    on(context);

    struct device *device = (struct device *)device_of(context);

    if (device && simulated)
        datapath_close(context->cmd_fd);
    if (device)
        __atomic_store_n(&device->context, NULL, __ATOMIC_RELEASE);

    int result = REAL(ibv_close_device)(context);

    RECORD(ibv_close_device, NULL, .error = error_of(result));
    return result;
}

EXPORTED int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *device_attr)
{
    ENTER_OR(ibv_query_device, ERRNO);
    int result = REAL(ibv_query_device)(context, device_attr);

    RECORD(ibv_query_device, NULL, .error = error_of(result));
    return result;
}

EXPORTED int ibv_query_port(struct ibv_context *context, uint8_t port_num,
                            struct _compat_ibv_port_attr *port_attr)
{
    ENTER_OR(ibv_query_port, ERRNO);
    on(context);

    int result = REAL(ibv_query_port)(context, port_num, port_attr);

    RECORD(ibv_query_port, NULL, .error = error_of(result), .port = port_num);
    return result;
}

EXPORTED int ibv_query_gid(struct ibv_context *context, uint8_t port_num, int index,
                           union ibv_gid *gid)
{
    ENTER_OR(ibv_query_gid, MINUS_ONE);
    on(context);

    int result = REAL(ibv_query_gid)(context, port_num, index, gid);
    char text[ADDRESS_TEXT_BYTES];

    RECORD(ibv_query_gid, result ? NULL : gid_text(gid, text), .error = error_of(result),
           .port = port_num, .index = (uint32_t)index);
    return result;
}

static uint64_t subject_of(const struct ibv_async_event *event)
{
    switch (async_subject(event->event_type)) {
    case OBJ_CQ:
        on(event->element.cq->context);
        return event->element.cq->handle;
    case OBJ_SRQ:
        on(event->element.srq->context);
        return event->element.srq->handle;
    case OBJ_QP:
        on(event->element.qp->context);
        return event->element.qp->qp_num;
    default:
        return event->event_type == IBV_EVENT_WQ_FATAL ? 0 : (uint32_t)event->element.port_num;
    }
}

EXPORTED int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
    ENTER_OR(ibv_get_async_event, MINUS_ONE);
    on(context);
    record_begun(0);

    int result = REAL(ibv_get_async_event)(context, event);

    if (result && errno != EAGAIN)
        RECORD(ibv_get_async_event, NULL, .error = error_of(result));
    if (result)
        return result;
    RECORD(ibv_get_async_event, NULL, .event = event->event_type, .object = subject_of(event));
    if (real.active &&
        (event->event_type == IBV_EVENT_GID_CHANGE || event->event_type == IBV_EVENT_PORT_ACTIVE))
        record_inventory(context);
    return 0;
}

EXPORTED void ibv_ack_async_event(struct ibv_async_event *event)
{
    ENTER(ibv_ack_async_event);
    RECORD(ibv_ack_async_event, NULL, .event = event->event_type, .object = subject_of(event));
    REAL(ibv_ack_async_event)(event);
}
