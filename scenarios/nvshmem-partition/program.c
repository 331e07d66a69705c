/* A put whose target waits for the value, and whose status nobody reads. */
#include <sched.h>

#include "common.h"

static void join(void)
{
    __be16 pkey;

    open_device();
    while (fixed && !ibv_query_pkey(context, 1, want.pkey_index, &pkey) &&
           !(be16toh(pkey) & 0x8000))
        want.pkey_index++;
    connect_qp();
}

void serve(void)
{
    join();
    while (!*(volatile uint64_t *)buffer)
        sched_yield();
    meet();
}

void call(void)
{
    join();
    buffer[0] = 1;
    post(IBV_WR_RDMA_WRITE, 0, 8);
    meet();
}
