/* A small call, and then the flush of a table. */
#include "common.h"

enum { BLOCKS = 11 };

void serve(void)
{
    want.mtu = fixed ? 0 : IBV_MTU_4096;
    make_qp();
    post_receive(0, 64);
    connect_qp();
    await(recv_cq);
    meet();
}

void call(void)
{
    int failures = 0;

    want.mtu = fixed ? 0 : IBV_MTU_4096;
    connect_qp();
    post(IBV_WR_SEND, 0, 64);
    await(send_cq);
    puts("the call worked");
    for (int i = 0; i < BLOCKS; i++)
        post(IBV_WR_RDMA_WRITE, 0, BUFFER_BYTES);
    for (int i = 0; i < BLOCKS; i++) {
        struct ibv_wc wc = await_any(send_cq);

        print_status(&wc);
        failures += wc.status != IBV_WC_SUCCESS;
    }
    meet();
    if (failures)
        fail("the table is corrupt");
}
