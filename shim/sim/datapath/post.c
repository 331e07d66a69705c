/* Posting work: what the post itself refuses, and the record that the supervisor gets. */
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "shim/sim/datapath/datapath.h"
#include "shim/sim/guards/guards.h"
#include "traces/rules/rule.h"

#define POST_NS UINT64_C(50)

static bool is_atomic(const struct ibv_send_wr *wr)
{
    return wr->opcode == IBV_WR_ATOMIC_CMP_AND_SWP || wr->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
}

/* Devices pass over the flag where the data flows the other way. */
static bool is_inline(const struct ibv_send_wr *wr)
{
    return wr->send_flags & IBV_SEND_INLINE && wr->opcode != IBV_WR_RDMA_READ && !is_atomic(wr) &&
           wr->opcode != IBV_WR_BIND_MW && wr->opcode != IBV_WR_LOCAL_INV;
}

static bool has_room(const struct queue_slot *queue, uint32_t wanted)
{
    return queue->posted - queue->freed + wanted <= queue->size;
}

/* `too_much` is the errno for more data than the QP was created for. */
static int check_send(const union object_slot *slot, const struct ibv_send_wr *wr, int too_much)
{
    if (wr->opcode == IBV_WR_ATOMIC_WRITE)
        return wr->num_sge == 1 && wr->sg_list->length == sizeof(uint64_t) ? 0 : EINVAL;
    if (wr->num_sge < 0 ||
        ((uint32_t)wr->num_sge > slot->qp.send.max_sges && (too_much == EINVAL || !is_inline(wr))))
        return too_much;

    uint64_t length = sge_list_length(wr->sg_list, wr->num_sge);

    if (is_inline(wr) && length > slot->qp.max_inline)
        return too_much;
    if (is_atomic(wr) && slot->qp.checks_atomics &&
        (length < sizeof(uint64_t) || wr->wr.atomic.remote_addr % sizeof(uint64_t)))
        return EINVAL;
    return 0;
}

static struct wr_desc describe(const struct ibv_qp *qp, const struct ibv_send_wr *wr)
{
    struct wr_desc work = {.wr_id = wr->wr_id,
                           .opcode = wr->opcode,
                           .flags = wr->send_flags & ~(is_inline(wr) ? 0 : IBV_SEND_INLINE),
                           .immediate = wr->imm_data,
                           .length = sge_list_length(wr->sg_list, wr->num_sge),
                           .sge_count = is_inline(wr) ? 0 : (uint32_t)wr->num_sge};

    if (qp->qp_type == IBV_QPT_UD) {
        work.ah = wr->wr.ud.ah->handle;
        work.remote_qpn = wr->wr.ud.remote_qpn;
        work.qkey = wr->wr.ud.remote_qkey;
    } else if (is_atomic(wr)) {
        work.remote_addr = wr->wr.atomic.remote_addr;
        work.rkey = wr->wr.atomic.rkey;
        work.compare_add = wr->wr.atomic.compare_add;
        work.swap = wr->wr.atomic.swap;
    } else if (wr->opcode == IBV_WR_BIND_MW) {
        const struct ibv_mw_bind_info *info = &wr->bind_mw.bind_info;

        work.mw_rkey = wr->bind_mw.mw->rkey;
        work.mr_lkey = info->mr ? info->mr->lkey : 0;
        work.rkey = wr->bind_mw.rkey;
        work.remote_addr = info->addr;
        work.length = info->length;
        work.access = info->mw_access_flags;
    } else {
        work.remote_addr = wr->wr.rdma.remote_addr;
        work.rkey = wr->wr.rdma.rkey;
    }
    return work;
}

static void take_hash(void *data)
{
    struct wr_desc *work = data;
    uint64_t hash = 0, left = HASHED_BYTES;

    for (const struct ibv_sge *sge = work->sges; sge < work->sges + work->sge_count; sge++) {
        hash = XXH3_64bits_withSeed((const void *)sge->addr, MIN(sge->length, left), hash);
        left -= MIN(sge->length, left);
    }
    work->hash = hash;
}

static void hand_over(struct posting posting, struct queue_slot *queue, const struct wr_desc *head,
                      const struct ibv_sge *sges, int count)
{
    uint64_t room[(sizeof(struct wr_desc) + MAX_INLINE_BYTES) / sizeof(uint64_t)];
    struct wr_desc *work = (struct wr_desc *)room;
    char *data = (char *)work->sges;
    enum op op = opcode_op(head->opcode);
    enum record_kind kind = posting.qpn ? RECORD_RECEIVE : RECORD_SRQ_RECEIVE;

    *work = *head;
    for (int i = 0; i < count; i++) {
        if (work->flags & IBV_SEND_INLINE)
            data = mempcpy(data, (const void *)sges[i].addr, sges[i].length);
        else
            work->sges[i] = sges[i];
    }
    work->placed = shared->placed;
    if (shared->checks && !posting.receive && (op == OP_SEND || op == OP_WRITE))
        attempt(take_hash, work);
    posting.index = ++queue->posted;
    buffers_posted(posting, work);
    outbox_put((struct record){posting.receive ? kind : RECORD_SEND,
                               .subject = (uint32_t)posting.device_fd, .detail = posting.handle},
               work, wr_desc_bytes(work));
    turn_shorten();
}

static void send_one(struct ibv_qp *qp, union object_slot *slot, const struct ibv_send_wr *wr)
{
    struct wr_desc work = describe(qp, wr);

    hand_over((struct posting){qp->context->cmd_fd, qp->handle, qp->qp_num}, &slot->qp.send, &work,
              wr->sg_list, wr->num_sge);
    /* Senders of datagrams take any word from the peer as leave to use the buffer again. */
    if (qp->qp_type == IBV_QPT_UD && work.sge_count)
        shared->deadline_ns = MIN(shared->deadline_ns, shared->now_ns + DOORBELL_NS);
}

/*
 * The turn may be lost here, so this comes before any look at the queue that counts. To try a full
 * queue again and again is to wait.
 */
static union object_slot *begin(const struct ibv_context *context, uint32_t handle, bool receive)
{
    union object_slot *slot = object_slot(device_file(context), handle);
    const struct queue_slot *queue = receive ? &slot->qp.receive : &slot->qp.send;

    if (!has_room(queue, 1))
        turn_idle(IDLE_POLLED, WEIGHT_DIRECT);
    if (has_room(queue, 1))
        turn_spend(POST_NS);
    return slot;
}

int datapath_post_send(struct ibv_qp *qp, struct ibv_send_wr *list, struct ibv_send_wr **bad)
{
    union object_slot *slot = begin(qp->context, qp->handle, false);
    int error = list && bad ? 0 : EINVAL;

    if (!error && slot->qp.state < IBV_QPS_RTS) {
        *bad = slot->qp.names_early_wr ? list : NULL;
        return EINVAL;
    }
    for (struct ibv_send_wr *wr = list; wr && !error; wr = wr->next) {
        if ((error = check_send(slot, wr, EINVAL)) || !has_room(&slot->qp.send, 1)) {
            *bad = wr;
            return error ? error : ENOMEM;
        }
        send_one(qp, slot, wr);
    }
    return error;
}

int datapath_post_batch(struct ibv_qp *qp, struct ibv_send_wr *list)
{
    union object_slot *slot = begin(qp->context, qp->handle, false);
    int error = slot->qp.state < IBV_QPS_RTS ? EINVAL : 0;
    uint32_t count = 0;

    for (const struct ibv_send_wr *wr = list; wr && !error; wr = wr->next, count++)
        error = check_send(slot, wr, ENOSPC);
    if (!error && !has_room(&slot->qp.send, count))
        error = ENOMEM;
    for (const struct ibv_send_wr *wr = list; wr && !error; wr = wr->next)
        send_one(qp, slot, wr);
    return error;
}

int datapath_bind_mw(struct ibv_qp *qp, struct ibv_mw *window, struct ibv_mw_bind *bind)
{
    struct ibv_send_wr wr = {.wr_id = bind->wr_id,
                             .opcode = IBV_WR_BIND_MW,
                             .send_flags = bind->send_flags,
                             .bind_mw = {window, ibv_inc_rkey(window->rkey), bind->bind_info}},
                       *bad;
    int error = bind->bind_info.mw_access_flags & IBV_ACCESS_ZERO_BASED
                    ? EINVAL
                    : datapath_post_send(qp, &wr, &bad);

    if (error)
        return errno = error;
    window->rkey = wr.bind_mw.rkey;
    return 0;
}

static int post_receives(const struct ibv_context *context, uint32_t handle, uint32_t qpn,
                         struct ibv_recv_wr *list, struct ibv_recv_wr **bad)
{
    union object_slot *slot = begin(context, handle, true);
    struct queue_slot *queue = &slot->qp.receive;
    bool closed = qpn && (slot->qp.uses_srq || slot->qp.state == IBV_QPS_RESET);

    if (!list || !bad)
        return EINVAL;
    for (struct ibv_recv_wr *wr = list; wr; wr = wr->next) {
        bool invalid = closed || (has_room(queue, 1) && (uint32_t)wr->num_sge > queue->max_sges);

        if (invalid || !has_room(queue, 1)) {
            *bad = wr;
            return invalid ? EINVAL : ENOMEM;
        }

        struct wr_desc work = {.wr_id = wr->wr_id,
                               .length = sge_list_length(wr->sg_list, wr->num_sge),
                               .sge_count = (uint32_t)wr->num_sge};

        hand_over((struct posting){context->cmd_fd, handle, qpn, .receive = true}, queue, &work,
                  wr->sg_list, wr->num_sge);
    }
    return 0;
}

int datapath_post_recv(struct ibv_qp *qp, struct ibv_recv_wr *list, struct ibv_recv_wr **bad)
{
    return post_receives(qp->context, qp->handle, qp->qp_num, list, bad);
}

int datapath_post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *list, struct ibv_recv_wr **bad)
{
    return post_receives(srq->context, srq->handle, 0, list, bad);
}
