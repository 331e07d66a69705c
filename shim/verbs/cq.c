/* Completion queues and their channels. */
#include "shim/verbs/wrappers.h"

EXPORTED struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
    ENTER_OR_FAIL(ibv_create_comp_channel, NO_OBJECT);
    scope_set_device(context);

    struct ibv_comp_channel *channel = REAL(ibv_create_comp_channel)(context);

    RECORD(ibv_create_comp_channel, NULL, .error = error_unless(channel),
           .fd = channel ? (uint64_t)channel->fd : 0);
    return channel;
}

EXPORTED int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
    ENTER_OR_FAIL(ibv_destroy_comp_channel, ERRNO);
    begin_destroy(channel->context, channel, OBJ_CHANNEL, (uint64_t)channel->fd);

    int fd = channel->fd, result = REAL(ibv_destroy_comp_channel)(channel);

    RECORD(ibv_destroy_comp_channel, NULL, .error = error_of(result), .fd = (uint64_t)fd);
    return result;
}

static void record_creation(const struct ibv_cq *cq, int asked,
                            const struct ibv_comp_channel *channel, uint32_t vector)
{
    RECORD(ibv_create_cq, NULL, .error = error_unless(cq), .cq = cq ? cq->handle : 0,
           .asked = (uint64_t)asked, .cqe = cq ? (uint64_t)cq->cqe : 0,
           .channel = (uint64_t)(channel ? channel->fd : -1), .vector = vector);
}

EXPORTED struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
                                      struct ibv_comp_channel *channel, int comp_vector)
{
    ENTER_OR_FAIL(ibv_create_cq, NO_OBJECT);
    adopt_device(context);
    scope_set_device(context);

    struct ibv_cq *cq = REAL(ibv_create_cq)(context, cqe, cq_context, channel, comp_vector);

    record_creation(cq, cqe, channel, (uint32_t)comp_vector);
    return cq;
}

/*
 * A completion cannot be checked without its QP and length, so the provider is asked for those
 * even if the program is not interested. That only selects readers: the CQ itself is the same.
 */
static uint64_t fields_to_add(const struct ibv_cq_init_attr_ex *attr)
{
    const uint32_t known = IBV_CQ_INIT_ATTR_MASK_FLAGS | IBV_CQ_INIT_ATTR_MASK_PD;

    if (!backend.real_device || attr->comp_mask & ~known)
        return 0;
    return (IBV_WC_EX_WITH_QP_NUM | IBV_WC_EX_WITH_BYTE_LEN) & ~attr->wc_flags;
}

struct ibv_cq_init_attr_ex cq_attr_copy(const struct ibv_cq_init_attr_ex *attr)
{
    return (struct ibv_cq_init_attr_ex){
        .cqe = attr->cqe,
        .cq_context = attr->cq_context,
        .channel = attr->channel,
        .comp_vector = attr->comp_vector,
        .wc_flags = attr->wc_flags,
        .comp_mask = attr->comp_mask,
        .flags = attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS ? attr->flags : 0,
        .parent_domain = attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_PD ? attr->parent_domain : NULL};
}

struct ibv_cq_ex *create_extended_cq(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr,
                                     cq_creator *create, void *vendor)
{
    adopt_device(context);
    scope_set_device(context);

    uint64_t added = fields_to_add(attr);
    struct ibv_cq_ex *cq = NULL;
    int asked = (int)attr->cqe;

    if (added) {
        struct ibv_cq_init_attr_ex own = cq_attr_copy(attr);

        own.wc_flags |= added;
        cq = create(context, &own, vendor);
        if (cq && own.cqe != attr->cqe) /* some providers round it up in place */
            attr->cqe = own.cqe;
    }
    if (!cq) {
        added = 0;
        cq = create(context, attr, vendor);
    }
    if (cq && backend.device_opened)
        extended_cq_attach(cq, attr->wc_flags, added);
    record_creation(ibv_cq_ex_to_cq(cq), asked, attr->channel, attr->comp_vector);
    return cq;
}

static struct ibv_cq_ex *create_by_table(struct ibv_context *context,
                                         struct ibv_cq_init_attr_ex *attr, void *unused)
{
    return provider_of(context)->create_cq_ex(context, attr);
}

struct ibv_cq_ex *wrapped_create_cq_ex(struct ibv_context *context,
                                       struct ibv_cq_init_attr_ex *attr)
{
    ENTER_OR_FAIL(ibv_create_cq, NO_OBJECT);
    return create_extended_cq(context, attr, create_by_table, NULL);
}

EXPORTED int ibv_resize_cq(struct ibv_cq *cq, int cqe)
{
    ENTER_OR_FAIL(ibv_resize_cq, ERRNO);
    scope_set_device(cq->context);

    int result = REAL(ibv_resize_cq)(cq, cqe);

    RECORD(ibv_resize_cq, NULL, .error = error_of(result), .cq = cq->handle, .asked = (uint64_t)cqe,
           .cqe = (uint64_t)cq->cqe);
    return result;
}

EXPORTED int ibv_destroy_cq(struct ibv_cq *cq)
{
    ENTER_OR_FAIL(ibv_destroy_cq, ERRNO);
    begin_destroy(cq->context, cq, OBJ_CQ, cq->handle);
    record_begun(cq->handle); /* it waits until the CQ's events are acknowledged */

    uint32_t handle = cq->handle;
    int result = REAL(ibv_destroy_cq)(cq);

    if (!result) {
        extended_cq_detach(cq);
        NOTIFY_BACKEND(object_destroyed, cq, OBJ_CQ);
    }
    RECORD(ibv_destroy_cq, NULL, .error = error_of(result), .cq = handle);
    return result;
}

int wrapped_req_notify_cq(struct ibv_cq *cq, int solicited_only)
{
    ENTER_OR_FAIL(ibv_req_notify_cq, ERRNO);
    scope_set_device(cq->context);

    bool lost = backend.loses_notification && backend.loses_notification();
    int result = lost ? 0 : provider_of(cq->context)->ops.req_notify_cq(cq, solicited_only);

    RECORD(ibv_req_notify_cq, NULL, .error = error_of(result), .cq = cq->handle,
           .solicited_only = solicited_only != 0);
    return result;
}

EXPORTED int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq,
                              void **cq_context)
{
    ENTER_OR_FAIL(ibv_get_cq_event, MINUS_ONE);
    scope_set_device(channel->context);
    record_begun((uint64_t)channel->fd);

    int fd = channel->fd, result = REAL(ibv_get_cq_event)(channel, cq, cq_context);

    if (!result || errno != EAGAIN)
        RECORD(ibv_get_cq_event, NULL, .error = error_of(result), .fd = (uint64_t)fd,
               .cq = result ? 0 : (*cq)->handle);
    return result;
}

EXPORTED void ibv_ack_cq_events(struct ibv_cq *cq, unsigned int nevents)
{
    ENTER(ibv_ack_cq_events);
    scope_set_device(cq->context);

    RECORD(ibv_ack_cq_events, NULL, .cq = cq->handle, .count = nevents);
    REAL(ibv_ack_cq_events)(cq, nevents);
}
