#include "shim/sim/datapath/provider.h"

#include <errno.h>

/* The inline data of the ibv_wr_* calls needs no SGE. */
static bool is_too_large(const union object_slot *slot, const struct ibv_send_wr *wr, bool in_batch)
{
    if (wr->num_sge < 0 ||
        ((uint32_t)wr->num_sge > slot->qp.send.max_sges && !(in_batch && is_inline(wr))))
        return true;
    return (is_inline(wr) || has_misplaced_inline(slot, wr)) &&
           sge_list_length(wr->sg_list, wr->num_sge) > slot->qp.max_inline;
}

static int check_contents(const union object_slot *slot, const struct ibv_send_wr *wr,
                          bool in_batch)
{
    if (wr->opcode == IBV_WR_ATOMIC_WRITE)
        return wr->num_sge == 1 && wr->sg_list->length == sizeof(uint64_t) ? 0 : EINVAL;
    if (is_too_large(slot, wr, in_batch))
        return in_batch ? ENOSPC : EINVAL;
    if (is_atomic(wr) && slot->qp.checks_atomics &&
        (sge_list_length(wr->sg_list, wr->num_sge) < sizeof(uint64_t) ||
         wr->wr.atomic.remote_addr % sizeof(uint64_t)))
        return EINVAL;
    return 0;
}

/* It does not know the QP's state, but only whether the program has moved the QP to RTS. */
static int check_mlx5_send(const union object_slot *slot, const struct ibv_send_wr *wr)
{
    if (wr->opcode > IBV_WR_DRIVER1)
        return EINVAL;
    if (!has_room(&slot->qp.send, 1) || !slot->qp.was_ready || is_too_large(slot, wr, false))
        return ENOMEM;
    return wr->opcode == IBV_WR_BIND_MW && wr->bind_mw.bind_info.length > UINT64_C(1) << 31
               ? EOPNOTSUPP
               : 0;
}

int provider_check_send(const union object_slot *slot, const struct ibv_send_wr *wr)
{
    if (slot->qp.mlx5_provider)
        return check_mlx5_send(slot, wr);
    if (slot->qp.state < IBV_QPS_RTS)
        return EINVAL;
    return check_contents(slot, wr, false) ?: (has_room(&slot->qp.send, 1) ? 0 : ENOMEM);
}

int provider_check_batch(const union object_slot *slot, const struct ibv_send_wr *list)
{
    bool mlx5 = slot->qp.mlx5_provider;
    int error = (mlx5 ? slot->qp.was_ready : slot->qp.state >= IBV_QPS_RTS) ? 0 : EINVAL;
    uint32_t count = 0;

    for (const struct ibv_send_wr *wr = list; wr && !error; wr = wr->next, count++)
        error = mlx5 ? (is_too_large(slot, wr, true) ? ENOMEM : 0) : check_contents(slot, wr, true);
    return error ?: (has_room(&slot->qp.send, count) ? 0 : ENOMEM);
}

static bool has_too_many_sges(const union object_slot *slot, const struct ibv_recv_wr *wr)
{
    return (uint32_t)wr->num_sge > slot->qp.receive.max_sges;
}

int provider_check_recv(const union object_slot *slot, const struct ibv_recv_wr *wr)
{
    bool takes_none = slot->qp.uses_srq || slot->qp.state == IBV_QPS_RESET;

    if (!has_room(&slot->qp.receive, 1) && (slot->qp.mlx5_provider || !takes_none))
        return ENOMEM;
    return takes_none || has_too_many_sges(slot, wr) ? EINVAL : 0;
}

int provider_check_srq_recv(const union object_slot *slot, const struct ibv_recv_wr *wr)
{
    bool full = !has_room(&slot->qp.receive, 1);

    if (has_too_many_sges(slot, wr) && (slot->qp.mlx5_provider || !full))
        return EINVAL;
    return full ? ENOMEM : 0;
}

/* The other fields keep what they had, which is often that of the previous completion. */
static void copy_defined_fields(const struct cq_entry *cqe, struct ibv_wc *to)
{
    const struct ibv_wc *from = &cqe->wc;

    to->wr_id = from->wr_id;
    to->status = from->status;
    to->qp_num = from->qp_num;
    to->wc_flags = from->status ? 0 : from->wc_flags;
    if (from->status) {
        to->vendor_err = from->vendor_err;
        return;
    }
    to->opcode = from->opcode;
    if (cqe->receive || from->opcode == IBV_WC_RDMA_READ || from->opcode == IBV_WC_COMP_SWAP ||
        from->opcode == IBV_WC_FETCH_ADD)
        to->byte_len = from->byte_len;
    if (!cqe->receive)
        return;
    if (from->wc_flags & (IBV_WC_WITH_IMM | IBV_WC_WITH_INV))
        to->imm_data = from->imm_data;
    to->src_qp = from->src_qp;
    to->pkey_index = from->pkey_index;
    to->slid = from->slid;
    to->sl = from->sl;
    to->dlid_path_bits = from->dlid_path_bits;
}

void provider_take_cqe(void *file, const struct cq_entry *cqe, struct ibv_wc *wc)
{
    union object_slot *qp = object_slot(file, cqe->handle);

    if (cqe->sparse)
        copy_defined_fields(cqe, wc);
    else
        *wc = cqe->wc;
    if (cqe->handle)
        (cqe->receive ? &qp->qp.receive : &qp->qp.send)->freed = cqe->freed;
    if (cqe->srq)
        object_slot(file, cqe->srq)->qp.receive.unpolled--;
}
