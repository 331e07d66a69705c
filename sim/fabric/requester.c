/* The send queue: starting requests, cutting them into packets, and completing them in order. */
#include "sim/fabric/transport.h"

/* How far sending may run ahead of the acknowledgements. */
enum { WINDOW_PACKETS = 1 << 16 };

#define CONTROLLED_QKEY 0x80000000U

void requester_start(struct qp *qp)
{
    struct requester *r = &qp->requester;

    r->next_psn = r->unacked_psn = r->sent_psn = r->fresh_psn = qp->attr.sq_psn;
}

static bool opcode_allowed(const struct qp *qp, uint32_t opcode)
{
    enum op op = opcode_op(opcode);

    if (op == OP_OTHER && opcode != IBV_WR_LOCAL_INV && opcode != IBV_WR_BIND_MW)
        return false;
    if (qp->nic->setup->link == LINK_IWARP)
        return op != OP_ATOMIC && !has_immediate(opcode);
    if (qp->type == IBV_QPT_UD)
        return opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM;
    return qp->type == IBV_QPT_RC || (!is_fetch(opcode) && opcode != IBV_WR_ATOMIC_WRITE);
}

static void refuse(struct wqe *wqe, enum ibv_wc_status status, const char *why)
{
    wqe->status = status;
    wqe->why = why;
}

static void check_transfer(const struct qp *qp, struct wqe *wqe)
{
    const struct wr_desc *work = &wqe->work;
    const char *why = dma_check(qp->pd, work, is_fetch(work->opcode) ? IBV_ACCESS_LOCAL_WRITE : 0);

    if (work->length > qp->nic->setup->limits.message_bytes)
        refuse(wqe, IBV_WC_LOC_LEN_ERR, "a message was longer than max_msg_sz");
    else if (opcode_op(work->opcode) == OP_ATOMIC && work->length < ATOMIC_BYTES)
        refuse(wqe, IBV_WC_LOC_LEN_ERR, "an atomic had less than 8 bytes for its result");
    else if (why)
        refuse(wqe, IBV_WC_LOC_PROT_ERR, why);
    else if (qp->type == IBV_QPT_UD && !wqe->path.from)
        refuse(wqe, IBV_WC_LOC_QP_OP_ERR, "the address handle is not valid for this QP");
    else if (qp->type != IBV_QPT_UD || work->length <= qp_mtu(qp))
        wqe->packets =
            opcode_op(work->opcode) == OP_ATOMIC ? 1 : packets_for(work->length, qp_mtu(qp));
    else if (!quirks_of(qp)->drops_misfit_datagrams)
        refuse(wqe, IBV_WC_LOC_LEN_ERR, "a datagram was longer than the port's MTU");
}

/* These are brought about on the wire, so that the peer sees what it would. */
static bool comes_from_peer(const struct qp *qp, enum ibv_wc_status status)
{
    return qp->type == IBV_QPT_RC && status >= IBV_WC_REM_INV_REQ_ERR &&
           status <= IBV_WC_RNR_RETRY_EXC_ERR;
}

static void start(struct qp *qp, struct wqe *wqe)
{
    struct requester *r = &qp->requester;
    const struct wr_desc *work = &wqe->work;

    enum ibv_wc_status injected;

    if (failure_of(wqe, &injected) && !comes_from_peer(qp, injected)) {
        refuse(wqe, injected, "an injected error");
    } else if (!opcode_allowed(qp, work->opcode)) {
        refuse(wqe, IBV_WC_LOC_QP_OP_ERR, "there is no such operation");
    } else if (work->opcode == IBV_WR_BIND_MW) {
        if (!window_bind(qp, work))
            refuse(wqe, IBV_WC_MW_BIND_ERR, "a window could not be bound");
    } else if (work->opcode == IBV_WR_LOCAL_INV) {
        if (!window_invalidate(qp, work->immediate))
            refuse(wqe, IBV_WC_MW_BIND_ERR, "the key cannot be invalidated");
    } else {
        check_transfer(qp, wqe);
    }
    wqe->started = true;
    wqe->first_psn = r->fresh_psn;
    r->fresh_psn = psn_add(r->fresh_psn, wqe->packets);
    r->fetches += wqe->packets && is_fetch(work->opcode);
}

static bool must_wait(const struct qp *qp, const struct wqe *wqe)
{
    const struct requester *r = &qp->requester;
    bool fenced = wqe->work.flags & IBV_SEND_FENCE;

    if (qp->attr.qp_state == IBV_QPS_SQD)
        return true;
    if (fenced && wqe->work.opcode == IBV_WR_LOCAL_INV)
        return wqe != TAILQ_FIRST(&r->queue);
    return (fenced && r->fetches) || (qp->type == IBV_QPT_RC && is_fetch(wqe->work.opcode) &&
                                      r->fetches >= qp->attr.max_rd_atomic);
}

void late_read_fire(struct timer *timer)
{
    port_wake(CONTAINER_OF(timer, struct qp, requester.late_read), 0);
}

static bool is_read_later(struct qp *qp, struct wqe *wqe)
{
    struct timeline *timeline = fabric_of(qp->nic)->timeline;
    const struct rule *rule = struck_by(wqe, FAULT_LATE_READ);

    if (!wqe->fetch_ns)
        wqe->fetch_ns =
            wqe->posted_ns +
            (rule ? rule->for_ns
                  : leeway(qp, LEEWAY_FETCH, qp->earlier_sends + wqe->index, wqe->work.opcode));
    if (timeline->now_ns < wqe->fetch_ns)
        timer_arm(timeline, &qp->requester.late_read, wqe->fetch_ns);
    else if (rule)
        fault_fired(qp, wqe, rule);
    return timeline->now_ns < wqe->fetch_ns;
}

static struct packet *request_header(const struct qp *qp, const struct wqe *wqe, uint64_t offset,
                                     uint32_t length)
{
    const struct wr_desc *work = &wqe->work;
    struct packet *packet = packet_from(qp, PACKET_REQUEST, qp->requester.next_psn, length);

    packet->opcode = work->opcode;
    packet->solicited = work->flags & IBV_SEND_SOLICITED;
    packet->immediate = work->immediate;
    /* A send leaves these unset, and what they hold must not reach the digest. */
    if (opcode_op(work->opcode) != OP_SEND) {
        packet->rkey = work->rkey;
        packet->addr = work->remote_addr + offset;
    }
    packet->total = work->length - offset;
    packet->compare_add = work->compare_add;
    packet->swap = work->swap;
    packet->doomed = is_to_end_in(wqe, IBV_WC_RETRY_EXC_ERR);
    if (!packet->doomed)
        failure_of(wqe, &packet->refusal);
    packet->wr_id = work->wr_id;
    packet->serial = work->serial;
    if (qp->type == IBV_QPT_UD) {
        packet->path = wqe->path;
        packet->dest_qpn = work->remote_qpn & MULTICAST_QPN;
        packet->qkey = work->qkey & CONTROLLED_QKEY ? qp->attr.qkey : work->qkey;
    }
    return packet;
}

/* Builds the train that starts at next_psn, and moves on. NULL if its memory has gone. */
static struct packet *next_train(struct qp *qp, struct wqe *wqe)
{
    struct requester *r = &qp->requester;
    uint32_t index = psn_add(r->next_psn, -wqe->first_psn), left = wqe->packets - index;
    uint64_t offset = (uint64_t)index * qp_mtu(qp);
    bool fetch = is_fetch(wqe->work.opcode);
    uint32_t count = fetch ? left : MIN(left, train_packets(qp));
    uint32_t length =
        fetch ? 0 : (uint32_t)MIN(wqe->work.length - offset, (uint64_t)count * qp_mtu(qp));
    struct packet *packet = request_header(qp, wqe, offset, length);
    const char *why = fetch ? NULL : dma_gather(qp->pd, &wqe->work, offset, packet->data, length);

    if (why) {
        refuse(wqe, IBV_WC_LOC_PROT_ERR, why);
        free(packet);
        return NULL;
    }
    if (wqe->work.hash && !fetch && !index && !wqe->compared &&
        !dma_is_as_posted(qp->pd, &wqe->work, packet->data, length))
        fabric_of(qp->nic)->hooks->changed(qp, wqe);
    wqe->compared = true;
    if (!fetch) {
        packet->count = count;
        packet->first = !index;
        packet->last = count == left;
        packet->data_fault = spoiler_of(wqe);
    }
    r->next_psn = psn_add(r->next_psn, count);
    if (psn_ahead(r->next_psn, r->sent_psn) > 0)
        r->sent_psn = r->next_psn;
    if (count == left)
        r->next = TAILQ_NEXT(wqe, link);
    return packet;
}

/* Nothing follows a request that an injected timeout struck: the peer would only ask for it. */
static bool held_back(const struct qp *qp, const struct wqe *wqe)
{
    const struct requester *r = &qp->requester;
    const struct wqe *before = TAILQ_PREV(wqe, wqe_list, link);

    return r->rnr_wait || r->stall_ns || is_to_end_in(before, IBV_WC_RETRY_EXC_ERR) ||
           psn_ahead(r->next_psn, r->unacked_psn) >= WINDOW_PACKETS;
}

struct packet *requester_next(struct qp *qp)
{
    struct requester *r = &qp->requester;
    struct packet *packet = NULL;

    for (struct wqe *wqe; !packet && (wqe = r->next) && !wqe->status;) {
        if (qp->attr.qp_state < IBV_QPS_RTS || held_back(qp, wqe) ||
            (!wqe->started && (must_wait(qp, wqe) || is_read_later(qp, wqe))))
            return NULL;
        if (!wqe->started)
            start(qp, wqe);
        if (wqe->packets)
            packet = next_train(qp, wqe);
        else if (!wqe->status)
            r->next = TAILQ_NEXT(wqe, link);
        if (qp->type != IBV_QPT_RC)
            r->unacked_psn = r->next_psn;
        requester_retire(qp);
    }
    retry_watch(qp, false);
    return packet;
}

static bool is_finished(const struct qp *qp, const struct wqe *wqe)
{
    return wqe->started && !wqe->status &&
           psn_ahead(qp->requester.unacked_psn, psn_add(wqe->first_psn, wqe->packets)) >= 0;
}

void requester_seek(struct qp *qp, uint32_t psn)
{
    struct requester *r = &qp->requester;
    struct wqe *wqe = TAILQ_FIRST(&r->queue);

    while (wqe && wqe->started && !wqe->status &&
           psn_ahead(psn, psn_add(wqe->first_psn, wqe->packets)) >= 0)
        wqe = TAILQ_NEXT(wqe, link);
    r->next = wqe;
    r->next_psn = psn;
}

void requester_check_drained(struct qp *qp)
{
    const struct wqe *first = TAILQ_FIRST(&qp->requester.queue);

    if (!qp->attr.sq_draining || (first && first->started))
        return;
    qp->attr.sq_draining = false;
    if (qp->attr.en_sqd_async_notify)
        qp_async(qp, IBV_EVENT_SQ_DRAINED);
}

static bool is_local_error(enum ibv_wc_status status)
{
    return status == IBV_WC_LOC_LEN_ERR || status == IBV_WC_LOC_QP_OP_ERR ||
           status == IBV_WC_LOC_PROT_ERR || status == IBV_WC_MW_BIND_ERR;
}

void requester_retire(struct qp *qp)
{
    struct requester *r = &qp->requester;

    for (struct wqe *wqe;
         (wqe = TAILQ_FIRST(&r->queue)) && (wqe->status || is_finished(qp, wqe));) {
        enum ibv_wc_status status = wqe->status;
        const char *why = wqe->why;

        if (r->next == wqe)
            r->next = TAILQ_NEXT(wqe, link);
        TAILQ_REMOVE(&r->queue, wqe, link);
        r->fetches -= wqe->packets && is_fetch(wqe->work.opcode);
        if (is_local_error(status) && quirks_of(qp)->local_errors_flush &&
            !is_to_end_in(wqe, status))
            status = IBV_WC_WR_FLUSH_ERR;
        complete_send(qp, wqe, status);
        if (status) {
            r->next_psn = r->unacked_psn = r->sent_psn = r->fresh_psn;
            qp_fail_sending(qp, why);
        }
    }
    requester_check_drained(qp);
}
