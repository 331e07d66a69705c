/* Mistakes that no verb refuses. */
#include <sys/epoll.h>
#include <sys/wait.h>

#include "mistakes.h"

static volatile uint8_t sink;

MISTAKE(inherited_region)
{
    started_pair(IBV_QPT_RC);
    if (!fork()) {
        if (!wrong) {
            open_device();
            started_pair(IBV_QPT_RC);
        }
        give_recv(&b, 1, 8); /* here */
        _exit(0);
    }
    wait(NULL);
}

static void fetch_request(uint64_t id)
{
    must_complete(b.recv_cq);
    issue(&b, &a, IBV_WR_RDMA_READ, id, 8);
    must_complete(b.send_cq);
}

MISTAKE(buffer_reused)
{
    started_pair(IBV_QPT_RC);
    deliver(&a, &b, 1);
    if (!wrong)
        fetch_request(1);
    deliver(&a, &b, 2); /* here */
    if (wrong)
        fetch_request(1);
    fetch_request(2);
}

MISTAKE(undefined_grh)
{
    started_pair(IBV_QPT_UD);
    give_recv(&b, 2, GRH_SIZE + 8);
    issue(&a, &b, IBV_WR_SEND, 1, 8);
    must_complete(b.recv_cq);
    sink = b.buf[wrong ? 19 : 20]; /* here */
}

MISTAKE(event_for_other_cq)
{
    struct config config = defaults(IBV_QPT_RC);
    struct ibv_cq *cq;
    struct ibv_wc wc;
    void *context;

    MUST(config.recv_channel = ibv_create_comp_channel(dev.ctx));
    create_pair(&a, &b, config);
    start_pair(&a, &b);
    MUST(!ibv_req_notify_cq(a.recv_cq, 0) && !ibv_req_notify_cq(b.recv_cq, 0));
    deliver(&a, &b, 1);
    MUST(!ibv_get_cq_event(config.recv_channel, &cq, &context)); /* here */
    MUST(ibv_poll_cq(wrong ? a.recv_cq : cq, 1, &wc) == 1);
}

/* A QP in RTR gives IBV_EVENT_COMM_EST for its first message. */
MISTAKE(unread_event)
{
    struct epoll_event wanted = {.events = wrong ? EPOLLIN | EPOLLET : EPOLLIN};
    struct ibv_async_event event;
    int set = epoll_create1(0);

    for (int i = 0; i < 2; i++) {
        pair(IBV_QPT_RC);
        a.cfg.dest_qpn = b.qp->qp_num;
        b.cfg.dest_qpn = a.qp->qp_num;
        bring_to(&a, IBV_QPS_RTS);
        bring_to(&b, IBV_QPS_RTR);
        deliver(&a, &b, 1);
    }
    MUST(!epoll_ctl(set, EPOLL_CTL_ADD, dev.ctx->async_fd, &wanted));
    for (int i = 0; i < 2; i++) {
        MUST(epoll_wait(set, &wanted, 1, -1) == 1); /* here */
        MUST(!ibv_get_async_event(dev.ctx, &event));
    }
}

/* These two run with a fault that fails their first send. */
MISTAKE(mishandled_fault)
{
    struct ibv_wc wc;

    started_pair(IBV_QPT_RC);
    issue(&a, &b, IBV_WR_SEND, 1, 8);
    MUST(wait_wc(a.send_cq, &wc, WAIT_MS)); /* here */
    if (wrong)
        pause();
}

MISTAKE(mishandled_fault__crash)
{
    started_pair(IBV_QPT_RC);
    issue(&a, &b, IBV_WR_SEND, 1, 8);
    settle(a.send_cq);
    if (wrong)
        abort(); /* here */
}
