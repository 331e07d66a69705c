/*
 * What a provider decides in the call itself: which WRs it refuses and with which errno, and which
 * fields of a completion it writes. The strict devices and rxe differ in a few flags of the slot.
 * libmlx5 has its own order of checks, and gives ENOMEM for more than a full queue.
 */
#ifndef SHIM_SIM_DATAPATH_PROVIDER_H
#define SHIM_SIM_DATAPATH_PROVIDER_H

#include "shim/abi/queues.h"
#include "traces/opcodes.h"

static inline bool is_atomic(const struct ibv_send_wr *wr)
{
    return opcode_op(wr->opcode) == OP_ATOMIC;
}

/* The flag means nothing on a WR that sends no data. */
static inline bool is_inline(const struct ibv_send_wr *wr)
{
    return wr->send_flags & IBV_SEND_INLINE &&
           !opcode_has(wr->opcode, OPCODE_RD_ATOMIC | OPCODE_LOCAL);
}

/* Some providers copy the buffer of such a WR into the WQE all the same, in place of its SGEs. */
static inline bool has_misplaced_inline(const union object_slot *slot, const struct ibv_send_wr *wr)
{
    return wr->send_flags & IBV_SEND_INLINE && slot->qp.inlines_any_opcode &&
           opcode_has(wr->opcode, OPCODE_RD_ATOMIC) && sge_list_length(wr->sg_list, wr->num_sge);
}

static inline bool has_room(const struct queue_slot *queue, uint32_t wanted)
{
    return queue->posted - queue->freed + queue->unpolled + wanted <= queue->size;
}

/* Each returns 0 or an errno. A batch is that of the ibv_wr_* calls, and is posted whole or not. */
int provider_check_send(const union object_slot *slot, const struct ibv_send_wr *wr);
int provider_check_batch(const union object_slot *slot, const struct ibv_send_wr *list);
int provider_check_recv(const union object_slot *slot, const struct ibv_recv_wr *wr);
int provider_check_srq_recv(const union object_slot *slot, const struct ibv_recv_wr *wr);

/* Gives a CQE to the program, and frees the slots that it held. `file` is the device's. */
void provider_take_cqe(void *file, const struct cq_entry *cqe, struct ibv_wc *wc);

#endif
