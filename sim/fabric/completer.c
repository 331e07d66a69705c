/*
 * The completer: the half of an RC requester that handles responses and runs the retry timers (IBTA
 * 9.7).
 *
 * Recovery is go-back-N: after a timeout, a sequence NAK or an RNR NAK, everything from the oldest
 * unacknowledged PSN is sent again. Progress restores both retry counts.
 */
#include "sim/fabric/accesses.h"
#include "sim/fabric/transport.h"

enum {
    /* For rnr_retry, the largest count means no limit. Some devices read retry_cnt so too. */
    INFINITE_RETRIES = MAX_RETRY_COUNT,
    /* An injected timeout must end even on a QP with no timeout. This is 67 ms, a common choice. */
    INJECTED_TIMEOUT_CODE = 14,
    /* Endless retries are parked only after more than any finite count would allow. */
    MAX_FUTILE_RETRIES = MAX_RETRY_COUNT + 1,
};

static unsigned timeout_code(const struct qp *qp)
{
    if (!qp->attr.timeout &&
        wqe_must_fail_with(TAILQ_FIRST(&qp->requester.queue), IBV_WC_RETRY_EXC_ERR))
        return INJECTED_TIMEOUT_CODE;
    return qp->attr.timeout;
}

static uint64_t timeout_ns(const struct qp *qp)
{
    unsigned code = timeout_code(qp);

    return code ? qp_next_wait_ns(qp, code) : NEVER;
}

/* Decodes min_rnr_timer: 1 is 0.01 ms, then 0.02, 0.03, 0.04, 0.06, 0.08...; 0 is the longest. */
static uint64_t rnr_delay_ns(unsigned code)
{
    if (code == 1)
        return 10 * MICROSECOND;
    code = code ?: MAX_TIMER_CODE + 1;
    return (code % 2 ? 15 : 10) * MICROSECOND << code / 2;
}

void retry_timer_update(struct qp *qp, bool restart)
{
    struct fabric *fabric = fabric_of(qp->nic);
    struct requester *req = &qp->requester;

    if (qp->type != IBV_QPT_RC || qp->attr.qp_state == IBV_QPS_ERR || req->rnr_wait ||
        req->parked_period_ns)
        return;
    fabric->shortest_timeout_ns = MIN(fabric->shortest_timeout_ns, timeout_ns(qp));
    if (req->unacked_psn == req->sent_psn)
        timer_cancel(fabric->timeline, &req->timer);
    else if (restart || !timer_armed(&req->timer))
        timer_arm(fabric->timeline, &req->timer,
                  time_after(fabric->timeline->now_ns, timeout_ns(qp)));
}

void retry_timer_stop(struct qp *qp)
{
    struct fabric *fabric = fabric_of(qp->nic);

    timer_cancel(fabric->timeline, &qp->requester.timer);
    if (qp->requester.parked_period_ns)
        TAILQ_REMOVE(&fabric->parked_qps, qp, on_parked);
    qp->requester.parked_period_ns = 0;
}

/*
 * Parks endless retries that keep failing while nothing changes, and returns true if it did. They
 * would all fail alike, so no fidelity is lost. With no timer left, the scheduler can prove a hang.
 */
static bool park_retries(struct qp *qp, uint64_t period_ns)
{
    struct fabric *fabric = fabric_of(qp->nic);
    struct requester *req = &qp->requester;

    if (req->changes_seen != fabric->changes)
        req->futile_retries = 0;
    req->changes_seen = fabric->changes;
    if (++req->futile_retries <= MAX_FUTILE_RETRIES)
        return false;
    retry_timer_stop(qp);
    assert(period_ns);
    req->parked_period_ns = period_ns;
    req->parked_at_ns = fabric->timeline->now_ns;
    TAILQ_INSERT_TAIL(&fabric->parked_qps, qp, on_parked);
    return true;
}

/* Each parked QP retries when its next retry would have come, had it never been parked. */
void fabric_changed(struct fabric *fabric)
{
    fabric->changes++;
    for (struct qp *qp; (qp = TAILQ_FIRST(&fabric->parked_qps));) {
        struct requester *req = &qp->requester;
        uint64_t waited_ns =
            round_up(fabric->timeline->now_ns - req->parked_at_ns + 1, req->parked_period_ns);

        retry_timer_stop(qp);
        timer_arm(fabric->timeline, &req->timer, req->parked_at_ns + waited_ns);
    }
}

static void fail_oldest(struct qp *qp, enum ibv_wc_status status, const char *why)
{
    struct wqe *wqe = TAILQ_FIRST(&qp->requester.queue);

    assert(wqe); /* a PSN is outstanding */
    wqe->status = status;
    wqe->why = why;
    requester_retire(qp);
}

static void go_back(struct qp *qp)
{
    requester_seek(qp, qp->requester.unacked_psn);
    port_schedule_qp(qp, 0);
}

static void retry(struct qp *qp, bool timed_out, const char *why)
{
    struct requester *req = &qp->requester;
    bool injected = wqe_must_fail_with(TAILQ_FIRST(&req->queue), IBV_WC_RETRY_EXC_ERR);

    if (qp->attr.retry_cnt == INFINITE_RETRIES && quirks_of(qp)->retries_for_ever && !injected) {
        if (timeout_ns(qp) != NEVER && park_retries(qp, timeout_ns(qp)))
            return;
    } else if (timed_out ? !qp_count_timeout(qp, timeout_code(qp))
                         : req->retries++ >= qp->attr.retry_cnt) {
        fail_oldest(qp, IBV_WC_RETRY_EXC_ERR,
                    injected ? "an injected timeout"
                             : "the peer did not answer, after all retries");
        return;
    }
    nic_record(qp->nic, EVENT(retry, why, .qpn = qp->qpn, .psn = req->unacked_psn,
                              .left = qp->attr.retry_cnt - MIN(req->retries, qp->attr.retry_cnt),
                              .index = qp->sends_done + 1));
    timer_cancel(fabric_of(qp->nic)->timeline, &req->timer);
    go_back(qp);
}

void retry_timer_fire(struct timer *timer)
{
    struct qp *qp = CONTAINER_OF(timer, struct qp, requester.timer);
    bool waited = qp->requester.rnr_wait;

    qp->requester.rnr_wait = false;
    if (waited)
        go_back(qp);
    else
        retry(qp, true, "timeout");
}

/* Several responses may reveal the same gap. Only the first costs a retry. */
static void retry_for_gap(struct qp *qp, const char *why)
{
    if (qp->requester.gap_retried || qp->requester.rnr_wait)
        return;
    qp->requester.gap_retried = true;
    retry(qp, false, why);
}

/* Everything before `psn` has been acknowledged. */
static void advance(struct qp *qp, uint32_t psn)
{
    struct requester *req = &qp->requester;

    if (psn_compare(psn, req->unacked_psn) <= 0)
        return;
    retry_timer_stop(qp);
    req->unacked_psn = psn;
    req->retries = req->rnr_retries = req->timeouts = 0;
    req->futile_retries = 0;
    req->gap_retried = req->rnr_wait = false;
    if (psn_compare(psn, req->next_psn) > 0)
        requester_seek(qp, psn);
    requester_retire(qp);
    retry_timer_update(qp, true);
    if (req->next)
        port_schedule_qp(qp, 0);
}

/*
 * A response acknowledges all requests before `psn`, except READs and atomics, which need their own
 * data. If one of those is outstanding, its response was lost (an implied NAK) and it is retried.
 * Returns false then, or if the QP has failed.
 */
static bool acknowledge_before(struct qp *qp, uint32_t psn)
{
    struct requester *req = &qp->requester;
    uint32_t acked_psn = psn;

    for (const struct wqe *wqe = TAILQ_FIRST(&req->queue);
         wqe && wqe->started && psn_compare(psn, wqe->first_psn) > 0; wqe = TAILQ_NEXT(wqe, link)) {
        if (wqe->packets && opcode_has(wqe->wr.opcode, OPCODE_RD_ATOMIC)) {
            acked_psn = wqe->first_psn;
            break;
        }
    }
    advance(qp, acked_psn);
    if (qp->attr.qp_state == IBV_QPS_ERR)
        return false;
    if (req->unacked_psn == psn)
        return true;
    retry_for_gap(qp, "a response is missing");
    return false;
}

/* Places a READ response, or an atomic's original value, in the oldest WQE's SGEs. */
static void handle_data(struct qp *qp, const struct packet *packet)
{
    struct wqe *wqe = TAILQ_FIRST(&qp->requester.queue);
    enum op op = opcode_op(wqe->wr.opcode);
    uint64_t offset = (uint64_t)psn_add(packet->psn, -wqe->first_psn) * qp_mtu(qp);
    uint64_t wanted = op == OP_ATOMIC ? ATOMIC_BYTES : wqe->wr.length;
    const struct rule *data_fault = wqe_data_fault(wqe);

    if (op != (packet->kind == PACKET_ATOMIC_ACK ? OP_ATOMIC : OP_READ) ||
        !packet_fits_mtu(packet, qp_mtu(qp)) || offset + packet->length > wanted ||
        packet->last != (offset + packet->length == wanted)) {
        fail_oldest(qp, IBV_WC_BAD_RESP_ERR, "a response did not fit its request or the path MTU");
        return;
    }
    report_response(qp, wqe, packet, offset);

    const char *why = wqe->wr.flags & WR_MISPLACED_INLINE
                          ? "IBV_SEND_INLINE overwrote the SGEs"
                          : dma_scatter(qp->pd, &wqe->wr, offset, packet->data, packet->length,
                                        (struct data_fault){data_fault, offset, wanted});

    if (why) {
        fail_oldest(qp, IBV_WC_LOC_PROT_ERR, why);
        return;
    }
    if (data_fault && packet->last)
        wqe_fault_fired(qp, wqe, data_fault);
    advance(qp, psn_add(packet->psn, packet->count));
}

static void handle_rnr_nak(struct qp *qp, const struct packet *packet)
{
    struct timeline *timeline = fabric_of(qp->nic)->timeline;
    struct requester *req = &qp->requester;
    uint64_t delay_ns = rnr_delay_ns(packet->syndrome);
    bool endless = qp->attr.rnr_retry == INFINITE_RETRIES &&
                   !wqe_must_fail_with(TAILQ_FIRST(&req->queue), IBV_WC_RNR_RETRY_EXC_ERR);

    if (req->rnr_wait)
        return;
    if (!endless && req->rnr_retries++ >= qp->attr.rnr_retry) {
        fail_oldest(qp, IBV_WC_RNR_RETRY_EXC_ERR,
                    "the peer had no receive posted, after all RNR retries");
        return;
    }
    retry_timer_stop(qp);
    /* The program may change the buffers during the wait, so the resend compares them again. */
    for (struct wqe *wqe = TAILQ_FIRST(&req->queue); wqe && wqe->started;
         wqe = TAILQ_NEXT(wqe, link))
        wqe->hash_checked = false;
    req->rnr_wait = true;
    req->retries = req->timeouts = 0;
    if (endless && park_retries(qp, delay_ns))
        return;
    nic_record(qp->nic, EVENT(retry, "receiver not ready", .qpn = qp->qpn, .psn = req->unacked_psn,
                              .left = qp->attr.rnr_retry - req->rnr_retries,
                              .index = qp->sends_done + 1, .rnr = true));
    timer_arm(timeline, &req->timer, timeline->now_ns + delay_ns);
}

static void handle_nak(struct qp *qp, const struct packet *packet)
{
    static const struct {
        enum ibv_wc_status status;
        const char *why;
    } fatal[] = {
        [NAK_INVALID_REQUEST] = {IBV_WC_REM_INV_REQ_ERR, "the peer found a request invalid"},
        [NAK_REMOTE_ACCESS] = {IBV_WC_REM_ACCESS_ERR, "the peer refused access to its memory"},
        [NAK_REMOTE_OPERATION] = {IBV_WC_REM_OP_ERR, "the peer could not carry a request out"},
    };

    if (packet->syndrome == NAK_SEQUENCE)
        retry_for_gap(qp, "sequence error");
    else
        fail_oldest(qp, fatal[packet->syndrome].status, fatal[packet->syndrome].why);
}

void completer_receive(struct qp *qp, struct packet *packet)
{
    const struct requester *req = &qp->requester;
    int32_t stale = psn_compare(req->unacked_psn, packet->psn);

    if (packet->kind == PACKET_READ_RESPONSE && stale > 0 && (uint32_t)stale < packet->count)
        packet_skip(packet, (uint32_t)stale);
    /* A response to a PSN that is already acknowledged, or was never sent, is dropped. */
    if (qp->attr.qp_state < IBV_QPS_RTS || psn_compare(packet->psn, req->unacked_psn) < 0 ||
        psn_compare(packet->psn, req->sent_psn) >= 0)
        return;
    /* An ACK covers its own PSN. Any other response covers only those before it. */
    if (!acknowledge_before(qp, psn_add(packet->psn, packet->kind == PACKET_ACK)))
        return;
    if (packet->kind == PACKET_RNR_NAK)
        handle_rnr_nak(qp, packet);
    else if (packet->kind == PACKET_NAK)
        handle_nak(qp, packet);
    else if (packet->kind != PACKET_ACK)
        handle_data(qp, packet);
}
