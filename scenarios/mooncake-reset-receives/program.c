/* Two ends that reconnect, and then send a notification. */
#include "common.h"

void serve(void)
{
    make_qp();
    post_receive(0, 8);
    connect_qp();
    reset_qp();
    if (fixed)
        post_receive(0, 8);
    connect_qp();
    await(recv_cq);
    meet();
}

void call(void)
{
    connect_qp();
    reset_qp();
    connect_qp();
    post(IBV_WR_SEND, 0, 8);
    await(send_cq);
    meet();
}
