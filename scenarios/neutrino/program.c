/* Two ends that connect, and pass one message. */
#include "common.h"

static void join(void)
{
    want.global = false;
    if (fixed)
        cm_begin();
    else
        make_qp();
    if (!server)
        post_receive(0, 8);
    if (fixed)
        cm_connect();
    else
        connect_qp();
}

void serve(void)
{
    join();
    await(recv_cq);
    if (fixed)
        cm_await(RDMA_CM_EVENT_DISCONNECTED);
    else
        meet();
}

void call(void)
{
    join();
    post(IBV_WR_SEND, 0, 8);
    await(send_cq);
    if (fixed)
        rdma_disconnect(id);
    else
        meet();
}
