/* A client that drains its channel, and then acknowledges the lot. */
#include "common.h"

static int drain_channel(void)
{
    struct ibv_cq *cq = NULL;
    void *unused;
    unsigned count = 0;

    for (readable(channel->fd, -1); !ibv_get_cq_event(channel, &cq, &unused); count++)
        if (fixed)
            ibv_ack_cq_events(cq, 1);
    if (!fixed && count)
        ibv_ack_cq_events(cq, count);
    return (int)count;
}

void serve(void)
{
    make_qp();
    post_receive(0, 8);
    connect_qp();
    await(recv_cq);
    meet();
    post(IBV_WR_SEND, 0, 8);
    await(send_cq);
    meet();
}

void call(void)
{
    want.with_channel = true;
    make_qp();
    post_receive(1, 8);
    set_nonblocking(channel->fd);
    MUST(!ibv_req_notify_cq(send_cq, 0) && !ibv_req_notify_cq(recv_cq, 0));
    connect_qp();
    post(IBV_WR_SEND, 0, 8);
    MUST(write(side_socket(), "", 1) == 1);
    for (int events = 0; events < 2;)
        events += drain_channel();
    MUST(read(side_socket(), buffer + 2, 1) == 1);
    meet();
    MUST(!ibv_destroy_qp(qp) && !ibv_destroy_cq(send_cq) && !ibv_destroy_cq(recv_cq));
}
