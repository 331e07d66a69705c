/* Giving a finished batch to a real provider, through its own ibv_wr_* calls. */
#include "shim/verbs/verbs.h"
#include "traces/rules/rule.h"

static void begin_request(const struct ibv_qp_ex *own, struct ibv_qp_ex *qp,
                          const struct ibv_send_wr *wr)
{
    uint64_t addr = wr->wr.rdma.remote_addr;
    uint32_t rkey = opcode_op(wr->opcode) == OP_ATOMIC ? wr->wr.atomic.rkey : wr->wr.rdma.rkey;

    switch (wr->opcode) {
    case IBV_WR_RDMA_WRITE:
        return own->wr_rdma_write(qp, rkey, addr);
    case IBV_WR_RDMA_WRITE_WITH_IMM:
        return own->wr_rdma_write_imm(qp, rkey, addr, wr->imm_data);
    case IBV_WR_SEND_WITH_IMM:
        return own->wr_send_imm(qp, wr->imm_data);
    case IBV_WR_SEND_WITH_INV:
        return own->wr_send_inv(qp, wr->invalidate_rkey);
    case IBV_WR_RDMA_READ:
        return own->wr_rdma_read(qp, rkey, addr);
    case IBV_WR_ATOMIC_CMP_AND_SWP:
        return own->wr_atomic_cmp_swp(qp, rkey, addr, wr->wr.atomic.compare_add,
                                      wr->wr.atomic.swap);
    case IBV_WR_ATOMIC_FETCH_AND_ADD:
        return own->wr_atomic_fetch_add(qp, rkey, addr, wr->wr.atomic.compare_add);
    case IBV_WR_ATOMIC_WRITE:
        return own->wr_atomic_write(qp, rkey, addr, (const void *)wr->sg_list->addr);
    case IBV_WR_LOCAL_INV:
        return own->wr_local_inv(qp, wr->invalidate_rkey);
    case IBV_WR_BIND_MW:
        return own->wr_bind_mw(qp, wr->bind_mw.mw, wr->bind_mw.rkey, &wr->bind_mw.bind_info);
    default:
        return own->wr_send(qp);
    }
}

void batch_give(const struct ibv_qp_ex *own, struct ibv_qp_ex *qp, const struct ibv_send_wr *wr)
{
    const struct ibv_sge *sge = wr->sg_list;

    qp->wr_id = wr->wr_id;
    qp->wr_flags = wr->send_flags;
    begin_request(own, qp, wr);
    if (opcode_op(wr->opcode) == OP_OTHER || wr->opcode == IBV_WR_ATOMIC_WRITE)
        return;
    if (qp->qp_base.qp_type == IBV_QPT_UD)
        own->wr_set_ud_addr(qp, wr->wr.ud.ah, wr->wr.ud.remote_qpn, wr->wr.ud.remote_qkey);
    if (wr->send_flags & IBV_SEND_INLINE)
        own->wr_set_inline_data(qp, (void *)sge->addr, sge->length);
    else if (wr->num_sge == 1)
        own->wr_set_sge(qp, sge->lkey, sge->addr, sge->length);
    else
        own->wr_set_sge_list(qp, (size_t)wr->num_sge, sge);
}
