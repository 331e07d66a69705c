/* A client that writes data and then a flag. */
#include <sched.h>

#include "common.h"

enum { FLAG = 512 };

void serve(void)
{
    want.access |= IBV_ACCESS_RELAXED_ORDERING;
    make_qp();
    post_receive(1024, 8);
    connect_qp();
    if (fixed)
        await(recv_cq);
    while (!((volatile uint64_t *)buffer)[FLAG])
        sched_yield();
    if (buffer[0] != 42)
        fail("the flag is set, and the data is old");
    meet();
}

void call(void)
{
    connect_qp();
    buffer[0] = 42;
    buffer[FLAG] = 1;
    post(IBV_WR_RDMA_WRITE, 0, 64);
    post(fixed ? IBV_WR_RDMA_WRITE_WITH_IMM : IBV_WR_RDMA_WRITE, FLAG, 8);
    await(send_cq);
    await(send_cq);
    meet();
}
