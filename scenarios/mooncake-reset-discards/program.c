/* A batch of writes, whose connection is given up when it is slow. */
#include "common.h"

enum { BATCH = 4, SLOW_MS = 300, PATIENCE_MS = 60000 };

void serve(void)
{
    connect_qp();
    meet();
}

void call(void)
{
    struct ibv_qp_attr attr = {.qp_state = fixed ? IBV_QPS_ERR : IBV_QPS_RESET};
    struct ibv_wc wc;
    bool given_up = false;

    connect_qp();
    for (size_t i = 0; i < BATCH; i++)
        post(IBV_WR_RDMA_WRITE, i, 8);
    for (long began = milliseconds(), done = 0; done < BATCH; done += try_poll(send_cq, &wc)) {
        if (milliseconds() - began > PATIENCE_MS)
            fail("the batch stalled for 60 s");
        if (milliseconds() - began > SLOW_MS && !given_up)
            given_up = !ibv_modify_qp(qp, &attr, IBV_QP_STATE);
    }
    meet();
}
