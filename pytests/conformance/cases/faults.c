/* Plain traffic that reports all that an injected fault could change. */
#include <rdma/rdma_cma.h>

#include "probe.h"

enum { LENGTH = 3000 };

static void show_arrival(const char *key, const uint8_t *sent, const uint8_t *got)
{
    size_t same = 0;

    for (size_t i = 0; i < LENGTH; i++)
        same += sent[i] == got[i];
    show(key, "%zu", same);
}

/* The destination starts out unlike the source in every byte. */
static void transfer(enum ibv_wr_opcode opcode, bool reuse_early)
{
    struct config cfg = defaults(IBV_QPT_RC);
    struct end a, b;
    uint8_t sent[LENGTH];

    cfg.timeout = 0; /* an injected timeout must come all the same */
    create_pair(&a, &b, cfg);
    start_pair(&a, &b);

    uint8_t *from = opcode == IBV_WR_RDMA_READ ? b.buf : a.buf;
    uint8_t *to = opcode == IBV_WR_RDMA_READ ? a.buf : b.buf;

    memset(sent, 1, LENGTH);
    memset(from, 1, LENGTH);
    memset(to, 2, LENGTH);
    give_recv(&b, 1, LENGTH);
    issue(&a, &b, opcode, 2, LENGTH);
    issue(&a, &b, IBV_WR_RDMA_WRITE, 3, 0);
    if (reuse_early) {
        pause_ms(5);
        memset(from, 3, LENGTH);
    }
    show_async(0);
    show_sends(&a, 2);
    show_recvs(&b, opcode == IBV_WR_SEND);
    show_arrival("arrived", sent, to);
    show("first_byte", "%u", to[0]);
    show_state(&a);
    show_state(&b);
}

static void fault_send(void)
{
    transfer(IBV_WR_SEND, false);
}

static void fault_write(void)
{
    transfer(IBV_WR_RDMA_WRITE, false);
}

static void fault_read(void)
{
    transfer(IBV_WR_RDMA_READ, false);
}

static void fault_buffer_reused(void)
{
    transfer(IBV_WR_SEND, true);
}

static void fault_notification(void)
{
    struct config cfg = defaults(IBV_QPT_RC);
    struct end a, b;

    MUST(cfg.recv_channel = ibv_create_comp_channel(dev.ctx));
    create_pair(&a, &b, cfg);
    start_pair(&a, &b);
    MUST(ibv_req_notify_cq(b.recv_cq, 0) == 0);
    show_bool("event_before", readable(cfg.recv_channel->fd, LINGER_MS));
    deliver(&a, &b, 1);
    show_bool("event_after", readable(cfg.recv_channel->fd, SILENCE_MS));
    show_recvs(&b, 1);
}

/* The peer has its message before the sender looks. */
static void fault_completion_time(void)
{
    struct end a, b;
    struct ibv_wc wc;

    connect_pair(&a, &b, IBV_QPT_RC);
    give_recv(&b, 1, 8);
    issue(&a, &b, IBV_WR_SEND, 2, 8);
    issue(&a, &b, IBV_WR_RDMA_WRITE, 3, 0);
    must_complete(b.recv_cq);
    show_bool("prompt", wait_wc(a.send_cq, &wc, SILENCE_MS));
    pause_ms(WAIT_MS);
    show_sends(&a, 2);
}

static void fault_calls(void)
{
    struct request requests[3];
    struct ibv_send_wr *bad = NULL;
    struct end a, b;
    struct ibv_wc wc;
    struct rdma_cm_id *id;
    __be16 pkey;

    connect_pair(&a, &b, IBV_QPT_RC);
    SHOW_CREATED("alloc_pd", ibv_alloc_pd(dev.ctx));
    show_rc("query_pkey", ibv_query_pkey(dev.ctx, PORT, 0, &pkey));
    show_rc("create_id", rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP));
    show_rc("post_recv", post_recv_sges(&b, 1, NULL, 0));
    show_bool("poll_failed", ibv_poll_cq(b.recv_cq, 1, &wc) < 0);
    for (size_t i = 0; i < COUNT(requests); i++) {
        prepare(&requests[i], &a, &b, IBV_WR_RDMA_WRITE, i + 1, 8);
        requests[i].wr.next = i + 1 < COUNT(requests) ? &requests[i + 1].wr : NULL;
    }
    show_rc("post", ibv_post_send(a.qp, &requests[0].wr, &bad));
    show("bad_wr", "%d", bad ? (int)bad->wr_id : 0);
    show_sends(&a, 1);
}

const struct probe_case fault_cases[] = {
    CASE(fault_send),         CASE(fault_write),
    CASE(fault_read),         CASE(fault_buffer_reused),
    CASE(fault_notification), CASE(fault_completion_time),
    CASE(fault_calls),        END_OF_CASES,
};
