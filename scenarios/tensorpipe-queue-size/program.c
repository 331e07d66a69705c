/* A client that keeps its queue full of writes, and acknowledges what it receives. */
#include "common.h"

enum { WRITES = 7 };

void serve(void)
{
    make_qp();
    post_receive(0, 8);
    post_receive(1, 8);
    connect_qp();
    await(recv_cq);
    post(IBV_WR_SEND, 100, 8);
    await(send_cq);
    await(recv_cq);
    meet();
}

void call(void)
{
    want.one_cq = true;
    want.cap.max_send_wr = WRITES + fixed;
    make_qp();
    post_receive(100, 8);
    connect_qp();
    for (size_t i = 1; i <= WRITES; i++)
        post(i == WRITES ? IBV_WR_RDMA_WRITE_WITH_IMM : IBV_WR_RDMA_WRITE, 10 + i, 8);
    for (int i = 0; i < WRITES + 2; i++)
        if (await(send_cq).opcode == IBV_WC_RECV)
            post(IBV_WR_SEND, 0, 8);
    meet();
}
