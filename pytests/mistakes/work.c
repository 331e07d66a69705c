/* Requests that fail. */
#include "mistakes.h"

static void write_bytes(uint32_t length)
{
    issue(&a, &b, IBV_WR_RDMA_WRITE, 1, length);
    settle(a.send_cq);
}

static void carry_out(void)
{
    MUST(!post(&a, &r));
    settle(a.send_cq);
}

static void prepare_write(void)
{
    started_pair(IBV_QPT_RC);
    prepare(&r, &a, &b, IBV_WR_RDMA_WRITE, 1, 64);
}

MISTAKE(path_mtu_too_large)
{
    pair(IBV_QPT_RC);
    a.cfg.mtu = b.cfg.mtu = wrong ? IBV_MTU_4096 : IBV_MTU_1024;
    start_pair(&a, &b);
    write_bytes(64);
    write_bytes(8192); /* here */
}

MISTAKE(path_mtu_mismatch)
{
    pair(IBV_QPT_RC);
    b.cfg.mtu = IBV_MTU_512;
    start_pair(&a, &b);
    write_bytes(512 + wrong); /* here */
}

MISTAKE(wrong_address)
{
    pair(IBV_QPT_RC);
    bring_to(&b, IBV_QPS_RTS);
    dev.port.lid += wrong;
    bring_to(&a, IBV_QPS_RTS);
    write_bytes(8); /* here */
}

MISTAKE(wrong_qp_number)
{
    pair(IBV_QPT_RC);
    a.cfg.dest_qpn += wrong;
    start_pair(&a, &b);
    write_bytes(8); /* here */
}

MISTAKE(wrong_qp_number__back)
{
    pair(IBV_QPT_RC);
    b.cfg.dest_qpn += 2 * wrong;
    start_pair(&a, &b);
    write_bytes(8); /* here */
}

MISTAKE(psn_mismatch)
{
    pair(IBV_QPT_RC);
    *(wrong ? &a.cfg.sq_psn : &a.cfg.rq_psn) += 5;
    start_pair(&a, &b);
    write_bytes(8); /* here */
}

MISTAKE(partition_mismatch)
{
    struct ibv_qp_attr attr;

    pair(IBV_QPT_RC);

    int mask = step_attr(&a, IBV_QPS_INIT, &attr);

    attr.pkey_index = !wrong;
    MUST(!ibv_modify_qp(a.qp, &attr, mask));
    start_pair(&a, &b);
    write_bytes(8); /* here */
}

MISTAKE(qkey_mismatch)
{
    started_pair(IBV_QPT_UD);
    give_recv(&b, 1, 100);
    prepare(&r, &a, &b, IBV_WR_SEND, 1, 8);
    r.wr.wr.ud.remote_qkey = wrong ? QKEY + 1 : 1U << 31;
    carry_out(); /* here */
}

MISTAKE(peer_not_ready)
{
    pair(IBV_QPT_RC);
    bring_to(&a, IBV_QPS_RTS);
    bring_to(&b, wrong ? IBV_QPS_INIT : IBV_QPS_RTR);
    write_bytes(8); /* here */
}

MISTAKE(peer_gone)
{
    prepare_write();
    if (wrong)
        ibv_destroy_qp(b.qp);
    carry_out(); /* here */
    if (!wrong)
        ibv_destroy_qp(b.qp);
}

MISTAKE(peer_in_error)
{
    prepare_write();
    if (wrong)
        bring_to(&b, IBV_QPS_ERR);
    carry_out(); /* here */
    bring_to(&b, IBV_QPS_ERR);
}

MISTAKE(no_answer)
{
    pair(IBV_QPT_RC);
    a.cfg.timeout = wrong ? 1 : 10;
    a.cfg.retry_cnt = 0;
    start_pair(&a, &b);
    write_bytes(8); /* here */
}

MISTAKE(receiver_not_ready)
{
    pair(IBV_QPT_RC);
    a.cfg.rnr_retry = wrong ? 1 : 6;
    /* 5 ms or 246 ms. The margins are wide, because a busy guest runs this case too. */
    b.cfg.min_rnr_timer = wrong ? 18 : 29;
    start_pair(&a, &b);
    issue(&a, &b, IBV_WR_SEND, 1, 8); /* here */
    pause_ms(wrong ? 500 : 20);
    give_recv(&b, 2, 8);
    settle(a.send_cq);
}

MISTAKE(receive_too_small)
{
    started_pair(IBV_QPT_RC);
    give_recv(&b, 2, 100 - wrong); /* here */
    issue(&a, &b, IBV_WR_SEND, 1, 100);
    settle(a.send_cq);
    settle(b.recv_cq);
}

MISTAKE(receive_too_small__datagram)
{
    started_pair(IBV_QPT_UD);
    give_recv(&b, 2, wrong ? 100 : 100 + GRH_SIZE); /* here */
    issue(&a, &b, IBV_WR_SEND, 1, 100);
    settle(b.recv_cq);
}

MISTAKE(wrong_key)
{
    prepare_write();
    r.wr.wr.rdma.rkey = wrong ? htonl(b.mr->rkey) : b.mr->rkey;
    carry_out(); /* here */
}

MISTAKE(wrong_key__domain)
{
    prepare_write();
    r.sge.lkey = register_buffer(wrong ? ibv_alloc_pd(dev.ctx) : dev.pd, &a, 0)->lkey;
    carry_out(); /* here */
}

MISTAKE(local_key)
{
    prepare_write();
    r.wr.wr.rdma.rkey = wrong ? b.mr->lkey : b.mr->rkey;
    carry_out(); /* here */
}

MISTAKE(stale_key)
{
    prepare_write();

    struct ibv_mr *again = register_buffer(dev.pd, &b, FULL_ACCESS);

    ibv_dereg_mr(wrong ? b.mr : again);
    carry_out(); /* here */
}

MISTAKE(out_of_range)
{
    prepare_write();
    r.wr.wr.rdma.remote_addr += BUF_SIZE - 64 + wrong;
    carry_out(); /* here */
}

MISTAKE(missing_access)
{
    prepare_write();
    r.wr.wr.rdma.rkey = register_buffer(dev.pd, &b,
                                        IBV_ACCESS_LOCAL_WRITE | (wrong ? IBV_ACCESS_REMOTE_READ
                                                                        : IBV_ACCESS_REMOTE_WRITE))
                            ->rkey;
    carry_out(); /* here */
}

MISTAKE(missing_access__qp)
{
    pair(IBV_QPT_RC);
    (wrong ? &b : &a)->cfg.access = IBV_ACCESS_REMOTE_READ;
    start_pair(&a, &b);
    write_bytes(8); /* here */
}

MISTAKE(read_depth)
{
    pair(IBV_QPT_RC);
    b.cfg.max_dest_rd_atomic = !wrong;
    start_pair(&a, &b);
    issue(&a, &b, IBV_WR_RDMA_READ, 1, 8); /* here */
    settle(a.send_cq);
}

MISTAKE(datagram_dropped)
{
    started_pair(IBV_QPT_UD);
    give_recv(wrong ? &a : &b, 2, 100);
    issue(&a, &b, IBV_WR_SEND, 1, 8); /* here */
    pause_ms(1);
}

MISTAKE(error_completion)
{
    started_pair(wrong ? IBV_QPT_UC : IBV_QPT_RC);
    issue(&a, &b, IBV_WR_RDMA_READ, 1, 8); /* here */
    settle(a.send_cq);
}

MISTAKE(flushed)
{
    started_pair(IBV_QPT_RC);
    give_recv(&a, 1, 8);
    bring_to(wrong ? &a : &b, IBV_QPS_ERR); /* here */
    wait_wc(a.recv_cq, &(struct ibv_wc){0}, 1);
}

MISTAKE(injected_fault)
{
    prepare_write();
    r.sge.length = wrong ? 64 : 63;
    carry_out(); /* here */
}
