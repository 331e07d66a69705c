/* Opening and querying devices, and their asynchronous events. */
#include <assert.h>

#include "shim/base/lock.h"
#include "shim/verbs/wrappers.h"
#include "traces/names.h"

#undef ibv_query_port

/* Far more than programs open. The search is linear, and a device takes the first free entry. */
enum { MAX_OPEN_DEVICES = 1024 };

static struct provider_ops providers[MAX_OPEN_DEVICES];

const struct provider_ops *provider_of(const struct ibv_context *context)
{
    for (size_t i = 0; i < MAX_OPEN_DEVICES; i++)
        if (__atomic_load_n(&providers[i].context, __ATOMIC_RELAXED) == context)
            return &providers[i];
    return NULL;
}

static struct provider_ops *claim_entry(struct ibv_context *context)
{
    for (size_t i = 0; i < MAX_OPEN_DEVICES; i++) {
        struct ibv_context *none = NULL;

        if (__atomic_compare_exchange_n(&providers[i].context, &none, context, false,
                                        __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
            return &providers[i];
    }
    give_up("a process may have at most %d RDMA devices open", MAX_OPEN_DEVICES);
}

static int query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr,
                      size_t bytes)
{
    ENTER_OR_FAIL(ibv_query_port, ERRNO);
    scope_set_device(context);

    int result = provider_of(context)->query_port(context, port, attr, bytes);

    RECORD(ibv_query_port, NULL, .error = error_of(result), .port = port);
    return result;
}

static void wrap_device(struct ibv_context *context)
{
    struct verbs_context *extended = verbs_get_ctx(context);
    struct provider_ops *provider = claim_entry(context);

    provider->ops = context->ops;
    wrap_memory_windows(context);
    wrap_posting(context);
    wrap_polling(context);
    context->ops.req_notify_cq = wrapped_req_notify_cq;
    if (!extended)
        return;
    WRAP_ENTRY(extended, provider, query_port, query_port);
    WRAP_ENTRY(extended, provider, create_cq_ex, wrapped_create_cq_ex);
    WRAP_ENTRY(extended, provider, create_qp_ex, wrapped_create_qp_ex);
    WRAP_ENTRY(extended, provider, create_srq_ex, wrapped_create_srq_ex);
    wrap_optional_calls(extended, provider);
    wrap_special_mrs(extended, provider);
    if (backend.real_device)
        wrap_unseen_calls(extended, provider);
}

EXPORTED struct ibv_device **ibv_get_device_list(int *num_devices)
{
    ENTER_OR_FAIL(ibv_get_device_list, NO_OBJECT);
    int count = 0;
    struct ibv_device **list = REAL(ibv_get_device_list)(&count);
    int error = errno;

    if (list && backend.filter_devices)
        count = backend.filter_devices(list, count);
    if (num_devices)
        *num_devices = count;
    errno = error;
    RECORD(ibv_get_device_list, NULL, .error = error_unless(list), .count = (uint64_t)count);
    /* After the event, so that a process that only lists the devices starts no trace file. */
    NOTIFY_BACKEND(devices_listed, count);
    errno = error;
    return list;
}

struct ibv_context *device_open_done(struct ibv_context *context, const char *name)
{
    int kept_errno = errno;

    if (context)
        scope_set_device(context);
    if (context && backend.device_opened) {
        assert(!backend.post_batch || backend.unsupported_send_ops);
        backend.device_opened(context);
        wrap_device(context);
        NOTIFY_BACKEND(describe_device, context);
    }
    NOTIFY_BACKEND(libraries_loaded);
    errno = kept_errno;
    RECORD(ibv_open_device, name, .error = error_unless(context));
    return context;
}

void adopt_device(struct ibv_context *context)
{
    static bool lock;

    if (!backend.real_device || provider_of(context))
        return;
    lock_acquire(&lock);
    if (!provider_of(context))
        device_open_done(context, context->device->name);
    lock_release(&lock);
}

EXPORTED struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    ENTER_OR_FAIL(ibv_open_device, NO_OBJECT);
    return device_open_done(REAL(ibv_open_device)(device), device->name);
}

EXPORTED struct ibv_context *ibv_import_device(int cmd_fd)
{
    ENTER_OR_FAIL(ibv_open_device, NO_OBJECT);
    struct ibv_context *context = REAL(ibv_import_device)(cmd_fd);

    report_unmodelled(NULL, error_unless(context), IMPORTED_OBJECTS);
    return device_open_done(context, context ? context->device->name : NULL);
}

EXPORTED int ibv_close_device(struct ibv_context *context)
{
    ENTER_OR_FAIL(ibv_close_device, MINUS_ONE);
    scope_set_device(context);

    struct provider_ops *provider = (struct provider_ops *)provider_of(context);

    if (provider) {
        NOTIFY_BACKEND(device_closing, context);
        __atomic_store_n(&provider->context, NULL, __ATOMIC_RELEASE);
    }

    int result = REAL(ibv_close_device)(context);

    RECORD(ibv_close_device, NULL, .error = error_of(result));
    return result;
}

EXPORTED int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *device_attr)
{
    ENTER_OR_FAIL(ibv_query_device, ERRNO);
    int result = REAL(ibv_query_device)(context, device_attr);

    RECORD(ibv_query_device, NULL, .error = error_of(result));
    return result;
}

/* Programs built with old headers call this symbol. Newer ones reach query_port() above. */
EXPORTED int ibv_query_port(struct ibv_context *context, uint8_t port_num,
                            struct _compat_ibv_port_attr *port_attr)
{
    ENTER_OR_FAIL(ibv_query_port, ERRNO);
    scope_set_device(context);

    int result = REAL(ibv_query_port)(context, port_num, port_attr);

    RECORD(ibv_query_port, NULL, .error = error_of(result), .port = port_num);
    return result;
}

EXPORTED int ibv_query_gid(struct ibv_context *context, uint8_t port_num, int index,
                           union ibv_gid *gid)
{
    ENTER_OR_FAIL(ibv_query_gid, MINUS_ONE);
    scope_set_device(context);

    int result = REAL(ibv_query_gid)(context, port_num, index, gid);
    char text[ADDRESS_TEXT_BYTES];

    RECORD(ibv_query_gid, result ? NULL : gid_text(gid, text), .error = error_of(result),
           .port = port_num, .index = (uint32_t)index);
    return result;
}

/* The number of the event's object or port. It also sets the device of the current call. */
static uint64_t async_object_id(const struct ibv_async_event *event)
{
    switch (async_object_type(event->event_type)) {
    case OBJ_CQ:
        scope_set_device(event->element.cq->context);
        return event->element.cq->handle;
    case OBJ_SRQ:
        scope_set_device(event->element.srq->context);
        return event->element.srq->handle;
    case OBJ_QP:
        scope_set_device(event->element.qp->context);
        return event->element.qp->qp_num;
    default:
        return event->event_type == IBV_EVENT_WQ_FATAL ? 0 : (uint32_t)event->element.port_num;
    }
}

EXPORTED int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
    ENTER_OR_FAIL(ibv_get_async_event, MINUS_ONE);
    scope_set_device(context);
    record_begun(0);

    int result = REAL(ibv_get_async_event)(context, event);

    if (result && errno != EAGAIN)
        RECORD(ibv_get_async_event, NULL, .error = error_of(result));
    if (result)
        return result;
    RECORD(ibv_get_async_event, NULL, .event = event->event_type, .object = async_object_id(event));
    if (event->event_type == IBV_EVENT_GID_CHANGE || event->event_type == IBV_EVENT_PORT_ACTIVE)
        NOTIFY_BACKEND(describe_device, context);
    return 0;
}

EXPORTED void ibv_ack_async_event(struct ibv_async_event *event)
{
    ENTER(ibv_ack_async_event);
    RECORD(ibv_ack_async_event, NULL, .event = event->event_type, .object = async_object_id(event));
    REAL(ibv_ack_async_event)(event);
}
