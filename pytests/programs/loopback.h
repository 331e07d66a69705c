/* A device, and RC QPs on it that share one CQ and one region. */
#ifndef LOOPBACK_H
#define LOOPBACK_H

#include <err.h>
#include <infiniband/verbs.h>

#define MUST(good) ((good) ? (void)0 : err(1, "%s", #good))

enum { RIGHTS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ };

struct address {
    union ibv_gid gid;
    uint32_t qpn;
};

static struct ibv_pd *pd;
static struct ibv_cq *cq;
static struct ibv_mr *mr;

static inline void open_device(int entries, void *memory, size_t bytes)
{
    struct ibv_device **devices = ibv_get_device_list(NULL);
    struct ibv_context *context;

    MUST(devices && devices[0] && (context = ibv_open_device(devices[0])));
    MUST((pd = ibv_alloc_pd(context)) && (cq = ibv_create_cq(context, entries, NULL, NULL, 0)));
    MUST(mr = ibv_reg_mr(pd, memory, bytes, RIGHTS));
}

static inline struct ibv_qp *make_qp(uint32_t depth, struct address *own)
{
    struct ibv_qp_init_attr wanted = {.send_cq = cq,
                                      .recv_cq = cq,
                                      .cap = {depth, depth, 1, 1, 64},
                                      .qp_type = IBV_QPT_RC,
                                      .sq_sig_all = 1};
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_INIT, .port_num = 1, .qp_access_flags = RIGHTS};
    struct ibv_qp *qp = ibv_create_qp(pd, &wanted);

    MUST(qp &&
         !ibv_modify_qp(qp, &attr,
                        IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
    MUST(!ibv_query_gid(pd->context, 1, 1, &own->gid));
    own->qpn = qp->qp_num;
    return qp;
}

static inline void connect_qp(struct ibv_qp *qp, const struct address *peer)
{
    struct ibv_qp_attr attr = {
        .qp_state = IBV_QPS_RTR,
        .path_mtu = IBV_MTU_1024,
        .dest_qp_num = peer->qpn,
        .max_rd_atomic = 1,
        .max_dest_rd_atomic = 1,
        .min_rnr_timer = 1,
        .timeout = 14,
        .retry_cnt = 7,
        .rnr_retry = 7,
        .ah_attr = {.grh = {.dgid = peer->gid, .sgid_index = 1, .hop_limit = 1},
                    .is_global = 1,
                    .port_num = 1}};

    MUST(!ibv_modify_qp(qp, &attr,
                        IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                            IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER));
    attr.qp_state = IBV_QPS_RTS;
    MUST(!ibv_modify_qp(qp, &attr,
                        IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                            IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC));
}

static inline struct ibv_qp *qp_to_itself(uint32_t depth)
{
    struct address own;
    struct ibv_qp *qp = make_qp(depth, &own);

    connect_qp(qp, &own);
    return qp;
}

static inline void post(struct ibv_qp *qp, enum ibv_wr_opcode opcode, uint64_t from, uint32_t bytes,
                        uint64_t to)
{
    struct ibv_sge sge = {from, bytes, mr->lkey};
    struct ibv_send_wr wr = {.wr_id = (uintptr_t)qp,
                             .sg_list = &sge,
                             .num_sge = 1,
                             .opcode = opcode,
                             .wr.rdma = {to, mr->rkey}},
                       *bad;

    MUST(!ibv_post_send(qp, &wr, &bad));
}

static inline void post_receive(struct ibv_qp *qp, uint64_t to, uint32_t bytes)
{
    struct ibv_sge sge = {to, bytes, mr->lkey};
    struct ibv_recv_wr wr = {.wr_id = (uintptr_t)qp, .sg_list = &sge, .num_sge = 1}, *bad;

    MUST(!ibv_post_recv(qp, &wr, &bad));
}

static inline struct ibv_wc next_completion(void)
{
    struct ibv_wc wc;
    int count;

    while (!(count = ibv_poll_cq(cq, 1, &wc)))
        continue;
    MUST(count == 1);
    return wc;
}

#endif
