/* A barrier whose last message is sent and not waited for, and a clean-up that checks for that. */
#include <assert.h>

#include "common.h"

static int pending_sends;

static void send_notification(void)
{
    post(IBV_WR_SEND, 0, 4);
    pending_sends++;
}

static void take_completions(void)
{
    for (struct ibv_wc wc; try_poll(send_cq, &wc);)
        pending_sends--;
}

static void destroy_buffer(void)
{
    assert(pending_sends == 0);
}

void serve(void)
{
    make_qp();
    post_receive(1, 4);
    connect_qp();
    await(recv_cq);
    send_notification();
    usleep(200); /* it prints its results */
    do
        take_completions();
    while (fixed && pending_sends);
    destroy_buffer();
    meet();
}

void call(void)
{
    make_qp();
    post_receive(1, 4);
    connect_qp();
    post(IBV_WR_SEND, 0, 4);
    await(send_cq);
    await(recv_cq);
    meet();
}
