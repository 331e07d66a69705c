/* Shared receive queues. */
#include "probe.h"

static struct ibv_srq *create_srq(void)
{
    struct ibv_srq_init_attr init = {.srq_context = "srq", .attr = {.max_wr = 7, .max_sge = 1}};
    struct ibv_srq *srq;

    MUST(srq = ibv_create_srq(dev.pd, &init));
    return srq;
}

/* Connects a pair in which b receives through the SRQ. */
static void connect_to_srq(struct end *a, struct end *b, struct ibv_srq *srq)
{
    struct config cfg = defaults(IBV_QPT_RC);

    create_end(a, "a", cfg);
    cfg.srq = srq;
    create_end(b, "b", cfg);
    a->cfg.dest_qpn = b->qp->qp_num;
    b->cfg.dest_qpn = a->qp->qp_num;
    start_pair(a, b);
}

static struct ibv_srq_attr query(struct ibv_srq *srq)
{
    struct ibv_srq_attr attr;

    MUST(ibv_query_srq(srq, &attr) == 0);
    return attr;
}

static int set_limit(struct ibv_srq *srq, uint32_t limit)
{
    return ibv_modify_srq(srq, &(struct ibv_srq_attr){.srq_limit = limit}, IBV_SRQ_LIMIT);
}

static void srq_shared_by_two(void)
{
    struct ibv_srq *srq = create_srq();
    struct end a[2], b[2];

    connect_to_srq(&a[0], &b[0], srq);
    connect_to_srq(&a[1], &b[1], srq);
    for (int id = 1; id <= 3; id++)
        give_recv(&b[0], id, 64);
    for (int i = 0; i < 3; i++) {
        issue(&a[i % 2], &b[i % 2], IBV_WR_SEND, 1, 10 + i);
        must_complete(a[i % 2].send_cq);
    }
    show_cq("first_qp", b[0].recv_cq, 2);
    show_cq("second_qp", b[1].recv_cq, 1);
}

/* Four receives and a limit of three: the event comes when fewer than three are left. */
static void srq_limit_event(void)
{
    struct ibv_srq *srq = create_srq();
    struct end a, b;

    connect_to_srq(&a, &b, srq);
    for (int id = 1; id <= 4; id++)
        give_recv(&b, id, 64);
    show_rc("arm", set_limit(srq, 3));
    for (int left = 3; left >= 1; left--) {
        scope("%d_left", left);
        issue(&a, &b, IBV_WR_SEND, 1, 8);
        must_complete(b.recv_cq);
        show_async(left == 2);
        show("limit", "%u", query(srq).srq_limit);
    }
}

/* The receives belong to the SRQ, so a failing QP leaves them alone. */
static void srq_qp_in_error(void)
{
    struct ibv_srq *srq = create_srq();
    struct end a, b;

    connect_to_srq(&a, &b, srq);
    give_recv(&b, 1, 64);
    bring_to(&b, IBV_QPS_ERR);
    show_recvs(&b, 0);
    show_async(1);
    scope("next_qp");
    connect_to_srq(&a, &b, srq);
    issue(&a, &b, IBV_WR_SEND, 2, 8);
    show_recvs(&b, 1);
}

static void srq_attached_qp(void)
{
    struct ibv_srq *srq = create_srq();
    struct end a, b;

    connect_to_srq(&a, &b, srq);
    struct ibv_sge sge = slice(&b, 0, 64);
    struct ibv_recv_wr wr = {.sg_list = &sge, .num_sge = 1}, *bad;

    show_rc("post_recv_on_qp", ibv_post_recv(b.qp, &wr, &bad));
    show_rc("destroy_srq_with_qp", ibv_destroy_srq(srq));
    show_rc("destroy_qp", ibv_destroy_qp(b.qp));
    show_rc("destroy_srq", ibv_destroy_srq(srq));
}

const struct probe_case srq_cases[] = {
    CASE(srq_shared_by_two), CASE(srq_limit_event), CASE(srq_qp_in_error),
    CASE(srq_attached_qp),   END_OF_CASES,
};
