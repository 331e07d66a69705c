/* A target that posts its first receive after it has accepted. */
#include "common.h"

void serve(void)
{
    want.rnr_retries = fixed ? 7 : 0;
    cm_begin();

    struct rdma_conn_param param = cm_param();

    MUST(!rdma_accept(id, &param));
    post_receive(0, 64);
    cm_await(RDMA_CM_EVENT_ESTABLISHED);
    cm_await(RDMA_CM_EVENT_DISCONNECTED);
}

void call(void)
{
    cm_begin();
    cm_connect();
    post(IBV_WR_SEND, 0, 64);
    await(send_cq);
    rdma_disconnect(id);
}
