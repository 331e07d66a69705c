/*
 * The responses of an RC responder: ACKs, NAKs, READ data and atomic results. They leave in the
 * order of their requests, so an ACK waits behind the data of an earlier READ.
 *
 * A READ fetches its data only when its response is at the head of the queue, and later requests
 * are executed meanwhile. It may begin late, and it may be torn: it then fetches some of its cache
 * lines at one time, and the others at a later one.
 */
#include "sim/fabric/accesses.h"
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
    struct qp *qp;
    struct wr_origin wr;
    struct timer timer; /* armed while it waits to begin, or to fetch its late lines */
    uint64_t tear_ns;   /* 0 unless its next burst is torn */
    uint64_t early_lines;
    uint8_t *early; /* that burst, with the lines that have been fetched; or NULL */
    uint32_t early_length;
};

static uint32_t burst_length(const struct qp *qp, const struct response *response)
{
    if (response->tear_ns && response->early)
        return response->early_length;
    return (uint32_t)MIN(response->left, (uint64_t)packets_per_burst(qp) * qp_mtu(qp));
}

static uint64_t line_count(uint64_t address, uint64_t length)
{
    return (address % LINE_BYTES + length + LINE_BYTES - 1) / LINE_BYTES;
}

static void report_fetch(const struct response *response, struct mr_range range, uint64_t length)
{
    report_access(&(struct dma_access){DMA_FETCH, response->qp, response->wr, .range = range,
                                       .length = length});
}

/* Takes the early lines of a torn burst, or the late ones, from `memory` into `bytes`. */
static void take_lines(const struct response *response, struct mr_range range, uint32_t length,
                       bool early, const uint8_t *memory, uint8_t *bytes)
{
    uint64_t address = fabric_of(response->qp->nic)->dma_hooks->address(range);
    uint64_t count = line_count(address, length), mask = response->early_lines;

    for (uint64_t line = 0, from = 0, to; line < count; line++, from = to) {
        to = MIN(length, (line + 1) * LINE_BYTES - address % LINE_BYTES);
        if ((mask ? mask >> line % LINE_MASK_BITS & 1 : line < count / 2) != early)
            continue;
        report_fetch(response, (struct mr_range){range.mr, range.offset + from}, to - from);
        memcpy(bytes + from, memory + from, to - from);
    }
}

static void wait_for(struct response *response, uint64_t delay_ns)
{
    struct timeline *timeline = fabric_of(response->qp->nic)->timeline;

    timer_arm(timeline, &response->timer, timeline->now_ns + delay_ns);
}

static void end_wait(struct timer *timer)
{
    port_schedule_qp(CONTAINER_OF(timer, struct response, timer)->qp, 0);
}

/* Returns false if only the early lines have been fetched, and the response now waits. */
static bool fetch(struct response *response, struct mr_range range, uint8_t *bytes, uint32_t length)
{
    mr_read(range, bytes, length);
    if (!response->tear_ns) {
        report_fetch(response, range, length);
        return true;
    }
    if (!response->early) {
        response->early = xzalloc(response->early_length = length);
        take_lines(response, range, length, true, bytes, response->early);
        wait_for(response, response->tear_ns);
        return false;
    }
    take_lines(response, range, length, false, bytes, response->early);
    memcpy(bytes, response->early, length);
    response->tear_ns = 0;
    return true;
}

static void response_free(struct response *response)
{
    if (timer_armed(&response->timer))
        timer_cancel(fabric_of(response->qp->nic)->timeline, &response->timer);
    free(response->early);
    free(response);
}

/*
 * Reads the next burst of a READ, only now that the port is ready for it. If the rkey is no longer
 * valid, it turns the response into a NAK or an ACK and returns NULL. It also returns NULL if
 * the response now waits.
 */
static struct packet *read_response(struct qp *qp, struct response *response)
{
    uint32_t length = burst_length(qp, response);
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

    if (length && !fetch(response, range, packet->data, length)) {
        free(packet);
        return NULL;
    }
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

    if (!response || timer_armed(&response->timer))
        return NULL;

    struct packet *packet =
        response->kind == PACKET_READ_RESPONSE ? read_response(qp, response) : NULL;
    const char *fatal = response->fatal;

    if (timer_armed(&response->timer))
        return NULL;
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
    response_free(response);
    if (fatal)
        qp_fail(qp, fatal);
    return packet;
}

/*
 * A one-packet response with none before it leaves at once, so it is sent even if the program then
 * destroys the QP.
 */
static void queue_response_after(struct qp *qp, struct response wanted, uint64_t delay_ns)
{
    struct responder *resp = &qp->responder;
    struct response *response = NEW(struct response);
    bool at_once = TAILQ_EMPTY(&resp->responses) && wanted.left <= qp_mtu(qp);

    *response = wanted;
    response->qp = qp;
    response->timer.fire = end_wait;
    resp->rd_atomics += response->counted;
    TAILQ_INSERT_TAIL(&resp->responses, response, link);
    if (delay_ns)
        wait_for(response, delay_ns);

    struct packet *packet = at_once ? responses_next(qp) : NULL;

    if (packet)
        wire_send(packet);
    else
        port_schedule_qp(qp, 0);
}

static void queue_response(struct qp *qp, struct response wanted)
{
    queue_response_after(qp, wanted, 0);
}

void respond_ack_or_nak(struct qp *qp, enum packet_kind kind, uint32_t psn, unsigned syndrome)
{
    /* A late write sends its own ACK, once it is over. */
    if (!qp->responder.late_write)
        queue_response(qp, (struct response){.kind = kind, .psn = psn, .syndrome = syndrome});
}

void respond_fatal_nak(struct qp *qp, uint32_t psn, enum nak nak, const char *why)
{
    qp->responder.halted = true;
    queue_response(
        qp, (struct response){.kind = PACKET_NAK, .psn = psn, .syndrome = nak, .fatal = why});
}

/* How many cache lines the READ's first burst has; 0 if it has no valid ones. */
static uint64_t lines_of(const struct qp *qp, const struct response *read)
{
    const struct dma_hooks *hooks = fabric_of(qp->nic)->dma_hooks;
    uint32_t length = burst_length(qp, read);
    struct mr_range range;

    if (!hooks || !length ||
        look_up_rkey(qp, read->rkey, read->addr, length, IBV_ACCESS_REMOTE_READ, &range))
        return 0;
    return line_count(hooks->address(range), length);
}

void respond_read(struct qp *qp, const struct packet *request, bool duplicate)
{
    struct response read = {.kind = PACKET_READ_RESPONSE,
                            .psn = request->psn,
                            .counted = !duplicate,
                            .addr = request->addr,
                            .left = request->total,
                            .rkey = request->rkey,
                            .wr = origin_of(request)};
    uint64_t index = qp->reads_served += !duplicate, lines = duplicate ? 0 : lines_of(qp, &read);
    uint64_t delay_ns = lines ? choose_freedom(qp, FREEDOM_READ, index, request, NEVER) : 0;

    if (lines > 1)
        read.tear_ns = choose_freedom(qp, FREEDOM_TEAR, index, request, NEVER);
    /* The largest mask leaves one line for later. */
    if (read.tear_ns)
        read.early_lines = choose_freedom(qp, FREEDOM_LINES, index, request,
                                          (UINT64_C(1) << MIN(lines, LINE_MASK_BITS)) - 2);
    queue_response_after(qp, read, delay_ns);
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

void responses_drop(struct qp *qp)
{
    late_write_drop(qp);
    TAILQ_DRAIN (response, &qp->responder.responses, link)
        response_free(response);
    qp->responder.rd_atomics = 0;
}
