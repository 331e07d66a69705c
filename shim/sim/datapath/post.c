/* Posting WRs: those that the provider accepts become records for the supervisor. */
#include <assert.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "shim/sim/datapath/datapath.h"
#include "shim/sim/datapath/provider.h"
#include "shim/sim/guards/guards.h"

#define POST_NS UINT64_C(50) /* the virtual cost of a post call, as of a poll */

static struct wr_desc describe(const struct ibv_qp *qp, const struct ibv_send_wr *wr)
{
    struct wr_desc desc = {.wr_id = wr->wr_id,
                           .opcode = wr->opcode,
                           .flags = wr->send_flags &
                                    ~(WR_MISPLACED_INLINE | (is_inline(wr) ? 0 : IBV_SEND_INLINE)),
                           .immediate = wr->imm_data,
                           .length = sge_list_length(wr->sg_list, wr->num_sge),
                           .sge_count = is_inline(wr) ? 0 : (uint32_t)wr->num_sge};

    if (qp->qp_type == IBV_QPT_UD) {
        desc.ah = wr->wr.ud.ah->handle;
        desc.remote_qpn = wr->wr.ud.remote_qpn;
        desc.qkey = wr->wr.ud.remote_qkey;
    } else if (is_atomic(wr)) {
        desc.remote_addr = wr->wr.atomic.remote_addr;
        desc.rkey = wr->wr.atomic.rkey;
        desc.compare_add = wr->wr.atomic.compare_add;
        desc.swap = wr->wr.atomic.swap;
    } else if (wr->opcode == IBV_WR_BIND_MW) {
        const struct ibv_mw_bind_info *info = &wr->bind_mw.bind_info;

        desc.mw_rkey = wr->bind_mw.mw->rkey;
        desc.mr_lkey = info->mr ? info->mr->lkey : 0;
        desc.rkey = wr->bind_mw.rkey;
        desc.remote_addr = info->addr;
        desc.length = info->length;
        desc.access = info->mw_access_flags;
    } else {
        desc.remote_addr = wr->wr.rdma.remote_addr;
        desc.rkey = wr->wr.rdma.rkey;
    }
    return desc;
}

/* It reads the program's buffers, whose addresses may be bad, so it runs under try_access(). */
static void take_hash(void *data)
{
    struct wr_desc *desc = data;
    uint64_t hash = 0, left = HASHED_BYTES;

    for (const struct ibv_sge *sge = desc->sges; sge < desc->sges + desc->sge_count; sge++) {
        hash = XXH3_64bits_withSeed((const void *)sge->addr, MIN(sge->length, left), hash);
        left -= MIN(sge->length, left);
    }
    desc->hash = hash;
}

/* Sends an accepted WR to the supervisor. `head` is all of its descriptor but the SGEs or data. */
static void submit(struct wr_position position, struct queue_slot *queue,
                   const struct wr_desc *head, const struct ibv_sge *sges, int count)
{
    _Static_assert(MAX_SGES * sizeof(struct ibv_sge) <= MAX_INLINE_BYTES, "the room holds either");
    uint64_t room[(sizeof(struct wr_desc) + MAX_INLINE_BYTES) / sizeof(uint64_t)];
    struct wr_desc *desc = (struct wr_desc *)room;
    char *data = (char *)desc->sges;
    enum record_kind kind = position.qpn ? RECORD_RECEIVE : RECORD_SRQ_RECEIVE;

    assert(head->serial);
    *desc = *head;
    for (int i = 0; i < count; i++) {
        if (desc->flags & IBV_SEND_INLINE)
            data = mempcpy(data, (const void *)sges[i].addr, sges[i].length);
        else
            desc->sges[i] = sges[i];
    }
    desc->dma_writes = shared->dma_writes;
    if (shared->checks && !position.receive && opcode_has(desc->opcode, OPCODE_OUTGOING))
        try_access(take_hash, desc);
    position.index = ++queue->posted;
    buffers_posted(position, desc);
    outbox_put((struct record){position.receive ? kind : RECORD_SEND,
                               .post = {(uint32_t)position.device_fd, position.handle}},
               desc, wr_desc_bytes(desc));
    timeslice_shorten();
}

static void send_one(struct ibv_qp *qp, union object_slot *slot, const struct ibv_send_wr *wr,
                     struct wr_serials *serials)
{
    struct wr_desc desc = describe(qp, wr);
    const struct ibv_sge *sges = wr->sg_list;
    struct ibv_sge result;

    desc.serial = serial_assign(serials);
    if (has_misplaced_inline(slot, wr))
        desc.flags |= WR_MISPLACED_INLINE;
    /* libmlx5 gives the result of an atomic 8 bytes, whatever its SGE says. */
    if (slot->qp.mlx5_provider && is_atomic(wr) && wr->num_sge == 1 && desc.length) {
        result = *sges;
        desc.length = result.length = sizeof(uint64_t);
        sges = &result;
    }
    submit((struct wr_position){qp->context->cmd_fd, qp->handle, qp->qp_num}, &slot->qp.send, &desc,
           sges, wr->num_sge);
    if (qp->qp_type != IBV_QPT_RC && !(desc.flags & IBV_SEND_INLINE))
        shared->fetch_due_ns = shared->now_ns + DOORBELL_NS;
}

/*
 * Spends the post's time. Other threads may run meanwhile, so the checks of the queue must come
 * after this. A thread that retries a full queue is waiting, like one that polls an empty CQ.
 */
static union object_slot *begin_post(const struct ibv_context *context, uint32_t handle,
                                     bool receive)
{
    union object_slot *slot = object_slot(device_file(context), handle);
    const struct queue_slot *queue = receive ? &slot->qp.receive : &slot->qp.send;

    if (!has_room(queue, 1))
        idle_poll(IDLE_POLLED, WEIGHT_DIRECT);
    if (has_room(queue, 1))
        vtime_spend(POST_NS);
    return slot;
}

/* A program may take any ENOMEM for a full queue, and try again. That is waiting too. */
static int refused(const struct queue_slot *queue, int error)
{
    if (error == ENOMEM && has_room(queue, 1))
        idle_poll(IDLE_POLLED, WEIGHT_DIRECT);
    return error;
}

int datapath_post_send(struct ibv_qp *qp, struct ibv_send_wr *list, struct ibv_send_wr **bad,
                       struct wr_serials *serials)
{
    union object_slot *slot = begin_post(qp->context, qp->handle, false);

    if ((!list || !bad) && !slot->qp.mlx5_provider)
        return EINVAL;
    for (struct ibv_send_wr *wr = list; wr; wr = wr->next) {
        int error = provider_check_send(slot, wr);

        if (error) {
            /* As in libmlx5, a `bad` of NULL crashes here. */
            *bad =
                slot->qp.names_early_wr || slot->qp.state >= IBV_QPS_RTS ? wr : NULL; /* NOLINT */
            return refused(&slot->qp.send, error);
        }
        send_one(qp, slot, wr, serials);
    }
    return 0;
}

int datapath_post_batch(struct ibv_qp_ex *extended, const struct ibv_qp_ex *provider,
                        const struct ibv_send_wr *list, struct wr_serials *serials)
{
    struct ibv_qp *qp = &extended->qp_base;
    union object_slot *slot = begin_post(qp->context, qp->handle, false);
    int error = provider_check_batch(slot, list);

    for (const struct ibv_send_wr *wr = list; wr && !error; wr = wr->next)
        send_one(qp, slot, wr, serials);
    return error;
}

int datapath_bind_mw(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind,
                     struct wr_serials *serials)
{
    struct ibv_send_wr wr = {.wr_id = bind->wr_id,
                             .opcode = IBV_WR_BIND_MW,
                             .send_flags = bind->send_flags,
                             .bind_mw = {mw, ibv_inc_rkey(mw->rkey), bind->bind_info}},
                       *bad;
    int error = bind->bind_info.mw_access_flags & IBV_ACCESS_ZERO_BASED
                    ? EINVAL
                    : datapath_post_send(qp, &wr, &bad, serials);

    if (error)
        return errno = error;
    mw->rkey = wr.bind_mw.rkey;
    return 0;
}

int datapath_post_recv(struct recv_target target, struct ibv_recv_wr *list,
                       struct ibv_recv_wr **bad, struct wr_serials *serials)
{
    const struct ibv_context *context = target.qp ? target.qp->context : target.srq->context;
    uint32_t handle = target.qp ? target.qp->handle : target.srq->handle;
    uint32_t qpn = target.qp ? target.qp->qp_num : 0;
    union object_slot *slot = begin_post(context, handle, true);
    struct queue_slot *queue = &slot->qp.receive;

    if ((!list || !bad) && !slot->qp.mlx5_provider)
        return EINVAL;
    for (struct ibv_recv_wr *wr = list; wr; wr = wr->next) {
        int error = target.qp ? provider_check_recv(slot, wr) : provider_check_srq_recv(slot, wr);

        if (error) {
            *bad = wr; /* NOLINT: as for a send */
            return error;
        }

        struct wr_desc desc = {.wr_id = wr->wr_id,
                               .serial = serial_assign(serials),
                               .length = sge_list_length(wr->sg_list, wr->num_sge),
                               .sge_count = (uint32_t)wr->num_sge};

        submit((struct wr_position){context->cmd_fd, handle, qpn, .receive = true}, queue, &desc,
               wr->sg_list, wr->num_sge);
    }
    return 0;
}
