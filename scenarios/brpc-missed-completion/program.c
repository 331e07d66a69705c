/* A server that sleeps on one channel for two CQs. */
#include "common.h"

enum { CALLS = 3 };

static void next_request(void)
{
    struct ibv_wc wc;
    struct ibv_cq *cq;
    void *unused;

    while (!try_poll(recv_cq, &wc)) {
        MUST(!ibv_req_notify_cq(send_cq, 0) && !ibv_req_notify_cq(recv_cq, 0));
        while (try_poll(send_cq, &wc))
            continue;
        if (fixed && try_poll(recv_cq, &wc))
            return;
        MUST(!ibv_get_cq_event(channel, &cq, &unused));
        ibv_ack_cq_events(cq, 1);
    }
}

void serve(void)
{
    want.with_channel = true;
    make_qp();
    for (size_t i = 0; i < CALLS; i++)
        post_receive(i, 8);
    connect_qp();
    for (int i = 0; i < CALLS; i++) {
        next_request();
        meet();
    }
}

void call(void)
{
    connect_qp();
    for (int i = 0; i < CALLS; i++) {
        post(IBV_WR_SEND, 0, 8);
        await(send_cq);
        if (!readable(side_socket(), 3000))
            fail("the call timed out");
        meet();
    }
}
