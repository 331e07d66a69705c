/* What a reliable responder sends back. Answers leave in the order of their requests. */
#include "sim/fabric/transport.h"

/* More than any requester may have under way. */
enum { KEPT_RESULTS = 256 };

struct atomic_result {
    uint32_t psn;
    uint64_t original;
};

struct answer {
    TAILQ_ENTRY(answer) link;
    enum packet_kind kind;
    uint32_t psn;
    unsigned syndrome;
    const char *fatal; /* why the QP fails once this has left */
    bool counted;      /* towards the responder's read depth */
    bool begun;
    uint64_t addr, left, original;
    uint32_t rkey;
};

/* The data of a read is fetched only when the port is ready for it. */
static struct packet *read_response(struct qp *qp, struct answer *answer)
{
    uint32_t length = (uint32_t)MIN(answer->left, (uint64_t)train_packets(qp) * qp_mtu(qp));
    struct span span;
    const char *why =
        length ? remote_span(qp, answer->rkey, answer->addr, length, IBV_ACCESS_REMOTE_READ, &span)
               : NULL;

    if (why) {
        /* A late copy of a read that is long over does no harm. */
        answer->kind = answer->counted ? PACKET_NAK : PACKET_ACK;
        answer->syndrome = NAK_REMOTE_ACCESS;
        answer->fatal = answer->counted ? why : NULL;
        answer->left = 0;
        return NULL;
    }

    node_catch_up(qp->nic->node);

    struct packet *packet = packet_from(qp, PACKET_READ_RESPONSE, answer->psn, length);

    if (length)
        span_read(span, packet->data, length);
    packet->count = packets_for(length, qp_mtu(qp));
    packet->first = !answer->begun;
    packet->last = length == answer->left;
    answer->begun = true;
    answer->psn = psn_add(answer->psn, packet->count);
    answer->addr += length;
    answer->left -= length;
    return packet;
}

struct packet *answers_next(struct qp *qp)
{
    struct responder *r = &qp->responder;
    struct answer *answer = TAILQ_FIRST(&r->answers);

    if (!answer)
        return NULL;

    struct packet *packet = answer->kind == PACKET_READ_RESPONSE ? read_response(qp, answer) : NULL;
    const char *fatal = answer->fatal;

    if (!packet) {
        uint32_t length = answer->kind == PACKET_ATOMIC_ACK ? ATOMIC_BYTES : 0;

        packet = packet_from(qp, answer->kind, answer->psn, length);
        packet->syndrome = answer->syndrome;
        memcpy(packet->data, &answer->original, length);
    }
    if (answer->left)
        return packet;
    r->fetches -= answer->counted;
    TAILQ_REMOVE(&r->answers, answer, link);
    free(answer);
    if (fatal)
        qp_fail(qp, fatal);
    return packet;
}

/* A short answer with none before it leaves at once, so a QP that is then destroyed has sent it. */
static void queue(struct qp *qp, struct answer wanted)
{
    struct responder *r = &qp->responder;
    struct answer *answer = NEW(struct answer);
    bool at_once = TAILQ_EMPTY(&r->answers) && wanted.left <= qp_mtu(qp);

    *answer = wanted;
    r->fetches += answer->counted;
    TAILQ_INSERT_TAIL(&r->answers, answer, link);
    if (at_once)
        wire_send(answers_next(qp));
    else
        port_wake(qp, 0);
}

void answer_with(struct qp *qp, enum packet_kind kind, uint32_t psn, unsigned syndrome)
{
    queue(qp, (struct answer){.kind = kind, .psn = psn, .syndrome = syndrome});
}

void answer_fatally(struct qp *qp, uint32_t psn, enum nak nak, const char *why)
{
    qp->responder.halted = true;
    queue(qp, (struct answer){.kind = PACKET_NAK, .psn = psn, .syndrome = nak, .fatal = why});
}

void answer_read(struct qp *qp, const struct packet *request, bool again)
{
    queue(qp, (struct answer){.kind = PACKET_READ_RESPONSE,
                              .psn = request->psn,
                              .counted = !again,
                              .addr = request->addr,
                              .left = request->total,
                              .rkey = request->rkey});
}

void answer_atomic(struct qp *qp, uint32_t psn, uint64_t original)
{
    struct responder *r = &qp->responder;

    if (!r->results)
        r->results = xzalloc(KEPT_RESULTS * sizeof(*r->results));
    r->results[r->result_count++ % KEPT_RESULTS] = (struct atomic_result){psn, original};
    queue(qp, (struct answer){
                  .kind = PACKET_ATOMIC_ACK, .psn = psn, .counted = true, .original = original});
}

/* An atomic is never carried out twice. */
void answer_atomic_again(struct qp *qp, uint32_t psn)
{
    const struct responder *r = &qp->responder;

    for (unsigned age = 1; age <= MIN(r->result_count, KEPT_RESULTS); age++) {
        const struct atomic_result *result = &r->results[(r->result_count - age) % KEPT_RESULTS];

        if (result->psn == psn) {
            queue(qp, (struct answer){
                          .kind = PACKET_ATOMIC_ACK, .psn = psn, .original = result->original});
            return;
        }
    }
}

void answers_drop(struct qp *qp)
{
    if (qp->responder.owes_ack) {
        struct packet *packet =
            packet_from(qp, PACKET_ACK, psn_add(qp->responder.expected_psn, -1U), 0);

        packet->parting = true;
        wire_send(packet);
    }
    TAILQ_DRAIN (answer, &qp->responder.answers, link)
        free(answer);
    qp->responder.fetches = 0;
}
