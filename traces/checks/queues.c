/* Posted work, and which request each completion or failure belongs to. */
#include "traces/checks/model.h"

/* Where a device lets a queue run on past its size, or a trace lacks the completions. */
enum { LONGEST_QUEUE = 1 << 20 };
enum { KEPT_MESSAGES = 512 };

bool work_is_send(const struct seen_work *work)
{
    return !work->receive &&
           (work->is.opcode == IBV_WR_SEND || work->is.opcode == IBV_WR_SEND_WITH_IMM ||
            work->is.opcode == IBV_WR_SEND_WITH_INV);
}

bool work_takes_receive(const struct seen_work *work)
{
    return work_is_send(work) || (!work->receive && work->is.opcode == IBV_WR_RDMA_WRITE_WITH_IMM);
}

bool work_fetches(const struct seen_work *work)
{
    return !work->receive && work->is.opcode >= IBV_WR_RDMA_READ &&
           work->is.opcode <= IBV_WR_ATOMIC_FETCH_AND_ADD;
}

static void retire(struct seen_queue *queue, struct seen_work *work)
{
    TAILQ_REMOVE(&queue->works, work, link);
    queue->length--;
    queue->signalled -= work->signalled;
    free(work);
}

void queue_clear(struct seen_queue *queue)
{
    TAILQ_DRAIN (work, &queue->works, link)
        free(work);
    queue->length = queue->signalled = 0;
}

struct seen_queue *receives_of(struct seen_qp *qp)
{
    struct seen_srq *srq = sibling(&qp->it, OBJ_SRQ, qp->caps.srq);

    return srq ? &srq->receives : &qp->receives;
}

/* With an index of 0, the first that has the id and has not failed. */
struct seen_work *work_numbered(struct seen_queue *queue, uint64_t index, uint64_t wr_id)
{
    EACH_WORK (work, queue)
        if (index ? work->index == index : work->is.wr_id == wr_id && !work->failed)
            return work;
    return NULL;
}

void on_sge(void)
{
    if (model.thread->piece_count < MOST_PIECES)
        APPEND(model.thread->pieces, model.thread->piece_count,
               (struct piece){FIELDS(sge)->addr, FIELDS(sge)->length, FIELDS(sge)->lkey});
}

static struct seen_work *work_given(const struct ibv_post_send_fields *is, bool receive)
{
    struct seen_thread *thread = model.thread;
    bool copied = !receive && is->flags & IBV_SEND_INLINE && !is->lkey;
    size_t count = copied || !is->length ? 0 : MAX(thread->piece_count, 1);
    struct seen_work *work = xzalloc(sizeof(*work) + count * sizeof(struct piece));

    *work = (struct seen_work){
        .posted = model.here, .is = *is, .receive = receive, .piece_count = count};
    if (count && thread->piece_count)
        memcpy(work->pieces, thread->pieces, count * sizeof(struct piece));
    else if (count)
        work->pieces[0] = (struct piece){is->addr, is->length, is->lkey};
    return work;
}

static void enqueue(struct seen_queue *queue, struct seen_work *work)
{
    if (queue->length > MIN(queue->size * 2, LONGEST_QUEUE))
        retire(queue, TAILQ_FIRST(&queue->works));
    work->index = ++queue->posted;
    queue->length++;
    queue->signalled += work->signalled;
    queue->last_posted = model.here;
    TAILQ_INSERT_TAIL(&queue->works, work, link);
}

static void keep_copy(struct seen_work **copy, const struct seen_work *work)
{
    if (!*copy)
        *copy = NEW(struct seen_work);
    **copy = *work;
    (*copy)->piece_count = 0;
}

static void note_window(const struct seen_qp *qp, const struct seen_work *work)
{
    bool binds = work->is.opcode == IBV_WR_BIND_MW;
    struct seen_mr *window = sibling(&qp->it, OBJ_MW, (binds ? work->is.rkey : work->is.imm) >> 8);

    if (window && binds) {
        window->is.rkey = work->is.rkey;
        window->bound = model.here;
        window->invalidated = (struct place){0};
    } else if (window) {
        window->invalidated = model.here;
    }
}

static void post_send(struct seen_qp *qp, struct seen_work *work)
{
    work->signalled = qp->caps.signal_all || work->is.flags & IBV_SEND_SIGNALED;
    work->after_error = qp->error_polled.event;
    work->message = work_takes_receive(work) ? ++qp->messages_sent : 0;
    check_send(qp, work);
    check_mapped(&qp->it, work);
    if (work->is.opcode == IBV_WR_BIND_MW || work->is.opcode == IBV_WR_LOCAL_INV)
        note_window(qp, work);
    keep_copy(&qp->last_sent, work);
    if (qp->caps.type == IBV_QPT_UD) {
        struct seen_ah *ah = sibling(&qp->it, OBJ_AH, work->is.ah);
        struct seen_qp *target =
            ah ? qp_addressed(qp->it.device, &ah->address, work->is.remote_qpn) : NULL;

        if (target)
            keep_copy(&target->last_datagram_in, work);
        if (target && !model.setup.simulated)
            datagram_lost(qp, work, NULL);
    } else if (!qp->sends.posted) {
        check_first_send(qp, work);
    }
    enqueue(&qp->sends, work);
    if (model.setup.completed && work->message) {
        qp->sent = qp->sent ?: xzalloc(KEPT_MESSAGES * sizeof(*qp->sent));
        qp->sent[work->message % KEPT_MESSAGES] =
            (struct message_sent){work->posted, qp->ordinal, work->index};
    }
}

void on_post_send(void)
{
    struct seen_qp *qp = thing_named(OBJ_QP, FIELDS(ibv_post_send)->qpn);

    if (qp && qp->it.destroyed.event)
        check_alive(&qp->it);
    else if (qp)
        post_send(qp, work_given(FIELDS(ibv_post_send), false));
    model.thread->piece_count = 0;
}

void on_bind_mw(void)
{
    const struct ibv_bind_mw_fields *bind = FIELDS(ibv_bind_mw);
    struct seen_qp *qp = thing_named(OBJ_QP, bind->qpn);

    if (qp && !qp->it.destroyed.event)
        post_send(qp, work_given(&(struct ibv_post_send_fields){.wr_id = bind->wr_id,
                                                                .opcode = IBV_WR_BIND_MW,
                                                                .flags = bind->flags,
                                                                .rkey = bind->rkey},
                                 false));
}

void on_post_receive(void)
{
    const struct ibv_post_recv_fields *given = FIELDS(ibv_post_recv);
    bool shared = model.event->kind == EVENT_ibv_post_srq_recv;
    struct seen *owner = thing_named(shared ? OBJ_SRQ : OBJ_QP, given->qpn);
    struct seen_qp *qp = shared ? NULL : (struct seen_qp *)owner;

    if (owner && owner->destroyed.event) {
        check_alive(owner);
    } else if (owner) {
        struct seen_work *work = work_given(&(struct ibv_post_send_fields){.wr_id = given->wr_id,
                                                                           .length = given->length,
                                                                           .addr = given->addr,
                                                                           .lkey = given->lkey},
                                            true);

        work->signalled = true;
        check_mapped(owner, work);
        enqueue(qp ? &qp->receives : &((struct seen_srq *)owner)->receives, work);
    }
    if (qp && qp->awaited) {
        explain(qp->awaited, "The next receive was posted %s too late.",
                time_text(model.here.time_ns - qp->awaited->at.time_ns));
        mark(qp->awaited, "late receive", model.here);
        qp->awaited = NULL;
    }
    model.thread->piece_count = 0;
}

static struct seen_work *completed_send(struct seen_qp *qp, const struct ibv_poll_cq_fields *wc)
{
    struct seen_work *unsignalled = NULL;

    if (wc->cq != qp->caps.send_cq || (!wc->status && wc->opcode & IBV_WC_RECV))
        return NULL;
    EACH_WORK (work, &qp->sends) {
        if (work->is.wr_id != wc->wr_id)
            continue;
        if (work->failed ||
            (work->signalled && !(wc->status && unsignalled && !model.setup.simulated)))
            return work;
        if (wc->status && (work->signalled || wc->status == IBV_WC_WR_FLUSH_ERR))
            return unsignalled ?: work;
        unsignalled = unsignalled ?: work;
    }
    return wc->status ? unsignalled : NULL;
}

static struct seen_work *completed_receive(struct seen_qp *qp, const struct ibv_poll_cq_fields *wc)
{
    if (wc->cq != qp->caps.recv_cq || (!wc->status && !(wc->opcode & IBV_WC_RECV)))
        return NULL;
    EACH_WORK (work, receives_of(qp))
        if (work->is.wr_id == wc->wr_id)
            return work;
    return NULL;
}

static void take_error(struct seen_qp *qp, struct seen_work *work, uint64_t status)
{
    bool first = !qp->failure && !qp->stopped.event;

    if (work && !work->failed && !model.setup.simulated && (status != IBV_WC_WR_FLUSH_ERR || first))
        work_failed(qp, work, status, NULL);
    if (!work || !work->failed)
        work_flushed(qp, work);
    else if (qp->failure && FIELDS(ibv_poll_cq)->vendor_err && !qp->error_polled.event &&
             qp->failure->count == 1)
        explain(qp->failure, "Its completion had the vendor syndrome 0x%" PRIx64 ".",
                FIELDS(ibv_poll_cq)->vendor_err);
    if (work && work->after_error && work->posted.event > qp->last_futile_post) {
        qp->futile_rounds++;
        qp->last_futile_post = model.here.event;
    }
    if (!qp->error_polled.event)
        qp->error_polled = model.here;
    if (qp->caps.type == IBV_QPT_RC)
        qp->attr.state = IBV_QPS_ERR;
}

static struct completed account_of(struct seen_qp *qp, const struct seen_work *work,
                                   uint64_t status)
{
    const struct seen_qp *peer = work->receive && !status && !model.has_gaps ? peer_of(qp) : NULL;
    struct completed done = {work->posted,
                             model.here,
                             qp->ordinal,
                             work->receive ? qp->caps.recv_cq : qp->caps.send_cq,
                             work->receive ? qp->messages_received + (status != 0) : work->index,
                             work->is.opcode,
                             work->is.length,
                             status,
                             work->receive,
                             work->signalled};

    if (peer && peer->sent && peer->messages_sent - qp->messages_received < KEPT_MESSAGES)
        done.sent = peer->sent[qp->messages_received % KEPT_MESSAGES];
    return done;
}

static void finish(struct seen_qp *qp, struct seen_work *work, uint64_t status)
{
    if (model.setup.completed) {
        struct completed done = account_of(qp, work, status);

        model.setup.completed(&done);
    }
    retire(work->receive ? receives_of(qp) : &qp->sends, work);
}

void checks_list_unfinished(completion_reader *each)
{
    EACH_THING (qp, qp, OBJ_QP) {
        const struct seen_work *work = TAILQ_FIRST(&qp->sends.works);

        while (work && !work->signalled)
            work = TAILQ_NEXT(work, link);
        if (work && qp->attr.state == IBV_QPS_RTS) {
            struct completed unfinished = account_of(qp, work, 0);

            each(&unfinished);
        }
    }
}

void on_poll(void)
{
    const struct ibv_poll_cq_fields *wc = FIELDS(ibv_poll_cq);
    struct seen_cq *cq = thing_named(OBJ_CQ, wc->cq);
    struct seen_qp *qp = thing_named(OBJ_QP, wc->qpn);

    if (cq)
        cq->polled = model.here;
    if (!wc->status)
        process_progressed(model.process);
    if (!qp || qp->it.destroyed.event)
        return;

    struct seen_work *send = completed_send(qp, wc), *receive = completed_receive(qp, wc);

    if (send && receive && receive->failed && !send->failed)
        send = NULL;
    if (wc->status)
        take_error(qp, send ?: receive, wc->status);
    if (send) {
        qp->proven |= !wc->status;
        while (TAILQ_FIRST(&qp->sends.works) != send)
            finish(qp, TAILQ_FIRST(&qp->sends.works), IBV_WC_SUCCESS);
        finish(qp, send, wc->status);
    } else if (receive) {
        if (!wc->status)
            check_received(qp, receive);
        finish(qp, receive, wc->status);
    }
}

void on_work_failed(void)
{
    const struct work_failed_fields *failed = FIELDS(work_failed);
    struct seen_qp *qp = qp_named(failed->qpn);
    struct seen_work *work = qp ? work_numbered(failed->receive ? receives_of(qp) : &qp->sends,
                                                failed->index, failed->wr_id)
                                : NULL;

    if (work)
        work_failed(qp, work, failed->status, model.event->text);
}

void stop_retrying(struct seen_qp *qp)
{
    model.retrying -= qp->retry.index != 0;
    qp->retry.index = 0;
}

void on_qp_failed(void)
{
    struct seen_qp *qp = qp_named(FIELDS(qp_failed)->qpn);

    if (!qp || qp->caps.type != IBV_QPT_RC)
        return;
    stop_retrying(qp);
    qp->attr.state = IBV_QPS_ERR;
    qp->broke = model.here;
}

void on_retry(void)
{
    struct seen_qp *qp = qp_named(FIELDS(retry)->qpn);

    if (!qp || !FIELDS(retry)->index)
        return;
    if (!qp->retry.index)
        qp->retry_began = model.here;
    model.retrying += !qp->retry.index;
    qp->retry = *FIELDS(retry);
}

void on_packet(void)
{
    const struct packet_fields *packet = FIELDS(packet);
    const char *what = model.event->text ?: "";
    struct seen_qp *qp;

    /* On iWARP no call says who the peer is. */
    if (model.has_iwarp && packet->to && (qp = qp_named(packet->qpn)) && !qp->address.host) {
        qp->address.host = host_numbered(packet->to);
        qp->attr.dest_qpn = packet->dest_qpn;
    }
    if (model.retrying && (qp = qp_on(host_numbered(packet->to), packet->dest_qpn)) &&
        (strcmp(what, "ACK") == 0 || strcmp(what, "READ_RESPONSE") == 0 ||
         strcmp(what, "ATOMIC_ACK") == 0) &&
        (int32_t)((packet->psn - qp->retry.psn) << 8) >= 0)
        stop_retrying(qp);
}

void on_packet_lost(void)
{
    struct seen_qp *qp = qp_named(FIELDS(packet_lost)->qpn);

    if (!qp)
        return;
    snprintf(qp->last_loss, sizeof(qp->last_loss), "%s", model.event->text ?: "");
    if (qp->caps.type != IBV_QPT_RC && qp->last_sent)
        datagram_lost(qp, qp->last_sent, qp->last_loss);
}
