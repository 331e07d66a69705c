/*
 * The responder of an RC or UC QP. A request passes through the steps in responder_receive(). Each
 * step checks or does one thing and returns a state, and handle_error() turns an error state into
 * the NAK, CQE and asynchronous event that it calls for.
 *
 * On RC, each request is executed once and in PSN order. The exception is a duplicate READ, which
 * reads memory again.
 */
#include "sim/fabric/accesses.h"
#include "sim/fabric/paging.h"
#include "sim/fabric/transport.h"

enum resp_state {
    RESP_CONTINUE, /* go to the next step */
    RESP_DONE,     /* nothing more to do or to send */
    RESP_ERR_RNR,  /* no receive is posted */
    RESP_ERR_INVALID_REQUEST,
    RESP_ERR_ACCESS,
    RESP_ERR_OPERATION,
    RESP_ERR_LENGTH,        /* the message is longer than its receive */
    RESP_ERR_MALFORMED_WQE, /* the receive's SGEs are not valid */
};

/* One request burst, on its way through the steps. */
struct request_rx {
    struct qp *qp;
    struct responder *resp;
    struct packet *packet;
    enum op op;
    struct mr_range range; /* the target of a WRITE, READ or atomic, from check_access() */
    const char *why;       /* the cause of an error state */
};

static enum resp_state error_state(struct request_rx *rx, enum resp_state state, const char *why)
{
    rx->why = why;
    return state;
}

/* The response to this request was lost or is late, so it is sent again. */
static enum resp_state duplicate_request(struct request_rx *rx)
{
    if (rx->op == OP_READ)
        respond_read(rx->qp, rx->packet, true);
    else if (rx->op == OP_ATOMIC)
        respond_duplicate_atomic(rx->qp, rx->packet->psn);
    else
        respond_ack_or_nak(rx->qp, PACKET_ACK, psn_add(rx->resp->expected_psn, -1U), 0);
    return RESP_DONE;
}

static enum resp_state check_psn(struct request_rx *rx)
{
    int32_t ahead = psn_compare(rx->packet->psn, rx->resp->expected_psn);

    /* UC drops the rest of a message that has a gap, and starts again with the next message. */
    if (rx->qp->type == IBV_QPT_UC) {
        rx->resp->in_message &= !ahead && !rx->packet->first;
        return rx->resp->in_message || rx->packet->first ? RESP_CONTINUE : RESP_DONE;
    }
    if (ahead > 0) {
        packet_record_loss(rx->packet, "its PSN is ahead of the one expected");
        if (!rx->resp->nak_sent)
            respond_ack_or_nak(rx->qp, PACKET_NAK, rx->resp->expected_psn, NAK_SEQUENCE);
        rx->resp->nak_sent = true;
        return RESP_DONE;
    }
    if (ahead + (int32_t)rx->packet->count <= 0)
        return duplicate_request(rx);
    /* A resent burst may begin with packets that have already been executed. */
    if (ahead)
        packet_skip(rx->packet, (uint32_t)-ahead);
    rx->resp->nak_sent = false;
    return RESP_CONTINUE;
}

static enum resp_state check_format(struct request_rx *rx)
{
    if (rx->packet->first == rx->resp->in_message ||
        (rx->resp->in_message && rx->resp->message_op != rx->op))
        return error_state(rx, RESP_ERR_INVALID_REQUEST,
                           "a packet did not follow on from the one before");
    if (!packet_fits_mtu(rx->packet, qp_mtu(rx->qp)))
        return error_state(rx, RESP_ERR_INVALID_REQUEST,
                           "a packet did not fit this end's path MTU");
    if (rx->packet->first) {
        rx->resp->message_op = rx->op;
        rx->resp->bytes_done = 0;
        rx->resp->addr = rx->packet->addr;
        rx->resp->length = rx->op == OP_ATOMIC ? ATOMIC_BYTES : rx->packet->total;
        rx->resp->rkey = rx->packet->rkey;
    }
    return RESP_CONTINUE;
}

/* An injected error becomes the state that would really cause that status at the requester. */
static enum resp_state check_injected(struct request_rx *rx)
{
    static const enum resp_state states[] = {[IBV_WC_REM_INV_REQ_ERR] = RESP_ERR_INVALID_REQUEST,
                                             [IBV_WC_REM_ACCESS_ERR] = RESP_ERR_ACCESS,
                                             [IBV_WC_REM_OP_ERR] = RESP_ERR_OPERATION,
                                             [IBV_WC_RNR_RETRY_EXC_ERR] = RESP_ERR_RNR};

    _Static_assert(!RESP_CONTINUE, "a status that is not in the table goes on");
    assert(rx->packet->forced_status < COUNT(states));
    return error_state(rx, states[rx->packet->forced_status], "an injected error");
}

static enum resp_state check_resources(struct request_rx *rx)
{
    unsigned depth = rx->qp->attr.max_dest_rd_atomic;

    if (opcode_has(rx->packet->opcode, OPCODE_RD_ATOMIC)) {
        bool full = quirks_of(rx->qp)->lax_rd_atomic_depth ? !depth : rx->resp->rd_atomics >= depth;

        return full ? error_state(rx, RESP_ERR_INVALID_REQUEST,
                                  "reads and atomics exceeded max_dest_rd_atomic")
                    : RESP_CONTINUE;
    }
    /* A WRITE with immediate data takes its receive only with its last packet. */
    if (!opcode_has(rx->packet->opcode, OPCODE_CONSUMES_RECV) ||
        (rx->op == OP_WRITE && !rx->packet->last))
        return RESP_CONTINUE;
    if (!rx->resp->receive)
        rx->resp->receive = qp_take_receive(rx->qp);
    if (wqe_fault(rx->resp->receive, FAULT_ERROR_COMPLETION))
        return error_state(rx, RESP_ERR_MALFORMED_WQE, "an injected error");
    return rx->resp->receive ? RESP_CONTINUE
                             : error_state(rx, RESP_ERR_RNR, "no receive was posted");
}

static enum resp_state check_pages(struct request_rx *rx)
{
    return paging_delays_request(rx->qp, rx->packet)
               ? error_state(rx, RESP_ERR_RNR, "a page fault was being resolved")
               : RESP_CONTINUE;
}

static enum resp_state check_access(struct request_rx *rx)
{
    const struct opcode_info *info = opcode_info(rx->packet->opcode);
    bool atomic = info->op == OP_ATOMIC || info->completion == IBV_WC_ATOMIC_WRITE;
    const struct responder *resp = rx->resp;

    if (!(info->flags & OPCODE_REMOTE))
        return RESP_CONTINUE;
    if (!(rx->qp->attr.qp_access_flags & info->remote_access))
        return error_state(rx, RESP_ERR_INVALID_REQUEST,
                           "qp_access_flags do not allow the peer's request");
    if (atomic && resp->addr % ATOMIC_BYTES)
        return error_state(rx, RESP_ERR_INVALID_REQUEST,
                           "an atomic's address was not a multiple of 8");
    if (resp->bytes_done + rx->packet->length > resp->length)
        return error_state(rx, RESP_ERR_INVALID_REQUEST,
                           "a write was longer than it had announced");
    /* The rkey of a zero-length READ or WRITE is not checked. */
    if (!resp->length)
        return RESP_CONTINUE;
    rx->why =
        check_rkey(rx->qp, resp->rkey, resp->addr, resp->length, info->remote_access, &rx->range);
    return rx->why ? RESP_ERR_ACCESS : RESP_CONTINUE;
}

static struct data_fault data_fault_at(const struct request_rx *rx, const struct rule *rule)
{
    return (struct data_fault){rule, rx->resp->bytes_done,
                               rx->resp->bytes_done + rx->packet->total};
}

static enum resp_state execute_send(struct request_rx *rx)
{
    const struct packet *packet = rx->packet;
    const struct wqe *receive = rx->resp->receive;
    const struct pd *pd = qp_receive_pd(rx->qp);

    if (rx->resp->bytes_done + packet->length > receive->wr.length)
        return error_state(rx, RESP_ERR_LENGTH, "a message was longer than its receive");
    rx->why = dma_scatter(pd, &receive->wr, rx->resp->bytes_done, packet->data, packet->length,
                          data_fault_at(rx, packet->data_fault ?: wqe_data_fault(receive)));
    if (rx->why)
        return RESP_ERR_MALFORMED_WQE;
    if (packet->last && opcode_has(packet->opcode, OPCODE_INVALIDATES) &&
        !mw_invalidate(rx->qp, packet->immediate))
        return error_state(rx, RESP_ERR_ACCESS, "the peer's key cannot be invalidated");
    if (packet->last && wqe_data_fault(receive))
        wqe_fault_fired(rx->qp, receive, wqe_data_fault(receive));
    return RESP_CONTINUE;
}

static void execute_atomic(struct request_rx *rx)
{
    const struct packet *packet = rx->packet;
    uint64_t original, value;

    late_atomics_finish(rx->qp->nic, rx->range);
    node_flush_deferred(rx->qp->nic->node);
    mr_read(rx->range, &original, sizeof(original));
    if (opcode_info(packet->opcode)->completion == IBV_WC_FETCH_ADD)
        value = original + packet->compare_add;
    else
        value = original == packet->compare_add ? packet->swap : original;
    if (late_atomic_begin(rx->qp, packet, rx->range, original, value))
        return;
    mr_write(rx->range, &value, sizeof(value));
    respond_atomic(rx->qp, packet->psn, original);
}

static enum resp_state execute(struct request_rx *rx)
{
    const struct packet *packet = rx->packet;
    uint32_t count = rx->op == OP_READ ? packet_count(packet->total, qp_mtu(rx->qp)) : 1;

    report_request(rx->qp, packet, rx->range, rx->resp->receive, rx->resp->bytes_done);
    if (rx->op == OP_SEND)
        return execute_send(rx);
    if (rx->op == OP_WRITE) {
        rx->range.offset += rx->resp->bytes_done;
        if (packet->length && packet->data_fault)
            dma_place(rx->range, packet->data, packet->length,
                      data_fault_at(rx, packet->data_fault));
        else if (packet->length && !late_write_begin(rx->qp, packet, rx->range))
            deferred_dma_write(rx->qp, rx->range, packet->data, packet->length);
        return RESP_CONTINUE;
    }
    rx->resp->expected_psn = psn_add(packet->psn, count);
    rx->resp->msn++;
    if (rx->op == OP_READ)
        respond_read(rx->qp, packet, false);
    else
        execute_atomic(rx);
    return RESP_DONE;
}

/* Completes the receive before it sends the ACK, so the requester never learns of success first. */
static enum resp_state acknowledge(struct request_rx *rx)
{
    const struct packet *packet = rx->packet;
    struct responder *resp = rx->resp;
    struct wqe *receive = resp->receive;

    resp->bytes_done += packet->length;
    resp->in_message = !packet->last;
    resp->msn += packet->last;
    resp->expected_psn = psn_add(packet->psn, packet->count);
    if (packet->last && packet->data_fault)
        packet_fault_fired(packet);
    if (packet->last && opcode_has(packet->opcode, OPCODE_CONSUMES_RECV)) {
        assert(receive);
        resp->receive = NULL;
        if (!complete_receive(rx->qp, receive, receive_wc(rx->qp, packet, resp->bytes_done),
                              packet->solicited))
            return RESP_DONE;
    }
    if (rx->qp->type == IBV_QPT_RC && rx->qp->attr.qp_state != IBV_QPS_ERR)
        respond_ack_or_nak(rx->qp, PACKET_ACK, psn_add(resp->expected_psn, -1U), 0);
    return RESP_DONE;
}

static void fail_receive(struct request_rx *rx, bool too_short)
{
    struct qp *qp = rx->qp;
    struct wqe *receive = rx->resp->receive;
    struct ibv_wc wc = {.status = too_short ? IBV_WC_LOC_LEN_ERR : IBV_WC_LOC_PROT_ERR};
    bool generic = quirks_of(qp)->generic_receive_errors;
    enum ibv_wc_status injected;

    if (wqe_failure_fault(receive, &injected))
        wc.status = injected;
    else if (generic)
        wc.status = IBV_WC_LOC_QP_OP_ERR;
    rx->resp->receive = NULL;
    receive->why = rx->why;
    if (!complete_receive(qp, receive, wc, false))
        return;
    if (qp->type == IBV_QPT_RC)
        respond_fatal_nak(qp, rx->packet->psn,
                          too_short && !generic ? NAK_INVALID_REQUEST : NAK_REMOTE_OPERATION,
                          rx->why);
    else
        qp_fail(qp, rx->why);
}

/*
 * A WRITE with immediate data takes its receive with its last packet. If the rkey fails there, the
 * receive reports it, in place of an asynchronous event.
 */
static bool fails_in_receive(const struct request_rx *rx)
{
    return rx->op == OP_WRITE && rx->resp->receive && rx->packet->count == 1;
}

static void fail_write_with_immediate(struct request_rx *rx)
{
    struct wqe *receive = rx->resp->receive;
    struct ibv_wc wc = {.status = quirks_of(rx->qp)->generic_receive_errors
                                      ? IBV_WC_REM_ACCESS_ERR
                                      : IBV_WC_LOC_ACCESS_ERR};

    rx->resp->receive = NULL;
    receive->why = rx->why;
    if (complete_receive(rx->qp, receive, wc, false))
        respond_fatal_nak(rx->qp, rx->packet->psn, NAK_REMOTE_ACCESS, rx->why);
}

/* UC drops a bad request in silence. iWARP has no RNR NAK, so a missing receive is fatal there. */
static void handle_error(struct request_rx *rx, enum resp_state state)
{
    struct qp *qp = rx->qp;
    bool access = state == RESP_ERR_ACCESS;

    if (state == RESP_ERR_LENGTH || state == RESP_ERR_MALFORMED_WQE) {
        fail_receive(rx, state == RESP_ERR_LENGTH);
    } else if (qp->type == IBV_QPT_UC) {
        packet_record_loss(rx->packet, rx->why);
        rx->resp->in_message = false;
    } else if (state == RESP_ERR_RNR && qp->nic->setup->link != LINK_IWARP) {
        rx->resp->nak_sent = true;
        respond_ack_or_nak(qp, PACKET_RNR_NAK, rx->packet->psn, qp->attr.min_rnr_timer);
    } else if (access && fails_in_receive(rx)) {
        fail_write_with_immediate(rx);
    } else if (state == RESP_ERR_OPERATION) {
        respond_fatal_nak(qp, rx->packet->psn, NAK_REMOTE_OPERATION, rx->why);
    } else {
        if (!quirks_of(qp)->few_async_events)
            qp_async(qp, access ? IBV_EVENT_QP_ACCESS_ERR : IBV_EVENT_QP_REQ_ERR);
        respond_fatal_nak(qp, rx->packet->psn, access ? NAK_REMOTE_ACCESS : NAK_INVALID_REQUEST,
                          rx->why);
    }
}

void responder_receive(struct qp *qp, struct packet *packet)
{
    static enum resp_state (*const steps[])(struct request_rx *) = {
        check_psn,   check_format, check_injected, check_resources,
        check_pages, check_access, execute,        acknowledge,
    };
    struct request_rx rx = {qp, &qp->responder, packet, .op = opcode_op(packet->opcode)};
    enum resp_state state = RESP_CONTINUE;

    if (rx.resp->halted || late_write_holds(qp, packet))
        return;
    if (qp->attr.qp_state == IBV_QPS_RTR && !rx.resp->got_request &&
        !quirks_of(qp)->few_async_events)
        qp_async(qp, IBV_EVENT_COMM_EST);
    rx.resp->got_request = true;
    for (size_t i = 0; i < COUNT(steps) && state == RESP_CONTINUE; i++)
        state = steps[i](&rx);
    if (state != RESP_DONE)
        handle_error(&rx, state);
}
