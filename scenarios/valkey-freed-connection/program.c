/* An event loop over a connection's CM events and completions. */
#include "common.h"

void serve(void)
{
    struct ibv_wc wc;
    struct ibv_cq *cq;
    void *unused;

    want.with_channel = true;
    cm_begin();
    post_receive(0, 8);
    MUST(!ibv_req_notify_cq(recv_cq, 0));
    cm_connect();
    set_nonblocking(channel->fd);
    for (bool open = true; open;) {
        struct pollfd ready[] = {{cm_channel->fd, POLLIN}, {channel->fd, POLLIN}};

        poll(ready, 2, -1);
        if (ready[0].revents) {
            cm_await(RDMA_CM_EVENT_DISCONNECTED);
            rdma_destroy_qp(id);
            ibv_destroy_cq(recv_cq);
            open = false;
        }
        if (ready[1].revents && (open || !fixed)) {
            if (!ibv_get_cq_event(channel, &cq, &unused))
                ibv_ack_cq_events(cq, 1);
            try_poll(recv_cq, &wc);
        }
    }
}

void call(void)
{
    cm_begin();
    cm_connect();
    post(IBV_WR_SEND, 0, 8);
    await(send_cq);
    rdma_disconnect(id);
}
