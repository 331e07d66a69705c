/*
 * The responses of an RC responder: ACKs, NAKs, READ data and atomic results. They leave in the
 * order of their requests, so an ACK waits behind the data of an earlier READ.
 */
#include "sim/fabric/transport.h"

/* More atomics than any requester may have outstanding: max_qp_rd_atom is at most 128. */
enum { MAX_ATOMIC_RESULTS = 256 };

struct atomic_result {
    uint32_t psn;
    uint64_t original;
};

struct response {
    TAILQ_ENTRY(response) link;
    enum packet_kind kind;
    uint32_t psn;
    unsigned syndrome;
    const char *fatal; /* why the QP fails once this has left */
    bool counted;      /* against max_dest_rd_atomic; a duplicate is not */
    uint64_t original; /* an atomic's result */

    /* What remains of a READ */
    bool begun;
    uint64_t addr, left;
    uint32_t rkey;
};

/*
 * Reads the next burst of a READ, only now that the port is ready for it. If the rkey is no longer
 * valid, it turns the response into a NAK or an ACK and returns NULL.
 */
static struct packet *read_response(struct qp *qp, struct response *response)
{
    uint32_t length = (uint32_t)MIN(response->left, (uint64_t)packets_per_burst(qp) * qp_mtu(qp));
    struct mr_range range;
    const char *why = length ? check_rkey(qp, response->rkey, response->addr, length,
                                          IBV_ACCESS_REMOTE_READ, &range)
                             : NULL;

    if (why) {
        /* A duplicate may arrive after the READ is over and its MR is gone. That is no error. */
        response->kind = response->counted ? PACKET_NAK : PACKET_ACK;
        response->syndrome = NAK_REMOTE_ACCESS;
        response->fatal = response->counted ? why : NULL;
        response->left = 0;
        return NULL;
    }

    node_flush_deferred(qp->nic->node);

    struct packet *packet = packet_from_qp(qp, PACKET_READ_RESPONSE, response->psn, length);

    if (length)
        mr_read(range, packet->data, length);
    packet->count = packet_count(length, qp_mtu(qp));
    packet->first = !response->begun;
    packet->last = length == response->left;
    response->begun = true;
    response->psn = psn_add(response->psn, packet->count);
    response->addr += length;
    response->left -= length;
    return packet;
}

struct packet *responses_next(struct qp *qp)
{
    struct responder *resp = &qp->responder;
    struct response *response = TAILQ_FIRST(&resp->responses);

    if (!response)
        return NULL;

    struct packet *packet =
        response->kind == PACKET_READ_RESPONSE ? read_response(qp, response) : NULL;
    const char *fatal = response->fatal;

    if (!packet) {
        uint32_t length = response->kind == PACKET_ATOMIC_ACK ? ATOMIC_BYTES : 0;

        packet = packet_from_qp(qp, response->kind, response->psn, length);
        packet->syndrome = response->syndrome;
        memcpy(packet->data, &response->original, length);
    }
    if (response->left)
        return packet;
    assert(resp->rd_atomics >= response->counted);
    resp->rd_atomics -= response->counted;
    TAILQ_REMOVE(&resp->responses, response, link);
    free(response);
    if (fatal)
        qp_fail(qp, fatal);
    return packet;
}

/*
 * A one-packet response with none before it leaves at once, so it is sent even if the program then
 * destroys the QP.
 */
static void queue_response(struct qp *qp, struct response wanted)
{
    struct responder *resp = &qp->responder;
    struct response *response = NEW(struct response);
    bool at_once = TAILQ_EMPTY(&resp->responses) && wanted.left <= qp_mtu(qp);

    *response = wanted;
    resp->rd_atomics += response->counted;
    TAILQ_INSERT_TAIL(&resp->responses, response, link);
    if (at_once)
        wire_send(responses_next(qp));
    else
        port_schedule_qp(qp, 0);
}

void respond_ack_or_nak(struct qp *qp, enum packet_kind kind, uint32_t psn, unsigned syndrome)
{
    queue_response(qp, (struct response){.kind = kind, .psn = psn, .syndrome = syndrome});
}

void respond_fatal_nak(struct qp *qp, uint32_t psn, enum nak nak, const char *why)
{
    qp->responder.halted = true;
    queue_response(
        qp, (struct response){.kind = PACKET_NAK, .psn = psn, .syndrome = nak, .fatal = why});
}

void respond_read(struct qp *qp, const struct packet *request, bool duplicate)
{
    queue_response(qp, (struct response){.kind = PACKET_READ_RESPONSE,
                                         .psn = request->psn,
                                         .counted = !duplicate,
                                         .addr = request->addr,
                                         .left = request->total,
                                         .rkey = request->rkey});
}

void respond_atomic(struct qp *qp, uint32_t psn, uint64_t original)
{
    struct responder *resp = &qp->responder;

    if (!resp->atomic_results)
        resp->atomic_results = xzalloc(MAX_ATOMIC_RESULTS * sizeof(*resp->atomic_results));
    resp->atomic_results[resp->atomic_count++ % MAX_ATOMIC_RESULTS] =
        (struct atomic_result){psn, original};
    queue_response(
        qp, (struct response){
                .kind = PACKET_ATOMIC_ACK, .psn = psn, .counted = true, .original = original});
}

/* An atomic is never executed twice: a duplicate gets the saved result, or nothing. */
void respond_duplicate_atomic(struct qp *qp, uint32_t psn)
{
    const struct responder *resp = &qp->responder;

    for (unsigned age = 1; age <= MIN(resp->atomic_count, MAX_ATOMIC_RESULTS); age++) {
        const struct atomic_result *result =
            &resp->atomic_results[(resp->atomic_count - age) % MAX_ATOMIC_RESULTS];

        if (result->psn == psn) {
            queue_response(qp, (struct response){.kind = PACKET_ATOMIC_ACK,
                                                 .psn = psn,
                                                 .original = result->original});
            return;
        }
    }
}

/*
 * No real device resends an ACK when its QP stops. It is done here only after a loss that was
 * promised to be recoverable, since the retry would find no QP.
 */
void responses_drop(struct qp *qp)
{
    if (qp->responder.owes_ack) {
        struct packet *packet =
            packet_from_qp(qp, PACKET_ACK, psn_add(qp->responder.expected_psn, -1U), 0);

        packet->final_ack = true;
        wire_send(packet);
    }
    TAILQ_DRAIN (response, &qp->responder.responses, link)
        free(response);
    qp->responder.rd_atomics = 0;
}
