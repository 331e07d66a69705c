#include "traces/checks/queues.h"

#include "traces/checks/costs.h"
#include "traces/checks/misuse.h"
#include "traces/checks/phrases.h"
#include "traces/checks/why.h"

/*
 * A queue is cut at twice its size, and at this length. It grows so far only where a device lets it
 * run past its size, or where a trace lacks the completions.
 */
enum { MAX_QUEUE_LENGTH = 1 << 20 };

/* Above the max_sge of the devices that we know. It bounds what a damaged trace can allocate. */
enum { MAX_SGES = 64 };

bool wr_is_send(const struct model_wr *wr)
{
    return !wr->receive && opcode_op(wr->attr.opcode) == OP_SEND;
}

bool wr_consumes_recv(const struct model_wr *wr)
{
    return !wr->receive && opcode_has(wr->attr.opcode, OPCODE_CONSUMES_RECV);
}

bool wr_is_rd_atomic(const struct model_wr *wr)
{
    return !wr->receive && opcode_has(wr->attr.opcode, OPCODE_RD_ATOMIC);
}

void queue_remove(struct model_queue *queue, struct model_wr *wr)
{
    assert(queue->length && queue->signalled >= wr->signalled);
    TAILQ_REMOVE(&queue->wrs, wr, link);
    queue->length--;
    queue->signalled -= wr->signalled;
    free(wr);
}

void queue_clear(struct model_queue *queue)
{
    TAILQ_DRAIN (wr, &queue->wrs, link)
        free(wr);
    queue->length = queue->signalled = 0;
}

struct model_queue *receives_of(struct model_qp *qp)
{
    struct model_srq *srq = model_sibling(&qp->base, OBJ_SRQ, qp->caps.srq);

    return srq ? &srq->receives : &qp->receives;
}

struct model_wr *queue_find(struct model_queue *queue, struct wr_ref ref)
{
    EACH_WR (wr, queue) {
        if (ref.serial && wr->attr.serial ? wr->attr.serial == ref.serial
            : ref.index                   ? wr->index == ref.index
                                          : wr->attr.wr_id == ref.wr_id && !wr->failed)
            return wr;
    }
    return NULL;
}

struct model_wr *queue_at(struct model_queue *queue, uint64_t index)
{
    return index ? queue_find(queue, (struct wr_ref){.index = index}) : NULL;
}

void on_sge(struct checks *checks)
{
    if (checks->thread->sge_count < MAX_SGES)
        APPEND(checks->thread->sges, checks->thread->sge_count,
               (struct model_sge){AS(sge, checks->event)->addr, AS(sge, checks->event)->length,
                                  AS(sge, checks->event)->lkey});
}

/* Makes the WR of the post at hand. Inline data is copied by the post, so it has no SGEs. */
static struct model_wr *wr_new(struct checks *checks, const struct ibv_post_send_fields *attr,
                               bool receive)
{
    struct model_thread *thread = checks->thread;
    bool copied = !receive && attr->flags & IBV_SEND_INLINE && !attr->lkey;
    size_t count = copied || !attr->length ? 0 : MAX(thread->sge_count, 1);
    struct model_wr *wr = xzalloc(sizeof(*wr) + count * sizeof(struct model_sge));

    *wr = (struct model_wr){
        .posted = checks->here, .attr = *attr, .receive = receive, .sge_count = count};
    if (count && thread->sge_count)
        memcpy(wr->sges, thread->sges, count * sizeof(struct model_sge));
    else if (count)
        wr->sges[0] = (struct model_sge){attr->addr, attr->length, attr->lkey};
    return wr;
}

static void enqueue(struct checks *checks, struct model_queue *queue, struct model_wr *wr)
{
    if (queue->length > MIN(queue->size * 2, MAX_QUEUE_LENGTH))
        queue_remove(queue, TAILQ_FIRST(&queue->wrs));
    wr->index = ++queue->posted;
    queue->length++;
    queue->signalled += wr->signalled;
    queue->last_posted = checks->here;
    TAILQ_INSERT_TAIL(&queue->wrs, wr, link);
}

/* The copy outlives the WR, and has no SGEs. */
static void keep_copy(struct model_wr **copy, const struct model_wr *wr)
{
    if (!*copy)
        *copy = NEW(struct model_wr);
    **copy = *wr;
    (*copy)->sge_count = 0;
}

/* Takes a bind or a local invalidation. The second has its rkey in `imm`. */
static void update_mw(struct checks *checks, const struct model_qp *qp, const struct model_wr *wr)
{
    bool binds = wr->attr.opcode == IBV_WR_BIND_MW;
    struct model_mr *mw =
        model_sibling(&qp->base, OBJ_MW, mw_id(binds ? wr->attr.rkey : wr->attr.imm));

    if (mw && binds) {
        mw->attr.rkey = wr->attr.rkey;
        mw->bound = checks->here;
        mw->invalidated = (struct event_location){0};
    } else if (mw) {
        mw->invalidated = checks->here;
    }
}

static void post_send(struct checks *checks, struct model_qp *qp, struct model_wr *wr)
{
    wr->signalled = qp->caps.signal_all || wr->attr.flags & IBV_SEND_SIGNALED;
    wr->after_error = qp->error_polled.event;
    wr->message = wr_consumes_recv(wr) ? ++qp->messages_sent : 0;
    wr->on_wire = opcode_has(wr->attr.opcode, OPCODE_LOCAL) ? 0 : ++qp->wire.posted;
    check_send(checks, qp, wr);
    check_retry_counts(checks, qp, wr);
    if (opcode_has(wr->attr.opcode, OPCODE_REMOTE))
        check_remote_access(checks, qp, wr);
    check_mapped(checks, &qp->base, wr);
    if (opcode_has(wr->attr.opcode, OPCODE_LOCAL))
        update_mw(checks, qp, wr);
    keep_copy(&qp->last_sent, wr);
    if (qp->caps.type == IBV_QPT_UD) {
        struct model_ah *ah = model_sibling(&qp->base, OBJ_AH, wr->attr.ah);
        struct model_qp *target =
            ah ? qp_addressed(checks, qp->base.device, &ah->address, wr->attr.remote_qpn) : NULL;

        if (target)
            keep_copy(&target->last_datagram_in, wr);
        if (target && !checks->config.simulated)
            datagram_lost(checks, qp, wr, NULL);
    } else if (!qp->sends.posted) {
        check_first_send(checks, qp, wr);
    }
    enqueue(checks, &qp->sends, wr);
    if (checks->config.on_wr_done && wr->message) {
        qp->sent = qp->sent ?: xzalloc(MAX_KEPT_MESSAGES * sizeof(*qp->sent));
        qp->sent[wr->message % MAX_KEPT_MESSAGES] =
            (struct sent_message){wr->posted, qp->ordinal, wr->index};
    }
}

void on_post_send(struct checks *checks)
{
    struct model_qp *qp = model_find(checks, OBJ_QP, AS(ibv_post_send, checks->event)->qpn);

    check_inherited_lkey(checks, AS(ibv_post_send, checks->event)->lkey);
    if (qp && qp->base.destroyed.event)
        check_alive(checks, &qp->base);
    else if (qp)
        post_send(checks, qp, wr_new(checks, AS(ibv_post_send, checks->event), false));
    checks->thread->sge_count = 0;
}

void on_bind_mw(struct checks *checks)
{
    const struct ibv_bind_mw_fields *bind = AS(ibv_bind_mw, checks->event);
    struct model_qp *qp = model_find(checks, OBJ_QP, bind->qpn);

    if (qp && !qp->base.destroyed.event)
        post_send(checks, qp,
                  wr_new(checks,
                         &(struct ibv_post_send_fields){.wr_id = bind->wr_id,
                                                        .opcode = IBV_WR_BIND_MW,
                                                        .flags = bind->flags,
                                                        .rkey = bind->rkey,
                                                        .serial = bind->serial},
                         false));
}

SAME_FIELD(ibv_post_recv, ibv_post_srq_recv, wr_id);
SAME_FIELD(ibv_post_recv, ibv_post_srq_recv, length);
SAME_FIELD(ibv_post_recv, ibv_post_srq_recv, addr);
SAME_FIELD(ibv_post_recv, ibv_post_srq_recv, lkey);
SAME_FIELD(ibv_post_recv, ibv_post_srq_recv, serial);

void on_post_receive(struct checks *checks)
{
    const struct ibv_post_recv_fields *given = AS(ibv_post_recv, checks->event);
    bool shared = checks->event->kind == EVENT_ibv_post_srq_recv;
    struct model_object *owner =
        model_find(checks, shared ? OBJ_SRQ : OBJ_QP, call_subject(checks->event));
    struct model_qp *qp = shared ? NULL : (struct model_qp *)owner;

    check_inherited_lkey(checks, given->lkey);
    if (owner && owner->destroyed.event) {
        check_alive(checks, owner);
    } else if (owner) {
        struct model_wr *wr = wr_new(checks,
                                     &(struct ibv_post_send_fields){.wr_id = given->wr_id,
                                                                    .length = given->length,
                                                                    .addr = given->addr,
                                                                    .lkey = given->lkey,
                                                                    .serial = given->serial},
                                     true);

        wr->signalled = true;
        check_mapped(checks, owner, wr);
        enqueue(checks, qp ? &qp->receives : &((struct model_srq *)owner)->receives, wr);
    }
    if (qp && qp->awaits_receive) {
        finding_explain(qp->awaits_receive, "The next receive was posted %s too late.",
                        time_text(checks->here.time_ns - qp->awaits_receive->at.time_ns));
        finding_relate(qp->awaits_receive, "late receive", checks->here);
        qp->awaits_receive = NULL;
    }
    checks->thread->sge_count = 0;
}
