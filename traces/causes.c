#include "traces/causes.h"

#include <infiniband/verbs.h>
#include <string.h>
#include <sys/stat.h>

#include "traces/base/base.h"
#include "traces/opcodes.h"

enum {
    TIMED_MESSAGES = 8,    /* enough to bound an offset, and early enough that drift is small */
    MAX_QP_ENDS = 1 << 16, /* bounds the memory for one trace; further QPs are merged by time */
    PSN_MASK = 0xffffff,
};

/* One end of a connection: a QP, until it is connected a second time or its QPN is reused. */
struct qp_end {
    struct qp_end *peer;
    size_t source;
    uint64_t qpn, dest_qpn, sq_psn, rq_psn;
    uint64_t created_ns, ready_ns, sent_ns[TIMED_MESSAGES], received_ns[TIMED_MESSAGES];
    uint64_t sent, received; /* messages that consume a receive WR */
    bool exists, connected;
    bool uncounted; /* `sent` and `received` can no longer be compared with the peer's */
};

static bool is_receive_cqe(const struct event *event)
{
    return event->kind == EVENT_ibv_poll_cq && !AS(ibv_poll_cq, event)->status &&
           AS(ibv_poll_cq, event)->opcode & IBV_WC_RECV;
}

static bool connects(const struct event *event)
{
    return event->kind == EVENT_ibv_modify_qp && !event_error(event) &&
           AS(ibv_modify_qp, event)->mask & IBV_QP_DEST_QPN;
}

/* The QP of a successful call that bears on causal order, or NULL. */
static struct qp_end *end_for(const struct merge_source *source, const struct event *event)
{
    if (event_error(event))
        return NULL;
    switch (event->kind) {
    case EVENT_ibv_create_qp:
        return map_get(&source->ends_by_qpn, AS(ibv_create_qp, event)->qpn);
    case EVENT_ibv_modify_qp:
        return map_get(&source->ends_by_qpn, AS(ibv_modify_qp, event)->qpn);
    case EVENT_ibv_post_send:
        return map_get(&source->ends_by_qpn, AS(ibv_post_send, event)->qpn);
    case EVENT_ibv_poll_cq:
        return map_get(&source->ends_by_qpn, AS(ibv_poll_cq, event)->qpn);
    default:
        return NULL;
    }
}

static void count_event(struct qp_end *end, const struct event *event)
{
    end->uncounted |= end->connected && (connects(event) || event->kind == EVENT_ibv_create_qp);
    end->exists = true;
    end->connected |= connects(event);
    end->sent += event->kind == EVENT_ibv_post_send &&
                 opcode_has(AS(ibv_post_send, event)->opcode, OPCODE_CONSUMES_RECV);
    end->received += is_receive_cqe(event);
}

static void learn_event(struct qp_end *end, const struct event *event)
{
    const struct ibv_modify_qp_fields *change = AS(ibv_modify_qp, event);

    if (end->uncounted)
        return;
    if (connects(event) && !end->connected) {
        end->dest_qpn = change->dest_qpn;
        end->rq_psn = change->rq_psn & PSN_MASK;
        end->ready_ns = event->time_ns;
    }
    if (event->kind == EVENT_ibv_modify_qp && change->mask & IBV_QP_SQ_PSN)
        end->sq_psn = change->sq_psn & PSN_MASK;
    if (event->kind == EVENT_ibv_post_send && end->sent < TIMED_MESSAGES)
        end->sent_ns[end->sent] = event->time_ns;
    if (is_receive_cqe(event) && end->received < TIMED_MESSAGES)
        end->received_ns[end->received] = event->time_ns;
    count_event(end, event);
}

/* A pipe cannot be read twice, so a trace that comes from one is merged by time alone. */
static void scan_source(struct merge_source *source, size_t index)
{
    char err[TRACE_ERROR_BYTES];
    struct stat status;
    struct trace_reader *reader =
        !fstat(trace_fd(source->reader), &status) && S_ISREG(status.st_mode)
            ? trace_reader_open(source->path, err)
            : NULL;
    const struct event *event;

    while (reader && trace_read(reader, &event) == TRACE_EVENT) {
        struct qp_end *end = end_for(source, event);

        if (event->kind == EVENT_clock)
            source->offset_ns = AS(clock, event)->realtime_ns - event->time_ns;
        source->has_clock |= event->kind == EVENT_clock;
        source->has_gap |= event->kind == EVENT_gap;
        if (!end && event->kind == EVENT_ibv_create_qp && !event_error(event) &&
            source->end_count < MAX_QP_ENDS) {
            *(end = NEW(struct qp_end)) = (struct qp_end){.source = index,
                                                          .qpn = AS(ibv_create_qp, event)->qpn,
                                                          .created_ns = event->time_ns};
            APPEND(source->ends, source->end_count, end);
            map_put(&source->ends_by_qpn, end->qpn, end);
        }
        if (end && !(source->has_gap && event->kind != EVENT_ibv_modify_qp))
            learn_event(end, event);
    }
    trace_reader_close(reader);
}

/* Different machines give out the same QPNs, so a first pass requires the PSNs to match too. */
static void pair_with_peer(const struct merge *merge, struct qp_end *end, bool match_psns)
{
    for (size_t i = 0; i < merge->count && end->connected && !end->peer; i++) {
        struct qp_end *other = map_get(&merge->sources[i].ends_by_qpn, end->dest_qpn);

        if (other && i != end->source && !other->peer && other->connected &&
            other->dest_qpn == end->qpn &&
            (!match_psns || (other->sq_psn == end->rq_psn && end->sq_psn == other->rq_psn))) {
            end->peer = other;
            other->peer = end;
        }
    }
}

/* The least offset of `to`'s clock against `from`'s that puts each effect after its cause. */
static int64_t min_offset(const struct qp_end *from, const struct qp_end *to)
{
    int64_t least = (int64_t)(from->created_ns - to->ready_ns);

    for (uint64_t i = 0; i < MIN(MIN(from->sent, to->received), TIMED_MESSAGES); i++)
        least = MAX(least, (int64_t)(from->sent_ns[i] - to->received_ns[i]));
    return least;
}

/* Keeps the offset that the wall clocks give if it is possible, and else takes the middle. */
// NOLINTNEXTLINE(misc-no-recursion): once for each trace at most
static void align_peers(struct merge *merge, const struct merge_source *source, bool *aligned)
{
    for (size_t i = 0; i < source->end_count; i++) {
        const struct qp_end *end = source->ends[i];

        if (!end->peer || aligned[end->peer->source])
            continue;

        struct merge_source *other = &merge->sources[end->peer->source];
        int64_t low = min_offset(end, end->peer),
                high = (int64_t) - (uint64_t)min_offset(end->peer, end);
        int64_t offset = (int64_t)(other->offset_ns - source->offset_ns);

        other->offset_ns =
            source->offset_ns +
            (uint64_t)(offset >= low && offset <= high ? offset : low / 2 + high / 2);
        aligned[end->peer->source] = true;
        align_peers(merge, other, aligned);
    }
}

#define EACH_END(end, merge)                                                                       \
    for (struct merge_source *of = (merge)->sources; of < (merge)->sources + (merge)->count; of++) \
        for (struct qp_end **end = of->ends; of->ends && end < of->ends + of->end_count; end++)

/* A process that opened no device has recorded no clock. It is taken to begin with the first. */
static void borrow_clock(struct merge *merge)
{
    const struct merge_source *first = NULL;

    for (size_t i = 0; i < merge->count; i++)
        if (merge->sources[i].has_clock &&
            (!first || (int64_t)(merge->sources[i].offset_ns - first->offset_ns) < 0))
            first = &merge->sources[i];
    for (size_t i = 0; first && i < merge->count; i++)
        if (!merge->sources[i].has_clock)
            merge->sources[i].offset_ns = first->offset_ns;
}

void causes_find(struct merge *merge)
{
    bool *aligned = xzalloc(merge->count);
    uint64_t earliest = 0;

    for (size_t i = 0; i < merge->count; i++)
        scan_source(&merge->sources[i], i);
    borrow_clock(merge);
    EACH_END (end, merge)
        pair_with_peer(merge, *end, true);
    EACH_END (end, merge)
        pair_with_peer(merge, *end, false);
    for (size_t i = 0; i < merge->count; i++) {
        if (!aligned[i]) {
            aligned[i] = true;
            align_peers(merge, &merge->sources[i], aligned);
        }
        if (!i || (int64_t)(merge->sources[i].offset_ns - earliest) < 0)
            earliest = merge->sources[i].offset_ns;
    }
    for (size_t i = 0; i < merge->count; i++)
        merge->sources[i].offset_ns -= earliest;
    /* The merge counts again from the start. */
    EACH_END (end, merge)
        **end = (struct qp_end){
            .peer = (*end)->peer, .source = (*end)->source, .uncounted = of->has_gap};
    free(aligned);
}

bool causes_hold_back(const struct merge *merge, const struct merge_source *source)
{
    const struct qp_end *end = end_for(source, source->next), *peer = end ? end->peer : NULL;

    if (!peer || !merge->sources[peer->source].next)
        return false;
    if (connects(source->next))
        return !peer->exists;
    return is_receive_cqe(source->next) && !end->uncounted && !peer->uncounted &&
           end->received >= peer->sent;
}

void causes_note(struct merge_source *source)
{
    struct qp_end *end = end_for(source, source->next);

    if (end)
        count_event(end, source->next);
}

void causes_free(struct merge_source *source)
{
    for (size_t i = 0; i < source->end_count; i++)
        free(source->ends[i]);
    free(source->ends);
    map_clear(&source->ends_by_qpn);
}
