/* A small message, and then a tensor. */
#include "common.h"

void serve(void)
{
    want.mtu = fixed ? 0 : IBV_MTU_4096;
    connect_qp();
    meet();
}

void call(void)
{
    want.mtu = fixed ? 0 : IBV_MTU_4096;
    connect_qp();
    for (uint32_t bytes = 64; bytes <= 65536; bytes *= 1024) {
        post(IBV_WR_RDMA_WRITE, 0, bytes);
        await(send_cq);
        printf("wrote %u bytes\n", bytes);
    }
    meet();
}
