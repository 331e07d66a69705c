/* The reliable requester's half that listens: answers, NAKs, and the two retry timers. */
#include "sim/fabric/transport.h"

enum {
    ENDLESS = 7,
    USUAL_TIMEOUT = 14,
    FUTILE_RETRIES = 8, /* after this many with nothing changed, endless retries are left out */
};

static uint64_t timeout_ns(const struct qp *qp)
{
    unsigned exponent = qp->attr.timeout;

    if (!exponent && is_to_end_in(TAILQ_FIRST(&qp->requester.queue), IBV_WC_RETRY_EXC_ERR))
        exponent = USUAL_TIMEOUT;
    return exponent ? UINT64_C(4096) << exponent : NEVER;
}

/* The encoding of ibv_modify_qp(3): 0.01, 0.02, 0.03, 0.04, 0.06, 0.08 ms..., and 0 is longest. */
static uint64_t rnr_delay_ns(unsigned code)
{
    if (code == 1)
        return 10 * MICROSECOND;
    code = code ? code : 32;
    return (code % 2 ? 15 : 10) * MICROSECOND << code / 2;
}

void retry_watch(struct qp *qp, bool restart)
{
    struct fabric *fabric = fabric_of(qp->nic);
    struct requester *r = &qp->requester;

    if (qp->type != IBV_QPT_RC || qp->attr.qp_state == IBV_QPS_ERR || r->rnr_wait || r->stall_ns)
        return;
    fabric->shortest_timeout_ns = MIN(fabric->shortest_timeout_ns, timeout_ns(qp));
    if (r->unacked_psn == r->sent_psn)
        timer_cancel(fabric->timeline, &r->timer);
    else if (restart || !timer_armed(&r->timer))
        timer_arm(fabric->timeline, &r->timer,
                  time_after(fabric->timeline->now_ns, timeout_ns(qp)));
}

void retry_stop(struct qp *qp)
{
    struct fabric *fabric = fabric_of(qp->nic);

    timer_cancel(fabric->timeline, &qp->requester.timer);
    if (qp->requester.stall_ns)
        TAILQ_REMOVE(&fabric->stalled, qp, on_stalled);
    qp->requester.stall_ns = 0;
}

/*
 * Endless retries that keep meeting the same refusal are left out until something changes. That
 * costs no fidelity, and lets the scheduler see that nothing is pending.
 */
static bool stall(struct qp *qp, uint64_t period_ns)
{
    struct fabric *fabric = fabric_of(qp->nic);
    struct requester *r = &qp->requester;

    if (r->futile_since != fabric->changes)
        r->futile = 0;
    r->futile_since = fabric->changes;
    if (++r->futile <= FUTILE_RETRIES)
        return false;
    retry_stop(qp);
    r->stall_ns = period_ns;
    r->stalled_at_ns = fabric->timeline->now_ns;
    TAILQ_INSERT_TAIL(&fabric->stalled, qp, on_stalled);
    return true;
}

void fabric_changed(struct fabric *fabric)
{
    fabric->changes++;
    for (struct qp *qp; (qp = TAILQ_FIRST(&fabric->stalled));) {
        struct requester *r = &qp->requester;
        uint64_t waited_ns = round_up(fabric->timeline->now_ns - r->stalled_at_ns + 1, r->stall_ns);

        retry_stop(qp);
        timer_arm(fabric->timeline, &r->timer, r->stalled_at_ns + waited_ns);
    }
}

static void fail_oldest(struct qp *qp, enum ibv_wc_status status, const char *why)
{
    struct wqe *wqe = TAILQ_FIRST(&qp->requester.queue);

    wqe->status = status;
    wqe->why = why;
    requester_retire(qp);
}

static void go_back(struct qp *qp)
{
    requester_seek(qp, qp->requester.unacked_psn);
    port_wake(qp, 0);
}

static void retry(struct qp *qp, const char *why)
{
    struct requester *r = &qp->requester;
    bool injected = is_to_end_in(TAILQ_FIRST(&r->queue), IBV_WC_RETRY_EXC_ERR);

    if (qp->attr.retry_cnt == ENDLESS && quirks_of(qp)->retries_for_ever && !injected) {
        if (timeout_ns(qp) != NEVER && stall(qp, timeout_ns(qp)))
            return;
    } else if (r->retries++ >= qp->attr.retry_cnt) {

        fail_oldest(qp, IBV_WC_RETRY_EXC_ERR,
                    injected ? "an injected timeout"
                             : "the peer did not answer, after all retries");
        return;
    }
    nic_record(qp->nic,
               EVENT(retry, why, .qpn = qp->qpn, .psn = r->unacked_psn,
                     .left = qp->attr.retry_cnt - r->retries, .index = qp->sends_done + 1));
    timer_cancel(fabric_of(qp->nic)->timeline, &r->timer);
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
        retry(qp, "timeout");
}

/* Several answers may point at one gap; only the first counts. */
static void retry_for_gap(struct qp *qp, const char *why)
{
    if (qp->requester.replaying || qp->requester.rnr_wait)
        return;
    qp->requester.replaying = true;
    retry(qp, why);
}

static void advance(struct qp *qp, uint32_t psn)
{
    struct requester *r = &qp->requester;

    if (psn_ahead(psn, r->unacked_psn) <= 0)
        return;
    retry_stop(qp);
    r->unacked_psn = psn;
    r->retries = r->rnr_retries = 0;
    r->futile = 0;
    r->replaying = r->rnr_wait = false;
    if (psn_ahead(psn, r->next_psn) > 0)
        requester_seek(qp, psn);
    requester_retire(qp);
    retry_watch(qp, true);
    if (r->next)
        port_wake(qp, 0);
}

/*
 * Any answer acknowledges all that came before `psn`, except for reads and atomics, which need
 * their own data. Returns false if one of those is in the way, or if the QP has failed.
 */
static bool acknowledge_before(struct qp *qp, uint32_t psn)
{
    struct requester *r = &qp->requester;
    uint32_t reach = psn;

    for (const struct wqe *wqe = TAILQ_FIRST(&r->queue);
         wqe && wqe->started && psn_ahead(psn, wqe->first_psn) > 0; wqe = TAILQ_NEXT(wqe, link)) {
        if (wqe->packets && is_fetch(wqe->work.opcode)) {
            reach = wqe->first_psn;
            break;
        }
    }
    advance(qp, reach);
    if (qp->attr.qp_state == IBV_QPS_ERR)
        return false;
    if (r->unacked_psn == psn)
        return true;
    retry_for_gap(qp, "a response is missing");
    return false;
}

static void take_data(struct qp *qp, const struct packet *packet)
{
    struct wqe *wqe = TAILQ_FIRST(&qp->requester.queue);
    enum op op = opcode_op(wqe->work.opcode);
    uint64_t offset = (uint64_t)psn_add(packet->psn, -wqe->first_psn) * qp_mtu(qp);
    uint64_t wanted = op == OP_ATOMIC ? ATOMIC_BYTES : wqe->work.length;
    const struct rule *data_fault = spoiler_of(wqe);

    if (op != (packet->kind == PACKET_ATOMIC_ACK ? OP_ATOMIC : OP_READ) ||
        !packet_fits_mtu(packet, qp_mtu(qp)) || offset + packet->length > wanted ||
        packet->last != (offset + packet->length == wanted)) {
        fail_oldest(qp, IBV_WC_BAD_RESP_ERR, "a response did not fit its request or the path MTU");
        return;
    }

    const char *why = dma_scatter(qp->pd, &wqe->work, offset, packet->data, packet->length,
                                  (struct spoil){data_fault, offset, wanted});

    if (why) {
        fail_oldest(qp, IBV_WC_LOC_PROT_ERR, why);
        return;
    }
    if (data_fault && packet->last)
        fault_fired(qp, wqe, data_fault);
    advance(qp, psn_add(packet->psn, packet->count));
}

static void wait_for_receiver(struct qp *qp, const struct packet *packet)
{
    struct timeline *timeline = fabric_of(qp->nic)->timeline;
    struct requester *r = &qp->requester;
    uint64_t delay_ns = rnr_delay_ns(packet->syndrome);

    bool endless = qp->attr.rnr_retry == ENDLESS &&
                   !is_to_end_in(TAILQ_FIRST(&r->queue), IBV_WC_RNR_RETRY_EXC_ERR);

    if (r->rnr_wait)
        return;
    if (!endless && r->rnr_retries++ >= qp->attr.rnr_retry) {
        fail_oldest(qp, IBV_WC_RNR_RETRY_EXC_ERR,
                    "the peer had no receive posted, after all RNR retries");
        return;
    }
    retry_stop(qp);
    for (struct wqe *wqe = TAILQ_FIRST(&r->queue); wqe && wqe->started; wqe = TAILQ_NEXT(wqe, link))
        wqe->compared = false;
    r->rnr_wait = true;
    r->retries = 0;
    if (endless && stall(qp, delay_ns))
        return;
    nic_record(qp->nic, EVENT(retry, "receiver not ready", .qpn = qp->qpn, .psn = r->unacked_psn,
                              .left = qp->attr.rnr_retry - r->rnr_retries,
                              .index = qp->sends_done + 1, .rnr = true));
    timer_arm(timeline, &r->timer, timeline->now_ns + delay_ns);
}

static void take_nak(struct qp *qp, const struct packet *packet)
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

void requester_receive(struct qp *qp, struct packet *packet)
{
    const struct requester *r = &qp->requester;
    int32_t stale = psn_ahead(r->unacked_psn, packet->psn);

    if (packet->kind == PACKET_READ_RESPONSE && stale > 0 && (uint32_t)stale < packet->count)
        packet_skip(packet, (uint32_t)stale);
    /* Answers to packets that are already settled, or were never sent, mean nothing. */
    if (qp->attr.qp_state < IBV_QPS_RTS || psn_ahead(packet->psn, r->unacked_psn) < 0 ||
        psn_ahead(packet->psn, r->sent_psn) >= 0)
        return;
    if (!acknowledge_before(qp, psn_add(packet->psn, packet->kind == PACKET_ACK)))
        return;
    if (packet->kind == PACKET_RNR_NAK)
        wait_for_receiver(qp, packet);
    else if (packet->kind == PACKET_NAK)
        take_nak(qp, packet);
    else if (packet->kind != PACKET_ACK)
        take_data(qp, packet);
}
