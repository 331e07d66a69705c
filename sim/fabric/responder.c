/* The responder of a connected QP: each step checks or does one thing, and names the outcome. */
#include "sim/fabric/transport.h"

enum outcome {
    GO_ON,
    SETTLED, /* nothing more to do or to answer */
    NO_RECEIVE,
    INVALID_REQUEST,
    ACCESS_VIOLATION,
    OPERATION_FAILED,
    RECEIVE_TOO_SHORT,
    RECEIVE_UNUSABLE,
};

struct arrival {
    struct qp *qp;
    struct responder *r;
    struct packet *packet;
    enum op op;
    struct span span;
    const char *why;
};

static enum outcome because(struct arrival *a, enum outcome outcome, const char *why)
{
    a->why = why;
    return outcome;
}

static enum outcome answer_duplicate(struct arrival *a)
{
    if (a->op == OP_READ)
        answer_read(a->qp, a->packet, true);
    else if (a->op == OP_ATOMIC)
        answer_atomic_again(a->qp, a->packet->psn);
    else
        answer_with(a->qp, PACKET_ACK, psn_add(a->r->expected_psn, -1U), 0);
    return SETTLED;
}

static enum outcome check_psn(struct arrival *a)
{
    int32_t ahead = psn_ahead(a->packet->psn, a->r->expected_psn);

    /* An unreliable connection gives up on a broken message, and starts afresh with the next. */
    if (a->qp->type == IBV_QPT_UC) {
        a->r->in_message &= !ahead && !a->packet->first;
        return a->r->in_message || a->packet->first ? GO_ON : SETTLED;
    }
    if (ahead > 0) {
        packet_lose(a->packet, "its PSN is ahead of the one expected");
        if (!a->r->nak_sent)
            answer_with(a->qp, PACKET_NAK, a->r->expected_psn, NAK_SEQUENCE);
        a->r->nak_sent = true;
        return SETTLED;
    }
    if (ahead + (int32_t)a->packet->count <= 0)
        return answer_duplicate(a);
    if (ahead)
        packet_skip(a->packet, (uint32_t)-ahead);
    a->r->nak_sent = false;
    return GO_ON;
}

static enum outcome check_format(struct arrival *a)
{
    if (a->packet->first == a->r->in_message || (a->r->in_message && a->r->message_op != a->op))
        return because(a, INVALID_REQUEST, "a packet did not follow on from the one before");
    if (!packet_fits_mtu(a->packet, qp_mtu(a->qp)))
        return because(a, INVALID_REQUEST, "a packet did not fit this end's path MTU");
    if (a->packet->first) {
        a->r->message_op = a->op;
        a->r->done = 0;
        a->r->addr = a->packet->addr;
        a->r->length = a->op == OP_ATOMIC ? ATOMIC_BYTES : a->packet->total;
        a->r->rkey = a->packet->rkey;
    }
    return GO_ON;
}

static enum outcome check_injected(struct arrival *a)
{
    static const enum outcome outcomes[] = {[IBV_WC_REM_INV_REQ_ERR] = INVALID_REQUEST,
                                            [IBV_WC_REM_ACCESS_ERR] = ACCESS_VIOLATION,
                                            [IBV_WC_REM_OP_ERR] = OPERATION_FAILED,
                                            [IBV_WC_RNR_RETRY_EXC_ERR] = NO_RECEIVE};

    return because(a, outcomes[a->packet->refusal], "an injected error");
}

static enum outcome check_resources(struct arrival *a)
{
    unsigned depth = a->qp->attr.max_dest_rd_atomic;

    if (is_fetch(a->packet->opcode)) {
        bool full = quirks_of(a->qp)->lax_read_depth ? !depth : a->r->fetches >= depth;

        return full ? because(a, INVALID_REQUEST, "reads and atomics exceeded max_dest_rd_atomic")
                    : GO_ON;
    }
    if (a->op == OP_WRITE && !(has_immediate(a->packet->opcode) && a->packet->last))
        return GO_ON;
    if (!a->r->receive)
        a->r->receive = qp_take_receive(a->qp);
    if (struck_by(a->r->receive, FAULT_ERROR_COMPLETION))
        return because(a, RECEIVE_UNUSABLE, "an injected error");
    return a->r->receive ? GO_ON : because(a, NO_RECEIVE, "no receive was posted");
}

static enum outcome check_access(struct arrival *a)
{
    static const unsigned rights[] = {[OP_WRITE] = IBV_ACCESS_REMOTE_WRITE,
                                      [OP_READ] = IBV_ACCESS_REMOTE_READ,
                                      [OP_ATOMIC] = IBV_ACCESS_REMOTE_ATOMIC};
    const struct responder *r = a->r;

    if (a->op == OP_SEND)
        return GO_ON;
    if (!(a->qp->attr.qp_access_flags & rights[a->op]))
        return because(a, INVALID_REQUEST, "qp_access_flags do not allow the peer's request");
    if ((a->op == OP_ATOMIC || a->packet->opcode == IBV_WR_ATOMIC_WRITE) && r->addr % ATOMIC_BYTES)
        return because(a, INVALID_REQUEST, "an atomic's address was not a multiple of 8");
    if (r->done + a->packet->length > r->length)
        return because(a, INVALID_REQUEST, "a write was longer than it had announced");
    if (!r->length)
        return GO_ON;
    a->why = remote_span(a->qp, r->rkey, r->addr, r->length, rights[a->op], &a->span);
    return a->why ? ACCESS_VIOLATION : GO_ON;
}

static struct spoil spoil_of(const struct arrival *a, const struct rule *rule)
{
    return (struct spoil){rule, a->r->done, a->r->done + a->packet->total};
}

static enum outcome execute_send(struct arrival *a)
{
    const struct packet *packet = a->packet;
    const struct wqe *receive = a->r->receive;
    const struct pd *pd = a->qp->srq ? a->qp->srq->pd : a->qp->pd;

    if (a->r->done + packet->length > receive->work.length)
        return because(a, RECEIVE_TOO_SHORT, "a message was longer than its receive");
    a->why = dma_scatter(pd, &receive->work, a->r->done, packet->data, packet->length,
                         spoil_of(a, packet->data_fault ?: spoiler_of(receive)));
    if (a->why)
        return RECEIVE_UNUSABLE;
    if (packet->last && packet->opcode == IBV_WR_SEND_WITH_INV &&
        !window_invalidate(a->qp, packet->immediate))
        return because(a, ACCESS_VIOLATION, "the peer's key cannot be invalidated");
    if (packet->last && spoiler_of(receive))
        fault_fired(a->qp, receive, spoiler_of(receive));
    return GO_ON;
}

static void execute_atomic(struct arrival *a)
{
    const struct packet *packet = a->packet;
    uint64_t original, value;

    node_catch_up(a->qp->nic->node);
    span_read(a->span, &original, sizeof(original));
    if (packet->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
        value = original + packet->compare_add;
    else
        value = original == packet->compare_add ? packet->swap : original;
    span_write(a->span, &value, sizeof(value));
    answer_atomic(a->qp, packet->psn, original);
}

static enum outcome execute(struct arrival *a)
{
    const struct packet *packet = a->packet;
    uint32_t count = a->op == OP_READ ? packets_for(packet->total, qp_mtu(a->qp)) : 1;

    if (a->op == OP_SEND)
        return execute_send(a);
    if (a->op == OP_WRITE) {
        a->span.offset += a->r->done;
        if (packet->length && packet->data_fault)
            dma_place(a->span, packet->data, packet->length, spoil_of(a, packet->data_fault));
        else if (packet->length)
            lag_place(a->qp, a->span, packet->data, packet->length);
        return GO_ON;
    }
    a->r->expected_psn = psn_add(packet->psn, count);
    if (a->op == OP_READ)
        answer_read(a->qp, packet, false);
    else
        execute_atomic(a);
    return SETTLED;
}

static enum outcome acknowledge(struct arrival *a)
{
    const struct packet *packet = a->packet;
    struct responder *r = a->r;
    struct wqe *receive = r->receive;

    r->done += packet->length;
    r->in_message = !packet->last;
    r->expected_psn = psn_add(packet->psn, packet->count);
    if (packet->last && packet->data_fault)
        spoiler_fired(packet);
    if (packet->last && (a->op == OP_SEND || has_immediate(packet->opcode))) {
        r->receive = NULL;
        if (!complete_receive(a->qp, receive, receive_wc(a->qp, packet, r->done),
                              packet->solicited))
            return SETTLED;
    }
    if (a->qp->type == IBV_QPT_RC && a->qp->attr.qp_state != IBV_QPS_ERR)
        answer_with(a->qp, PACKET_ACK, psn_add(r->expected_psn, -1U), 0);
    return SETTLED;
}

static void fail_receive(struct arrival *a, bool too_short)
{
    struct qp *qp = a->qp;
    struct wqe *receive = a->r->receive;
    struct ibv_wc wc = {.status = too_short ? IBV_WC_LOC_LEN_ERR : IBV_WC_LOC_PROT_ERR};
    bool vague = quirks_of(qp)->vague_receive_errors;

    enum ibv_wc_status injected;

    if (failure_of(receive, &injected))
        wc.status = injected;
    else if (vague)
        wc.status = IBV_WC_LOC_QP_OP_ERR;
    a->r->receive = NULL;
    receive->why = a->why;
    if (!complete_receive(qp, receive, wc, false))
        return;
    if (qp->type == IBV_QPT_RC)
        answer_fatally(qp, a->packet->psn,
                       too_short && !vague ? NAK_INVALID_REQUEST : NAK_REMOTE_OPERATION, a->why);
    else
        qp_fail(qp, a->why);
}

static void refuse(struct arrival *a, enum outcome outcome)
{
    struct qp *qp = a->qp;
    bool access = outcome == ACCESS_VIOLATION;

    if (outcome == RECEIVE_TOO_SHORT || outcome == RECEIVE_UNUSABLE) {
        fail_receive(a, outcome == RECEIVE_TOO_SHORT);
    } else if (qp->type == IBV_QPT_UC) {
        packet_lose(a->packet, a->why);
        a->r->in_message = false;
    } else if (outcome == NO_RECEIVE && qp->nic->setup->link != LINK_IWARP) {
        a->r->nak_sent = true;
        answer_with(qp, PACKET_RNR_NAK, a->packet->psn, qp->attr.min_rnr_timer);
    } else if (outcome == OPERATION_FAILED) {
        answer_fatally(qp, a->packet->psn, NAK_REMOTE_OPERATION, a->why);
    } else {
        if (!quirks_of(qp)->few_async_events)
            qp_async(qp, access ? IBV_EVENT_QP_ACCESS_ERR : IBV_EVENT_QP_REQ_ERR);
        answer_fatally(qp, a->packet->psn, access ? NAK_REMOTE_ACCESS : NAK_INVALID_REQUEST,
                       a->why);
    }
}

void responder_receive(struct qp *qp, struct packet *packet)
{
    static enum outcome (*const steps[])(struct arrival *) = {
        check_psn,    check_format, check_injected, check_resources,
        check_access, execute,      acknowledge,
    };
    struct arrival a = {qp, &qp->responder, packet, .op = opcode_op(packet->opcode)};
    enum outcome outcome = GO_ON;

    if (a.r->halted)
        return;
    if (qp->attr.qp_state == IBV_QPS_RTR && !a.r->heard && !quirks_of(qp)->few_async_events)
        qp_async(qp, IBV_EVENT_COMM_EST);
    a.r->heard = true;
    for (size_t i = 0; i < COUNT(steps) && outcome == GO_ON; i++)
        outcome = steps[i](&a);
    if (outcome != SETTLED)
        refuse(&a, outcome);
}
