/*
 * The requester: it fetches send WQEs, checks them, cuts them into packets and completes them in
 * order.
 *
 * A WQE gets its PSNs when it starts, and keeps them through retries. A READ takes one PSN for each
 * packet of its response. Data is read from memory each time that a packet is sent, as a real
 * device does, so a buffer that is reused too early shows in a retry. A WQE that fails locally
 * stops the queue, and completes only after those before it.
 */
#include "sim/fabric/accesses.h"
#include "sim/fabric/paging.h"
#include "sim/fabric/transport.h"

/* How far sending may run ahead of the ACKs: well under the 2^23 that PSNs can be compared over. */
enum { MAX_UNACKED_PACKETS = 1 << 16 };

void requester_start(struct qp *qp)
{
    struct requester *req = &qp->requester;

    req->next_psn = req->unacked_psn = req->sent_psn = req->unassigned_psn = qp->attr.sq_psn;
    req->started = true;
}

static bool opcode_allowed(const struct qp *qp, uint32_t opcode)
{
    /* Like Linux's siw, the iWARP model has no atomics and no immediate data. */
    if (qp->nic->setup->link == LINK_IWARP &&
        (opcode_op(opcode) == OP_ATOMIC || opcode_has(opcode, OPCODE_IMMEDIATE)))
        return false;
    return opcode_info(opcode)->qp_types & 1U << qp->type;
}

/* Whether the WQE counts against max_rd_atomic. */
static bool is_started_rd_atomic(const struct wqe *wqe)
{
    return wqe->packets && opcode_has(wqe->wr.opcode, OPCODE_RD_ATOMIC);
}

static void fail_wqe(struct wqe *wqe, enum ibv_wc_status status, const char *why)
{
    wqe->status = status;
    wqe->why = why;
    wqe->failed_to_send = true;
}

/*
 * Counts the packets of a valid WQE. A datagram that the device drops in silence gets none. The
 * SGEs of a READ or an atomic are not looked at until its response comes, so the peer executes it.
 */
static void check_transfer(const struct qp *qp, struct wqe *wqe)
{
    const struct wr_desc *wr = &wqe->wr;
    const char *why = opcode_has(wr->opcode, OPCODE_RD_ATOMIC) ? NULL : dma_check(qp->pd, wr, 0);

    if (wr->length > qp->nic->setup->limits.message_bytes)
        fail_wqe(wqe, IBV_WC_LOC_LEN_ERR, "a message was longer than max_msg_sz");
    else if (opcode_op(wr->opcode) == OP_ATOMIC && wr->length < ATOMIC_BYTES)
        fail_wqe(wqe, IBV_WC_LOC_LEN_ERR, "an atomic had less than 8 bytes for its result");
    else if (wr->flags & WR_MISPLACED_INLINE && quirks_of(qp)->mlx5_provider)
        fail_wqe(wqe, IBV_WC_LOC_QP_OP_ERR, "a READ or an atomic had IBV_SEND_INLINE");
    else if (why)
        fail_wqe(wqe, IBV_WC_LOC_PROT_ERR, why);
    else if (qp->type == IBV_QPT_UD && !wqe->path.from)
        fail_wqe(wqe, IBV_WC_LOC_QP_OP_ERR, "the address handle is not valid for this QP");
    else if (qp->type != IBV_QPT_UD || wr->length <= qp_mtu(qp))
        wqe->packets =
            opcode_op(wr->opcode) == OP_ATOMIC ? 1 : packet_count(wr->length, qp_mtu(qp));
    else if (!quirks_of(qp)->drops_long_datagrams)
        fail_wqe(wqe, IBV_WC_LOC_LEN_ERR, "a datagram was longer than the port's MTU");
}

/* An injected status of these kinds is produced on the wire, so the peer sees what it would. */
static bool is_remote_status(const struct qp *qp, enum ibv_wc_status status)
{
    return qp->type == IBV_QPT_RC &&
           (status == IBV_WC_REM_INV_REQ_ERR || status == IBV_WC_REM_ACCESS_ERR ||
            status == IBV_WC_REM_OP_ERR || status == IBV_WC_RETRY_EXC_ERR ||
            status == IBV_WC_RNR_RETRY_EXC_ERR);
}

/* Checks the WQE and gives it its PSNs. A bind or a local invalidation is executed here. */
static void start_wqe(struct qp *qp, struct wqe *wqe)
{
    struct requester *req = &qp->requester;
    const struct wr_desc *wr = &wqe->wr;
    enum ibv_wc_status injected;

    assert(!wqe->started);
    if (wqe_failure_fault(wqe, &injected) && !is_remote_status(qp, injected)) {
        fail_wqe(wqe, injected, "an injected error");
    } else if (!opcode_allowed(qp, wr->opcode)) {
        fail_wqe(wqe, IBV_WC_LOC_QP_OP_ERR, "there is no such operation");
    } else if (!opcode_has(wr->opcode, OPCODE_LOCAL)) {
        check_transfer(qp, wqe);
    } else if (opcode_has(wr->opcode, OPCODE_INVALIDATES)) {
        if (!mw_invalidate(qp, wr->immediate))
            fail_wqe(wqe, IBV_WC_MW_BIND_ERR, "the key cannot be invalidated");
    } else if (!mw_bind(qp, wr)) {
        fail_wqe(wqe, IBV_WC_MW_BIND_ERR, "a window could not be bound");
    }
    wqe->started = true;
    wqe->first_psn = req->unassigned_psn;
    req->unassigned_psn = psn_add(req->unassigned_psn, wqe->packets);
    req->rd_atomics += is_started_rd_atomic(wqe);
}

/*
 * Whether a WQE may not start yet. A fence waits for the earlier READs and atomics, and on a local
 * invalidation for every earlier WQE.
 */
static bool must_wait(const struct qp *qp, const struct wqe *wqe)
{
    const struct requester *req = &qp->requester;
    bool fenced = wqe->wr.flags & IBV_SEND_FENCE;

    if (qp->attr.qp_state == IBV_QPS_SQD)
        return true;
    if (fenced && opcode_has(wqe->wr.opcode, OPCODE_LOCAL) &&
        opcode_has(wqe->wr.opcode, OPCODE_INVALIDATES))
        return wqe != TAILQ_FIRST(&req->queue);
    return (fenced && req->rd_atomics) ||
           (qp->type == IBV_QPT_RC && opcode_has(wqe->wr.opcode, OPCODE_RD_ATOMIC) &&
            req->rd_atomics >= qp->attr.max_rd_atomic);
}

void fetch_timer_fire(struct timer *timer)
{
    port_schedule_qp(CONTAINER_OF(timer, struct qp, requester.fetch_timer), 0);
}

/*
 * Decides, once, when the WQE is fetched. Returns true, with a timer set, if that is still to come.
 */
static bool fetch_is_delayed(struct qp *qp, struct wqe *wqe)
{
    struct timeline *timeline = fabric_of(qp->nic)->timeline;
    const struct rule *rule = wqe_fault(wqe, FAULT_LATE_READ);

    if (!wqe->fetch_ns)
        wqe->fetch_ns = wqe->posted_ns +
                        (rule ? rule->for_ns
                              : jitter_ns(qp, JITTER_FETCH, qp->sends_before_reset + wqe->index,
                                          wqe->wr.opcode));
    if (timeline->now_ns < wqe->fetch_ns)
        timer_arm(timeline, &qp->requester.fetch_timer, wqe->fetch_ns);
    else if (rule)
        wqe_fault_fired(qp, wqe, rule);
    return timeline->now_ns < wqe->fetch_ns;
}

static struct packet *request_header(const struct qp *qp, const struct wqe *wqe, uint64_t offset,
                                     uint32_t length)
{
    const struct wr_desc *wr = &wqe->wr;
    struct packet *packet = packet_from_qp(qp, PACKET_REQUEST, qp->requester.next_psn, length);

    packet->opcode = wr->opcode;
    packet->solicited = wr->flags & IBV_SEND_SOLICITED;
    packet->immediate = wr->immediate;
    /* A SEND leaves these uninitialised, and their contents must not reach the digest. */
    if (opcode_has(wr->opcode, OPCODE_REMOTE)) {
        packet->rkey = wr->rkey;
        packet->addr = wr->remote_addr + offset;
    }
    packet->total = wr->length - offset;
    packet->compare_add = wr->compare_add;
    packet->swap = wr->swap;
    packet->forced_drop = wqe_must_fail_with(wqe, IBV_WC_RETRY_EXC_ERR);
    if (!packet->forced_drop)
        wqe_failure_fault(wqe, &packet->forced_status);
    packet->wr_id = wr->wr_id;
    packet->serial = wr->serial;
    packet->wr_index = wqe->index;
    if (qp->type == IBV_QPT_UD) {
        packet->path = wqe->path;
        packet->dest_qpn = wr->remote_qpn & QPN_MASK;
        packet->qkey = wr->qkey & CONTROLLED_QKEY ? qp->attr.qkey : wr->qkey;
    }
    return packet;
}

/*
 * Builds the burst that starts at next_psn, and moves past it. Returns NULL, and fails the WQE, if
 * its memory is no longer registered.
 */
static struct packet *next_burst(struct qp *qp, struct wqe *wqe)
{
    struct requester *req = &qp->requester;
    uint32_t index = psn_add(req->next_psn, -wqe->first_psn), left = wqe->packets - index;
    uint64_t offset = (uint64_t)index * qp_mtu(qp);
    bool rd_atomic = opcode_has(wqe->wr.opcode, OPCODE_RD_ATOMIC);
    uint32_t count = rd_atomic ? left : MIN(left, packets_per_burst(qp));
    uint32_t length =
        rd_atomic ? 0 : (uint32_t)MIN(wqe->wr.length - offset, (uint64_t)count * qp_mtu(qp));
    struct packet *packet = request_header(qp, wqe, offset, length);
    const char *why = rd_atomic ? NULL : dma_gather(qp->pd, &wqe->wr, offset, packet->data, length);

    if (why) {
        fail_wqe(wqe, IBV_WC_LOC_PROT_ERR, why);
        free(packet);
        return NULL;
    }
    report_gather(qp, wqe, offset, length);
    if (fabric_of(qp->nic)->records_steps && length && !index)
        nic_record(qp->nic, EVENT(device_step, "reads the buffer of", .qpn = qp->qpn,
                                  .posted_on = qp->nic->node->number, .index = wqe->index));
    if (wqe->wr.hash && !rd_atomic && !index && !wqe->hash_checked &&
        !dma_is_as_posted(qp->pd, &wqe->wr, packet->data, length))
        fabric_of(qp->nic)->hooks->buffer_changed(qp, wqe);
    wqe->hash_checked = true;
    if (!rd_atomic) {
        packet->count = count;
        packet->first = !index;
        packet->last = count == left;
        packet->data_fault = wqe_data_fault(wqe);
    }
    req->next_psn = psn_add(req->next_psn, count);
    if (psn_compare(req->next_psn, req->sent_psn) > 0)
        req->sent_psn = req->next_psn;
    if (count == left)
        req->next = TAILQ_NEXT(wqe, link);
    return packet;
}

/*
 * Whether sending is suspended, retries included. Nothing may follow a WR with an injected timeout:
 * the responder would see the gap and send a sequence NAK, in place of silence.
 */
static bool is_suspended(const struct qp *qp, const struct wqe *wqe)
{
    const struct requester *req = &qp->requester;
    const struct wqe *before = TAILQ_PREV(wqe, wqe_list, link);

    return req->rnr_wait || req->parked_period_ns ||
           wqe_must_fail_with(before, IBV_WC_RETRY_EXC_ERR) ||
           psn_compare(req->next_psn, req->unacked_psn) >= MAX_UNACKED_PACKETS;
}

struct packet *requester_next(struct qp *qp)
{
    struct requester *req = &qp->requester;
    struct packet *packet = NULL;

    for (struct wqe *wqe; !packet && (wqe = req->next) && !wqe->status;) {
        if (qp->attr.qp_state < IBV_QPS_RTS || is_suspended(qp, wqe) ||
            (!wqe->started &&
             (must_wait(qp, wqe) || fetch_is_delayed(qp, wqe) || paging_delays_wqe(qp, wqe))))
            return NULL;
        if (!wqe->started)
            start_wqe(qp, wqe);
        if (wqe->packets)
            packet = next_burst(qp, wqe);
        else if (!wqe->status)
            req->next = TAILQ_NEXT(wqe, link);
        /* UC and UD have no ACKs: a WQE is done once it has been sent. */
        if (qp->type != IBV_QPT_RC)
            req->unacked_psn = req->next_psn;
        requester_retire(qp);
    }
    retry_timer_update(qp, false);
    return packet;
}

static bool is_finished(const struct qp *qp, const struct wqe *wqe)
{
    return wqe->started && !wqe->status &&
           psn_compare(qp->requester.unacked_psn, psn_add(wqe->first_psn, wqe->packets)) >= 0;
}

void requester_seek(struct qp *qp, uint32_t psn)
{
    struct requester *req = &qp->requester;
    struct wqe *wqe = TAILQ_FIRST(&req->queue);

    while (wqe && wqe->started && !wqe->status &&
           psn_compare(psn, psn_add(wqe->first_psn, wqe->packets)) >= 0)
        wqe = TAILQ_NEXT(wqe, link);
    req->next = wqe;
    req->next_psn = psn;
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

void requester_retire(struct qp *qp)
{
    struct requester *req = &qp->requester;

    for (struct wqe *wqe;
         (wqe = TAILQ_FIRST(&req->queue)) && (wqe->status || is_finished(qp, wqe));) {
        enum ibv_wc_status status = wqe->status;
        const char *why = wqe->why;

        if (req->next == wqe)
            req->next = TAILQ_NEXT(wqe, link);
        TAILQ_REMOVE(&req->queue, wqe, link);
        assert(req->rd_atomics >= is_started_rd_atomic(wqe));
        req->rd_atomics -= is_started_rd_atomic(wqe);
        if (wqe->failed_to_send && quirks_of(qp)->local_errors_flush &&
            !wqe_must_fail_with(wqe, status))
            status = IBV_WC_WR_FLUSH_ERR;
        complete_send(qp, wqe, status);
        if (status) {
            req->next_psn = req->unacked_psn = req->sent_psn = req->unassigned_psn;
            qp_fail_sending(qp, why);
        }
    }
    requester_check_drained(qp);
}
