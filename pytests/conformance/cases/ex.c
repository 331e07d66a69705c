/* Extended CQs and the ibv_wr_* posting interface. */
#include "probe.h"

static struct ibv_qp_ex *connect_extended(struct end *a, struct end *b)
{
    struct config cfg = defaults(IBV_QPT_RC);
    struct ibv_qp_ex *qp;

    cfg.send_ops = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM | IBV_QP_EX_WITH_RDMA_WRITE |
                   IBV_QP_EX_WITH_RDMA_READ | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD;
    create_pair(a, b, cfg);
    start_pair(a, b);
    MUST(qp = ibv_qp_to_qp_ex(a->qp));
    qp->wr_flags = IBV_SEND_SIGNALED;
    return qp;
}

static void set_slice(struct ibv_qp_ex *qp, const struct end *e, size_t offset, uint32_t length)
{
    ibv_wr_set_sge(qp, e->mr->lkey, (uintptr_t)e->buf + offset, length);
}

static void add_write(struct ibv_qp_ex *qp, const struct end *from, const struct end *to,
                      uint64_t id)
{
    qp->wr_id = id;
    ibv_wr_rdma_write(qp, to->mr->rkey, (uintptr_t)to->buf);
    set_slice(qp, from, 0, 64);
}

static void ex_cq_poll(void)
{
    struct ibv_cq_init_attr_ex cq_attr = {
        .cqe = 15,
        .wc_flags = IBV_WC_EX_WITH_BYTE_LEN | IBV_WC_EX_WITH_IMM | IBV_WC_EX_WITH_QP_NUM,
    };
    struct ibv_poll_cq_attr poll_attr = {0};
    struct ibv_cq_ex *cq;
    struct end a, b;

    MUST(cq = ibv_create_cq_ex(dev.ctx, &cq_attr));
    create_end(&a, "a", defaults(IBV_QPT_RC));
    create_resources(&b, "b", dev.pd, defaults(IBV_QPT_RC));
    b.recv_cq = ibv_cq_ex_to_cq(cq);
    struct ibv_qp_init_attr init = qp_init_attr(&b);

    MUST(b.qp = ibv_create_qp(dev.pd, &init));
    a.cfg.dest_qpn = b.qp->qp_num;
    b.cfg.dest_qpn = a.qp->qp_num;
    start_pair(&a, &b);
    show_rc("start_poll_when_empty", ibv_start_poll(cq, &poll_attr));
    give_recv(&b, 1, 64);
    issue(&a, &b, IBV_WR_SEND_WITH_IMM, 1, 24);
    must_complete(a.send_cq);
    deliver(&a, &b, 2);

    MUST(ibv_start_poll(cq, &poll_attr) == 0);
    for (int i = 0, rc = 0; i < 3 && rc == 0; i++) {
        scope("wc[%d]", i);
        show("is", "id:%d %s %s len:%u", (int)cq->wr_id, status_name(cq->status),
             wc_opcode_name(ibv_wc_read_opcode(cq)), ibv_wc_read_byte_len(cq));
        if (ibv_wc_read_wc_flags(cq) & IBV_WC_WITH_IMM)
            show("imm", "0x%08x", ntohl(ibv_wc_read_imm_data(cq)));
        show_bool("qp_num_ok", ibv_wc_read_qp_num(cq) == b.qp->qp_num);
        show_rc("next_poll", rc = ibv_next_poll(cq));
    }
    ibv_end_poll(cq);
}

static void ex_wr_batch(void)
{
    struct end a, b;
    struct ibv_qp_ex *qp = connect_extended(&a, &b);

    give_recv(&b, 11, 64);
    ibv_wr_start(qp);
    add_write(qp, &a, &b, 1);
    qp->wr_id = 2;
    ibv_wr_send_imm(qp, htonl(IMM));
    set_slice(qp, &a, 0, 16);
    qp->wr_id = 3;
    ibv_wr_rdma_read(qp, b.mr->rkey, (uintptr_t)b.buf + 1000);
    set_slice(qp, &a, 1000, 100);
    qp->wr_id = 4;
    ibv_wr_atomic_fetch_add(qp, b.mr->rkey, (uintptr_t)b.buf + 2048, 1);
    set_slice(qp, &a, 2048, 8);
    show_rc("complete", ibv_wr_complete(qp));
    show_sends(&a, 4);
    show_recvs(&b, 1);
    show_same("written_ok", a.buf, b.buf, 64);
    show_same("read_ok", a.buf + 1000, b.buf + 1000, 100);
}

/* One bad request spoils its whole batch. */
static void ex_wr_inline_limit(void)
{
    struct end a, b;
    struct ibv_qp_ex *qp = connect_extended(&a, &b);

    give_recv(&b, 11, 4096);
    for (int excess = 1; excess >= 0; excess--) {
        scope("excess_%d", excess);
        ibv_wr_start(qp);
        qp->wr_flags = IBV_SEND_SIGNALED;
        add_write(qp, &a, &b, 1);
        qp->wr_id = 2;
        qp->wr_flags |= IBV_SEND_INLINE;
        ibv_wr_send(qp);
        ibv_wr_set_inline_data(qp, a.buf, a.cfg.cap.max_inline_data + excess);
        show_rc("complete", ibv_wr_complete(qp));
        show_sends(&a, excess ? 0 : 2);
    }
}

static void ex_unsupported(void)
{
    struct end e;

    create_end(&e, "a", defaults(IBV_QPT_RC));
    struct ibv_cq_init_attr_ex cq = {.cqe = 15, .wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP};
    struct ibv_qp_init_attr_ex qp = {
        .send_cq = e.send_cq,
        .recv_cq = e.recv_cq,
        .cap = e.cfg.cap,
        .qp_type = IBV_QPT_UD,
        .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
        .pd = dev.pd,
        .send_ops_flags = IBV_QP_EX_WITH_RDMA_WRITE,
    };

    show_bool("plain_qp_is_extended", ibv_qp_to_qp_ex(e.qp));
    SHOW_CREATED("cq_with_timestamps", ibv_create_cq_ex(dev.ctx, &cq));
    SHOW_CREATED("ud_qp_with_write", ibv_create_qp_ex(dev.ctx, &qp));
}

const struct probe_case ex_cases[] = {
    CASE(ex_cq_poll),     CASE(ex_wr_batch), CASE(ex_wr_inline_limit),
    CASE(ex_unsupported), END_OF_CASES,
};
