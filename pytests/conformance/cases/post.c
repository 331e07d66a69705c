/* What posting accepts: states, full queues, chains, signaling, inline data and SGE counts. */
#include "probe.h"

static const char *which(const void *bad, const void *first, const void *second)
{
    if (!bad)
        return "NULL";
    return bad == first ? "first" : bad == second ? "second" : "other";
}

static void post_send_before_rts(void)
{
    for (enum ibv_qp_state state = IBV_QPS_RESET; state <= IBV_QPS_RTR; state++) {
        struct end a, b;
        struct request r;
        struct ibv_send_wr *bad = NULL;

        scope("%s", state_name(state));
        create_pair(&a, &b, defaults(IBV_QPT_RC));
        bring_to(&b, IBV_QPS_RTS);
        bring_to(&a, state);
        prepare(&r, &a, &b, IBV_WR_RDMA_WRITE, 1, 8);
        show_rc("post", ibv_post_send(a.qp, &r.wr, &bad));
        show("bad_wr", "%s", which(bad, &r.wr, NULL));
        show_sends(&a, 0);
        show_state(&a);
    }
}

/* With no receive posted, the first send waits and holds up the rest. */
static void post_sq_full(void)
{
    struct end a, b;
    struct request r;
    uint32_t accepted = 0;
    int rc;

    connect_pair(&a, &b, IBV_QPT_RC);
    prepare(&r, &a, &b, IBV_WR_SEND, 1, 8);
    while ((rc = post(&a, &r)) == 0 && accepted < 1000)
        accepted++;
    show_rc("post_when_full", rc);
    show_bool("accepted_equals_granted", accepted == a.cfg.cap.max_send_wr);
    show_state(&a);
    give_recv(&b, 2, 64);
    show_sends(&a, 1);
    show_rc("post_after_one_completion", post(&a, &r));
}

/* Posts three queues' worth of writes, slowly, and never asks for a completion. */
static void post_never_signaled(void)
{
    struct end a, b;
    struct request r;
    int rc = 0;

    connect_pair(&a, &b, IBV_QPT_RC);
    prepare(&r, &a, &b, IBV_WR_RDMA_WRITE, 1, 8);
    r.wr.send_flags = 0;
    for (uint32_t i = 0; i < 3 * a.cfg.cap.max_send_wr && rc == 0; i++) {
        rc = post(&a, &r);
        pause_ms(5);
    }
    show_rc("last_post", rc);
    show_sends(&a, 0);
    show_same("data_ok", a.buf, b.buf, 8);
}

/* The second of three chained requests has one SGE too many. */
static void post_send_bad_wr(void)
{
    struct end a, b;
    struct request r[3];
    struct ibv_send_wr *bad = NULL;

    connect_pair(&a, &b, IBV_QPT_RC);
    struct ibv_sge sges[a.cfg.cap.max_send_sge + 1];

    for (size_t i = 0; i < COUNT(sges); i++)
        sges[i] = slice(&a, i, 1);
    for (int i = 0; i < 3; i++) {
        prepare(&r[i], &a, &b, IBV_WR_RDMA_WRITE, i + 1, 8);
        r[i].wr.next = i < 2 ? &r[i + 1].wr : NULL;
    }
    r[1].wr.sg_list = sges;
    r[1].wr.num_sge = COUNT(sges);
    show_rc("post", ibv_post_send(a.qp, &r[0].wr, &bad));
    show("bad_wr", "%s", which(bad, &r[0].wr, &r[1].wr));
    show_sends(&a, 1);
    show_state(&a);
    r[1].wr.num_sge--;
    show_rc("post_at_sge_limit", post(&a, &r[1]));
    show_sends(&a, 2);
}

static void post_rq_full(void)
{
    struct end a, b;
    uint32_t accepted = 0;
    int rc;

    connect_pair(&a, &b, IBV_QPT_RC);
    struct ibv_sge sge = slice(&b, 0, 64);

    while ((rc = post_recv_sges(&b, accepted, &sge, 1)) == 0 && accepted < 1000)
        accepted++;
    show_rc("post_when_full", rc);
    show_bool("accepted_equals_granted", accepted == b.cfg.cap.max_recv_wr);
    issue(&a, &b, IBV_WR_SEND, 1, 8);
    show_recvs(&b, 1);
    show_rc("post_after_one_completion", post_recv_sges(&b, 99, &sge, 1));
}

/* Inline data needs no key, and is copied before the post returns. */
static void post_inline(void)
{
    struct end a, b;
    struct request r;
    char text[] = "copied at post time";

    connect_pair(&a, &b, IBV_QPT_RC);
    prepare(&r, &a, &b, IBV_WR_SEND, 1, 0);
    r.sge = (struct ibv_sge){(uintptr_t)text, sizeof(text), 0};
    r.wr.send_flags |= IBV_SEND_INLINE;
    show_rc("post", post(&a, &r));
    explicit_bzero(text, sizeof(text));
    give_recv(&b, 2, 64);
    show_sends(&a, 1);
    show_recvs(&b, 1);
    show_same("data_ok", b.buf, "copied at post time", sizeof(text));
}

/* Only the third of four writes asks for a completion. */
static void post_selective_signaling(void)
{
    for (int signal_all = 0; signal_all <= 1; signal_all++) {
        struct config cfg = defaults(IBV_QPT_RC);
        struct end a, b;
        struct request r;

        scope("sq_sig_all_%d", signal_all);
        cfg.signal_all = signal_all;
        create_pair(&a, &b, cfg);
        start_pair(&a, &b);
        for (int id = 1; id <= 4; id++) {
            prepare(&r, &a, &b, IBV_WR_RDMA_WRITE, id, 8);
            r.wr.send_flags = id == 3 ? IBV_SEND_SIGNALED : 0;
            MUST(post(&a, &r) == 0);
        }
        show_sends(&a, signal_all ? 4 : 1);
    }
}

/* A send posted too early, in INIT: does it run once the QP is ready? */
static void post_refused_then_rts(void)
{
    struct end a, b;
    struct request r;

    create_pair(&a, &b, defaults(IBV_QPT_RC));
    bring_to(&b, IBV_QPS_RTS);
    bring_to(&a, IBV_QPS_INIT);
    prepare(&r, &a, &b, IBV_WR_RDMA_WRITE, 1, 8);
    show_rc("post_in_init", post(&a, &r));
    bring_to(&a, IBV_QPS_RTS);
    scope("in_rts");
    show_sends(&a, 0);
    scope("after_next_post");
    issue(&a, &b, IBV_WR_RDMA_WRITE, 2, 8);
    show_sends(&a, 1);
}

const struct probe_case post_cases[] = {
    CASE(post_send_before_rts),     CASE(post_sq_full),          CASE(post_never_signaled),
    CASE(post_send_bad_wr),         CASE(post_rq_full),          CASE(post_inline),
    CASE(post_selective_signaling), CASE(post_refused_then_rts), END_OF_CASES,
};
