/* A receiver that registers again and reconnects, and a sender that caches the key. */
#include "common.h"

void serve(void)
{
    connect_qp();
    MUST(!ibv_dereg_mr(mr) && (mr = ibv_reg_mr(pd, buffer, BUFFER_BYTES, FULL_ACCESS)));
    reset_qp();
    connect_qp();
    meet();
}

void call(void)
{
    connect_qp();

    uint32_t cached = peer.rkey;

    reset_qp();
    connect_qp();
    if (!fixed)
        peer.rkey = cached;
    post(IBV_WR_RDMA_WRITE, 0, 4096);
    await(send_cq);
    meet();
}
