/*
 * The supervisor's side of the data path: the queues' shared slots, the CQs' rings, and posted WRs.
 */
#include <fcntl.h>

#include "sim/os/limits.h"
#include "sim/rdma/counters.h"
#include "sim/rdma/faults.h"
#include "sim/rdma/uverbs.h"

/* A request that arrives this soon after a send's CQE shares its wake-up. */
#define CLOSE_BEHIND_NS (3 * MICROSECOND)

static struct cq_entry *entry_at(const struct object *cq, uint64_t index)
{
    return (struct cq_entry *)(cq->context->memory + cq->ring_offset) + index % cq->ring_size;
}

/* The program keeps the count of what it has taken, and may have corrupted it. */
uint64_t ring_held(const struct object *cq)
{
    return MIN(cq->produced - slot_of(cq)->cq.consumed, cq->ring_size);
}

uint64_t ring_receives(const struct object *cq)
{
    uint64_t count = 0;

    for (uint64_t i = cq->produced - ring_held(cq); i < cq->produced; i++)
        count += entry_at(cq, i)->receive != 0;
    return count;
}

static uint64_t room_for(uint32_t entries)
{
    uint64_t bytes = PAGE_BYTES;

    while (bytes < entries * sizeof(struct cq_entry))
        bytes *= 2;
    return bytes;
}

/*
 * The free rings of each size form a stack in `spare_rings`. The key `bytes + 1` gives the top, and
 * a ring's offset gives the ring below it. Offsets are multiples of a page, so the keys never
 * collide.
 */
static uint64_t take_room(struct context *context, uint64_t bytes)
{
    uint64_t offset = (uintptr_t)map_get(&context->spare_rings, bytes + 1);

    if (offset) {
        map_put(&context->spare_rings, bytes + 1, map_get(&context->spare_rings, offset));
        return offset;
    }
    if (context->rings_end + bytes > device_file_bytes()) {
        limits_blame("this CQ");
        return 0;
    }
    context->rings_end += bytes;
    return context->rings_end - bytes;
}

void ring_free(struct object *cq)
{
    struct context *context = cq->context;
    uint64_t bytes = room_for(cq->ring_size);

    if (!cq->ring_offset)
        return;
    if (context->file.references)
        fallocate(context->file.fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                  (off_t)cq->ring_offset, (off_t)bytes);
    map_put(&context->spare_rings, cq->ring_offset, map_get(&context->spare_rings, bytes + 1));
    map_put(&context->spare_rings, bytes + 1, (void *)cq->ring_offset);
}

int ring_resize(struct object *cq)
{
    struct object old = *cq;
    uint64_t offset = take_room(cq->context, room_for(cq->cq->size));

    if (!offset)
        return -ENOMEM;
    cq->ring_offset = slot_of(cq)->cq.offset = offset;
    cq->ring_size = slot_of(cq)->cq.size = cq->cq->size;
    for (uint64_t i = cq->produced - ring_held(&old); i < cq->produced; i++)
        *entry_at(cq, i) = *entry_at(&old, i);
    ring_free(&old);
    return 0;
}

/*
 * A poller wakes once for a send's completion and a message close behind it, which halves the
 * hand-offs.
 */
static void wake_pollers_for(const struct qp *qp, bool receive)
{
    uint64_t inbound_ns = qp_port(qp)->inbound_ns;

    if (!receive && inbound_ns > now(run_of_nic(qp->nic)) &&
        inbound_ns - now(run_of_nic(qp->nic)) <= CLOSE_BEHIND_NS)
        host_wake_pollers_by(host_of_nic(qp->nic), inbound_ns);
    else
        host_wake_pollers(host_of_nic(qp->nic));
}

bool ring_push(struct cq *cq, const struct cqe *cqe)
{
    const struct qp *qp = cqe->qp;
    bool receive = cqe->receive;
    struct object *object = cq->owner;
    const struct quirks *quirks = &qp->nic->setup->quirks;
    const struct object *srq = receive && qp->srq ? qp->srq->owner : NULL;
    bool frees = !quirks->frees_slots_early;

    if (ring_held(object) == object->ring_size)
        return false;
    *entry_at(object, object->produced) =
        (struct cq_entry){.wc = cqe->wc,
                          .handle = frees && !srq ? ((struct object *)qp->owner)->handle : 0,
                          .freed = cqe->freed,
                          .srq = frees && srq ? srq->handle : 0,
                          .receive = receive,
                          .sparse = quirks->mlx5_provider,
                          .serial = cqe->serial,
                          .time_ns = now(run_of_nic(qp->nic))};
    if (frees && srq)
        slot_of(srq)->qp.receive.unpolled++;
    counters_on_cqe(cqe);
    cq->cqes_since_event++;
    slot_of(object)->cq.produced = ++object->produced;
    wake_pollers_for(qp, receive);
    return true;
}

static void remove_entries(struct object *cq, uint32_t qpn)
{
    uint64_t kept = cq->produced - ring_held(cq);

    for (uint64_t i = kept; i < cq->produced; i++) {
        const struct cq_entry *entry = entry_at(cq, i);
        const struct object *srq = object_find(cq->context, OBJECT_SRQ, entry->srq);

        if (entry->wc.qp_num != qpn)
            *entry_at(cq, kept++) = *entry;
        else if (srq)
            slot_of(srq)->qp.receive.unpolled--;
    }
    slot_of(cq)->cq.produced = cq->produced = kept;
}

void rings_forget_qp(const struct object *qp)
{
    if (qp->context->nic->setup->quirks.keeps_old_completions)
        return;
    remove_entries(qp->qp->send_cq->owner, qp->qp->qpn);
    remove_entries(qp->qp->recv_cq->owner, qp->qp->qpn);
}

void qp_publish(struct qp *qp)
{
    const struct quirks *quirks = &qp->nic->setup->quirks;
    const struct ibv_qp_cap *cap = &qp->attr.cap;
    union object_slot *slot = slot_of(qp->owner);

    slot->qp.send.size = cap->max_send_wr;
    slot->qp.send.max_sges = cap->max_send_sge;
    slot->qp.receive.size = cap->max_recv_wr;
    slot->qp.receive.max_sges = cap->max_recv_sge;
    slot->qp.max_inline = cap->max_inline_data;
    slot->qp.state = (uint8_t)qp->attr.qp_state;
    slot->qp.uses_srq = qp->srq != NULL;
    slot->qp.checks_atomics = quirks->checks_atomics_at_post;
    slot->qp.names_early_wr = !quirks->forgets_bad_wr;
    slot->qp.inlines_any_opcode = quirks->inlines_any_opcode;
    slot->qp.mlx5_provider = quirks->mlx5_provider;
    slot->qp.was_ready = qp->requester.started;
    if (quirks->frees_slots_early) {
        slot->qp.send.freed = qp->sends_done;
        slot->qp.receive.freed = qp->receives_done;
    }
}

void srq_publish(struct srq *srq)
{
    struct queue_slot *queue = &slot_of(srq->owner)->qp.receive;

    queue->size = srq->attr.max_wr;
    queue->max_sges = srq->attr.max_sge;
    queue->freed = srq->taken;
    slot_of(srq->owner)->qp.mlx5_provider = srq->pd->nic->setup->quirks.mlx5_provider;
}

static bool is_valid(const struct record *record, const struct wr_desc *wr)
{
    size_t room = record->bytes - sizeof(*record);

    return room >= sizeof(*wr) && wr->sge_count <= MAX_SGES &&
           (!(wr->flags & IBV_SEND_INLINE) ||
            (record->kind == RECORD_SEND && wr->length <= MAX_INLINE_BYTES && !wr->sge_count &&
             opcode_op(wr->opcode) != OP_READ && opcode_op(wr->opcode) != OP_ATOMIC)) &&
           room >= wr_desc_bytes(wr);
}

static bool post_send(struct object *object, const struct wr_desc *wr)
{
    struct qp *qp = object->qp;
    const struct object *ah = object_find(object->context, OBJECT_AH, wr->ah);
    struct wr_faults effects;

    if (qp->sends_posted - qp->sends_done >= qp->attr.cap.max_send_wr ||
        qp->attr.qp_state < IBV_QPS_RTS)
        return false;
    qp_post_send(qp, wr, ah ? ah->ah : NULL,
                 faults_on_wr(qp->nic, qp, EVENT_ibv_post_send, wr, &effects));
    return true;
}

static bool post_receive(struct object *object, const struct wr_desc *wr)
{
    struct nic *nic = object->context->nic;
    struct wr_faults effects;

    if (object->kind == OBJECT_SRQ) {
        if (object->srq->queued >= object->srq->attr.max_wr)
            return false;
        srq_post(object->srq, wr, faults_on_wr(nic, NULL, EVENT_ibv_post_srq_recv, wr, &effects));
    } else {
        if (++object->receives_posted - object->qp->receives_done >
            object->qp->attr.cap.max_recv_wr)
            return false;
        qp_post_receive(object->qp, wr,
                        faults_on_wr(nic, object->qp, EVENT_ibv_post_recv, wr, &effects));
    }
    return true;
}

/* A WR for a device that was closed, or a queue that was destroyed, goes nowhere. */
bool uverbs_post(struct thread *thread, const struct record *record)
{
    const struct wr_desc *wr = (const struct wr_desc *)(record + 1);
    const struct context *context =
        context_of(file_at(thread->process, (int)record->post.device_fd));
    enum object_kind kind = record->kind == RECORD_SRQ_RECEIVE ? OBJECT_SRQ : OBJECT_QP;
    struct object *object = context ? object_find(context, kind, record->post.handle) : NULL;

    if (!is_valid(record, wr))
        return false;
    return !object || (record->kind == RECORD_SEND ? post_send : post_receive)(object, wr);
}
