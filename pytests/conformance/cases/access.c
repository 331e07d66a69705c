/* Length, key, range and permission errors on reliable connections, as both sides see them. */
#include "probe.h"

static const enum ibv_wr_opcode remote_opcodes[] = {IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ,
                                                    IBV_WR_ATOMIC_FETCH_AND_ADD};

static const unsigned remote_rights[] = {IBV_ACCESS_REMOTE_WRITE, IBV_ACCESS_REMOTE_READ,
                                         IBV_ACCESS_REMOTE_ATOMIC};

/* Flips index bits and key bits alike; the few keys of a case are nowhere near the result. */
static uint32_t spoil(uint32_t key)
{
    return key ^ 0x00555555;
}

static void show_outcome(const struct end *a, const struct end *b)
{
    show_sends(a, 1);
    show_state(a);
    show_state(b);
}

static void access_recv_too_small(void)
{
    struct end a, b;

    connect_pair(&a, &b, IBV_QPT_RC);
    give_recv(&b, 1, 63);
    give_recv(&b, 2, 4096);
    issue(&a, &b, IBV_WR_SEND, 3, 64);
    show_outcome(&a, &b);
    show_recvs(&b, 2);
    show_untouched("beyond_buffer_untouched", &b, 63, 64);
}

static void access_send_bad_lkey(void)
{
    struct end a, b;
    struct request r;

    connect_pair(&a, &b, IBV_QPT_RC);
    give_recv(&b, 1, 64);
    prepare(&r, &a, &b, IBV_WR_SEND, 2, 8);
    r.sge.lkey = spoil(r.sge.lkey);
    show_rc("post", post(&a, &r));
    show_outcome(&a, &b);
    show_recvs(&b, 0);
}

static void access_bad_rkey(void)
{
    for (size_t i = 0; i < COUNT(remote_opcodes); i++) {
        struct end a, b;
        struct request r;

        scope("%s", wr_opcode_name(remote_opcodes[i]));
        connect_pair(&a, &b, IBV_QPT_RC);
        prepare(&r, &a, &b, remote_opcodes[i], 1, 8);
        if (remote_opcodes[i] == IBV_WR_ATOMIC_FETCH_AND_ADD)
            r.wr.wr.atomic.rkey = spoil(b.mr->rkey);
        else
            r.wr.wr.rdma.rkey = spoil(b.mr->rkey);
        MUST(post(&a, &r) == 0);
        show_outcome(&a, &b);
        show_untouched("target_untouched", &b, 0, 8);
    }
}

static void access_recv_bad_lkey(void)
{
    struct end a, b;

    connect_pair(&a, &b, IBV_QPT_RC);
    struct ibv_sge sge = slice(&b, 0, 64);

    sge.lkey = spoil(sge.lkey);
    show_rc("post_recv", post_recv_sges(&b, 1, &sge, 1));
    issue(&a, &b, IBV_WR_SEND, 2, 8);
    show_outcome(&a, &b);
    show_recvs(&b, 1);
}

static void access_qp_lacks_right(void)
{
    for (size_t i = 0; i < COUNT(remote_opcodes); i++) {
        struct end a, b;

        scope("%s", wr_opcode_name(remote_opcodes[i]));
        create_pair(&a, &b, defaults(IBV_QPT_RC));
        b.cfg.access &= ~remote_rights[i];
        start_pair(&a, &b);
        issue(&a, &b, remote_opcodes[i], 1, 8);
        show_outcome(&a, &b);
        show_untouched("target_untouched", &b, 0, 8);
    }
}

/* A write of three packets whose last byte lies outside the region. */
static void access_remote_out_of_range(void)
{
    struct end a, b;
    struct request r;

    connect_pair(&a, &b, IBV_QPT_RC);
    give_recv(&b, 1, 64);
    prepare(&r, &a, &b, IBV_WR_RDMA_WRITE, 2, 3000);
    r.wr.wr.rdma.remote_addr += BUF_SIZE - 2999;
    MUST(post(&a, &r) == 0);
    show_outcome(&a, &b);
    show_recvs(&b, 1);
    show_untouched("target_untouched", &b, 0, BUF_SIZE);
    show_async(0);
}

static void access_deregistered(void)
{
    for (int remote = 0; remote <= 1; remote++) {
        struct end a, b;
        struct request r;

        scope(remote ? "remote" : "local");
        connect_pair(&a, &b, IBV_QPT_RC);
        prepare(&r, &a, &b, IBV_WR_RDMA_WRITE, 1, 8);
        show_rc("dereg", ibv_dereg_mr(remote ? b.mr : a.mr));
        MUST(post(&a, &r) == 0);
        show_outcome(&a, &b);
        show_untouched("target_untouched", &b, 0, 8);
    }
}

static void access_atomic_misaligned(void)
{
    struct end a, b;
    struct request r;

    connect_pair(&a, &b, IBV_QPT_RC);
    prepare(&r, &a, &b, IBV_WR_ATOMIC_FETCH_AND_ADD, 1, 8);
    r.wr.wr.atomic.remote_addr += 4;
    show_rc("post_misaligned", post(&a, &r));
    prepare(&r, &a, &b, IBV_WR_ATOMIC_FETCH_AND_ADD, 2, 4);
    show_rc("post_4_bytes", post(&a, &r));
    show_sends(&a, 0);
    show_state(&a);
}

const struct probe_case access_cases[] = {
    CASE(access_recv_too_small), CASE(access_send_bad_lkey),     CASE(access_bad_rkey),
    CASE(access_recv_bad_lkey),  CASE(access_qp_lacks_right),    CASE(access_remote_out_of_range),
    CASE(access_deregistered),   CASE(access_atomic_misaligned), END_OF_CASES,
};
