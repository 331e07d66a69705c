/* Giving a finished batch to a real provider, through its own ibv_wr_* calls. */
#include "shim/device/wr_faults.h"

static void call_builder(const struct ibv_qp_ex *provider, struct ibv_qp_ex *qp,
                         const struct ibv_send_wr *wr)
{
    uint64_t addr = wr->wr.rdma.remote_addr;
    uint32_t rkey = opcode_op(wr->opcode) == OP_ATOMIC ? wr->wr.atomic.rkey : wr->wr.rdma.rkey;

    switch (wr->opcode) {
    case IBV_WR_RDMA_WRITE:
        return provider->wr_rdma_write(qp, rkey, addr);
    case IBV_WR_RDMA_WRITE_WITH_IMM:
        return provider->wr_rdma_write_imm(qp, rkey, addr, wr->imm_data);
    case IBV_WR_SEND_WITH_IMM:
        return provider->wr_send_imm(qp, wr->imm_data);
    case IBV_WR_SEND_WITH_INV:
        return provider->wr_send_inv(qp, wr->invalidate_rkey);
    case IBV_WR_RDMA_READ:
        return provider->wr_rdma_read(qp, rkey, addr);
    case IBV_WR_ATOMIC_CMP_AND_SWP:
        return provider->wr_atomic_cmp_swp(qp, rkey, addr, wr->wr.atomic.compare_add,
                                           wr->wr.atomic.swap);
    case IBV_WR_ATOMIC_FETCH_AND_ADD:
        return provider->wr_atomic_fetch_add(qp, rkey, addr, wr->wr.atomic.compare_add);
    case IBV_WR_ATOMIC_WRITE:
        return provider->wr_atomic_write(qp, rkey, addr, (const void *)wr->sg_list->addr);
    case IBV_WR_LOCAL_INV:
        return provider->wr_local_inv(qp, wr->invalidate_rkey);
    case IBV_WR_BIND_MW:
        return provider->wr_bind_mw(qp, wr->bind_mw.mw, wr->bind_mw.rkey, &wr->bind_mw.bind_info);
    default:
        return provider->wr_send(qp);
    }
}

/* A WR takes its builder first, and then the setters that its opcode needs; see ibv_wr_post(3). */
static void add_wr(const struct ibv_qp_ex *provider, struct ibv_qp_ex *qp,
                   const struct ibv_send_wr *wr)
{
    const struct ibv_sge *sge = wr->sg_list;

    qp->wr_id = wr->wr_id;
    qp->wr_flags = wr->send_flags;
    call_builder(provider, qp, wr);
    if (opcode_op(wr->opcode) == OP_OTHER || wr->opcode == IBV_WR_ATOMIC_WRITE)
        return;
    if (qp->qp_base.qp_type == IBV_QPT_UD)
        provider->wr_set_ud_addr(qp, wr->wr.ud.ah, wr->wr.ud.remote_qpn, wr->wr.ud.remote_qkey);
    if (wr->send_flags & IBV_SEND_INLINE)
        provider->wr_set_inline_data(qp, (void *)sge->addr, sge->length);
    else if (wr->num_sge == 1)
        provider->wr_set_sge(qp, sge->lkey, sge->addr, sge->length);
    else
        provider->wr_set_sge_list(qp, (size_t)wr->num_sge, sge);
}

int post_batch_to_provider(struct ibv_qp_ex *qp, const struct ibv_qp_ex *provider,
                           const struct ibv_send_wr *list, struct wr_serials *serials)
{
    uint64_t wr_id = qp->wr_id;
    unsigned flags = qp->wr_flags;
    struct faulted_wr *first = NULL, **end = &first;
    struct qp_info *info = qp_info_of(&qp->qp_base);
    int32_t signaled = 0;

    provider->wr_start(qp);
    for (const struct ibv_send_wr *wr = list; wr; wr = wr->next) {
        struct ibv_send_wr copy = *wr;

        *end =
            inject_into_send(&qp->qp_base, &copy, serial_assign(serials), provider->wr_rdma_write);
        signaled += info->signal_all || copy.send_flags & IBV_SEND_SIGNALED;
        if (*end)
            end = &(*end)->next_in_batch;
        add_wr(provider, qp, &copy);
    }

    int error = provider->wr_complete(qp);

    qp_count(&info->signaled, error ? 0 : signaled);
    /* Once posted, the records belong to whichever thread polls their completions. */
    while (error && first) {
        struct faulted_wr *faulted = first;

        first = faulted->next_in_batch;
        faulted_wr_cancel(faulted);
    }
    /* Programs set these once, and expect to find them unchanged. */
    qp->wr_id = wr_id;
    qp->wr_flags = flags;
    return error;
}
