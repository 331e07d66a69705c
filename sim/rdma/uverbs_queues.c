/* Commands for completion channels, CQs and SRQs. */
#include <fcntl.h>

#include "sim/rdma/faults.h"
#include "sim/rdma/uverbs.h"

long uverbs_create_comp_channel(struct uverbs_command *command)
{
    return file_give(command->thread, file_of(event_file_create(run_of(command->thread), true)),
                     O_CLOEXEC, command->response_address);
}

/* The plain command is the extended one's first part, behind the address of the response. */
long uverbs_create_cq(struct uverbs_command *command)
{
    const struct ib_uverbs_ex_create_cq *request =
        (const void *)((const uint64_t *)command->request + !command->extended);
    struct event_file *channel = channel_at(command->thread->process, request->comp_channel);
    uint32_t flags = command->extended ? request->flags : 0;
    struct cq *cq;

    if (request->comp_channel >= 0 && !channel)
        return -EBADF;
    if (flags & ~IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN)
        return -EOPNOTSUPP;

    int error = request->comp_vector < command->context->nic->setup->cpus
                    ? cq_create(command->context->nic, request->cqe, &cq)
                    : -EINVAL;

    if (error)
        return error;

    struct object *object = cq->owner =
        object_add(command->context, OBJECT_CQ, cq, request->user_handle);
    struct ib_uverbs_ex_create_cq_resp response = {{object->handle, cq->size}, 0, sizeof(response)};
    struct mminfo driver = UNUSED_QUEUE;

    cq->ignores_overrun = flags;
    if ((object->channel = channel))
        file_hold(file_of(channel));
    if ((error = ring_resize(object))) {
        object_destroy(object, NULL);
        return error;
    }
    return command->extended ? RESPOND_WITH(command, response, driver)
                             : RESPOND_WITH(command, response.base, driver);
}

long uverbs_resize_cq(struct uverbs_command *command)
{
    const struct ib_uverbs_resize_cq *request = command->request;
    struct object *object = object_find(command->context, OBJECT_CQ, request->cq_handle);
    int error = object ? cq_resize(object->cq, request->cqe, ring_held(object))
                       : no_such_handle(command->context, request->cq_handle);

    if (error || (error = ring_resize(object)))
        return error;

    struct ib_uverbs_resize_cq_resp response = {.cqe = object->cq->size};
    struct mminfo driver = UNUSED_QUEUE;

    return RESPOND_WITH(command, response, driver);
}

long uverbs_req_notify_cq(struct uverbs_command *command)
{
    const struct ib_uverbs_req_notify_cq *request = command->request;
    const struct object *object = object_find(command->context, OBJECT_CQ, request->cq_handle);

    if (!object)
        return no_such_handle(command->context, request->cq_handle);
    if (faults_on_arming(FAULT_SPURIOUS_NOTIFICATION, object->cq))
        cq_notify(object->cq);
    if (!faults_on_arming(FAULT_LOST_NOTIFICATION, object->cq))
        cq_arm(object->cq, request->solicited_only);
    events_cq_armed(object->cq);
    return 0;
}

static long create_srq(struct uverbs_command *command, uint32_t pd_handle, struct ibv_srq_attr attr,
                       uint64_t user_handle)
{
    const struct object *pd = object_find(command->context, OBJECT_PD, pd_handle);
    struct srq *srq;
    int error = pd ? srq_create(pd->pd, &attr, &srq) : no_such_handle(command->context, pd_handle);

    if (error)
        return error;

    const struct object *object = srq->owner =
        object_add(command->context, OBJECT_SRQ, srq, user_handle);
    struct ib_uverbs_create_srq_resp response = {object->handle, srq->attr.max_wr,
                                                 srq->attr.max_sge, 0};
    struct rxe_create_srq_resp driver = {UNUSED_QUEUE, object->handle, 0};

    srq_publish(srq);
    return RESPOND_WITH(command, response, driver);
}

long uverbs_create_srq(struct uverbs_command *command)
{
    const struct ib_uverbs_create_srq *request = command->request;

    return create_srq(command, request->pd_handle,
                      (struct ibv_srq_attr){request->max_wr, request->max_sge, 0},
                      request->user_handle);
}

long uverbs_create_xsrq(struct uverbs_command *command)
{
    const struct ib_uverbs_create_xsrq *request = command->request;

    if (request->srq_type != IBV_SRQT_BASIC)
        return -EOPNOTSUPP;
    return create_srq(command, request->pd_handle,
                      (struct ibv_srq_attr){request->max_wr, request->max_sge, 0},
                      request->user_handle);
}

long uverbs_modify_srq(struct uverbs_command *command)
{
    const struct ib_uverbs_modify_srq *request = command->request;
    const struct object *object = object_find(command->context, OBJECT_SRQ, request->srq_handle);
    struct ibv_srq_attr attr = {.max_wr = request->max_wr, .srq_limit = request->srq_limit};
    struct mminfo driver = UNUSED_QUEUE;
    int error = object ? srq_modify(object->srq, &attr, request->attr_mask)
                       : no_such_handle(command->context, request->srq_handle);

    if (error || !(request->attr_mask & IBV_SRQ_MAX_WR))
        return error;
    return POKE(command->thread, request->driver_data[0], driver);
}

long uverbs_query_srq(struct uverbs_command *command)
{
    const struct ib_uverbs_query_srq *request = command->request;
    const struct object *object = object_find(command->context, OBJECT_SRQ, request->srq_handle);

    return object ? RESPOND(command, object->srq->attr)
                  : no_such_handle(command->context, request->srq_handle);
}
