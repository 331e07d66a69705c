/* A ping-pong that sleeps on one channel for both of its CQs. */
#include "common.h"

static void sleep_for_event(void)
{
    struct ibv_cq *cq;
    void *unused;

    MUST(!ibv_get_cq_event(channel, &cq, &unused));
    ibv_ack_cq_events(cq, 1);
    MUST(!ibv_req_notify_cq(cq, 0));
}

void serve(void)
{
    make_qp();
    post_receive(0, 8);
    connect_qp();
    await(recv_cq);
    post(IBV_WR_SEND, 1, 8);
    await(send_cq);
    meet();
}

void call(void)
{
    struct ibv_wc wc;
    bool sent;

    want.with_channel = true;
    make_qp();
    post_receive(1, 8);
    MUST(!ibv_req_notify_cq(send_cq, 0) && !ibv_req_notify_cq(recv_cq, 0));
    connect_qp();
    post(IBV_WR_SEND, 0, 8);
    do
        sleep_for_event();
    while (!(sent = try_poll(send_cq, &wc)) && fixed);
    if (!sent)
        fail("the event was not the send's");
    await(recv_cq);
    meet();
}
