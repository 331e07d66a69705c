/* A target that tears down a QP with a shared receive queue. */
#include "common.h"

void serve(void)
{
    struct ibv_async_event event;

    make_queues();
    MUST(want.srq = ibv_create_srq(pd, &(struct ibv_srq_init_attr){.attr = {4, 1}}));
    connect_qp();
    MUST(!ibv_modify_qp(qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR}, IBV_QP_STATE));
    if ((!fixed || readable(context->async_fd, 500)) && !ibv_get_async_event(context, &event))
        ibv_ack_async_event(&event);
    MUST(!ibv_destroy_qp(qp));
}

void call(void)
{
    connect_qp();
}
