/* A server that polls in batches, and closes a connection on its goodbye. */
#include <sched.h>

#include "common.h"

enum { GOODBYE = 1, KEEPALIVE };

void serve(void)
{
    struct ibv_wc batch[4];
    bool closing = false;

    make_queues();
    MUST(want.srq = ibv_create_srq(pd, &(struct ibv_srq_init_attr){.attr = {4, 1}}));
    post_receive(0, 8);
    post_receive(1, 8);
    connect_qp();
    while (!closing) {
        int count = ibv_poll_cq(recv_cq, 4, batch);

        for (const struct ibv_wc *wc = batch; wc < batch + count; wc++) {
            MUST(!wc->status && wc->qp_num == qp->qp_num);
            closing |= buffer[wc->wr_id] == GOODBYE;
            if (buffer[wc->wr_id] == GOODBYE && !fixed)
                ibv_destroy_qp(qp);
        }
        sched_yield();
    }
    if (fixed)
        ibv_destroy_qp(qp);
    meet();
}

void call(void)
{
    connect_qp();
    buffer[0] = GOODBYE;
    buffer[1] = KEEPALIVE;
    post(IBV_WR_SEND, 0, 8);
    await(send_cq);
    post(IBV_WR_SEND, 1, 8);
    meet();
}
