/* A client that says that it is ready. */
#include "common.h"

void serve(void)
{
    make_qp();
    post_receive(0, 8);
    connect_qp();
    await(recv_cq);
    meet();
}

void call(void)
{
    connect_qp();
    post(IBV_WR_SEND, 0, fixed);
    await(send_cq);
    meet();
}
