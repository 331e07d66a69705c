/*
 * A QP is made before its peer is connected to it, and a message is posted before it is received.
 * The first few of these bound the difference between two clocks. All of them then gate the merge,
 * which also takes care of drift.
 */
#include "traces/causes.h"

#include <infiniband/verbs.h>
#include <string.h>
#include <sys/stat.h>

#include "traces/base/base.h"

enum { TIMED_MESSAGES = 8, MOST_ENDS = 1 << 16 };

/* A QP, in its first connection. */
struct end {
    struct end *peer;
    size_t source;
    uint64_t qpn, dest_qpn, sq_psn, rq_psn;
    uint64_t created_ns, ready_ns, sent_ns[TIMED_MESSAGES], received_ns[TIMED_MESSAGES];
    uint64_t sent, received;
    bool exists, connected, uncounted;
};

static bool takes_receive(uint64_t opcode)
{
    return opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM ||
           opcode == IBV_WR_SEND_WITH_INV || opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

static bool is_receipt(const struct event *event)
{
    return event->kind == EVENT_ibv_poll_cq && !AS(ibv_poll_cq, event)->status &&
           AS(ibv_poll_cq, event)->opcode & IBV_WC_RECV;
}

static bool connects(const struct event *event)
{
    return event->kind == EVENT_ibv_modify_qp && !event_error(event) &&
           AS(ibv_modify_qp, event)->mask & IBV_QP_DEST_QPN;
}

/* The calls that matter here all have the QP's number second. */
static struct end *end_for(const struct merge_source *source, const struct event *event)
{
    bool names_qp = event->kind == EVENT_ibv_create_qp || event->kind == EVENT_ibv_modify_qp ||
                    event->kind == EVENT_ibv_post_send || event->kind == EVENT_ibv_poll_cq;

    return names_qp && !event_error(event) ? map_get(&source->ends_by_number, event->fields[1])
                                           : NULL;
}

static void count(struct end *end, const struct event *event)
{
    end->uncounted |= end->connected && (connects(event) || event->kind == EVENT_ibv_create_qp);
    end->exists = true;
    end->connected |= connects(event);
    end->sent +=
        event->kind == EVENT_ibv_post_send && takes_receive(AS(ibv_post_send, event)->opcode);
    end->received += is_receipt(event);
}

static void learn(struct end *end, const struct event *event)
{
    const struct ibv_modify_qp_fields *change = AS(ibv_modify_qp, event);

    if (end->uncounted)
        return;
    if (connects(event) && !end->connected) {
        end->dest_qpn = change->dest_qpn;
        end->rq_psn = change->rq_psn & 0xffffff;
        end->ready_ns = event->time_ns;
    }
    if (event->kind == EVENT_ibv_modify_qp && change->mask & IBV_QP_SQ_PSN)
        end->sq_psn = change->sq_psn & 0xffffff;
    if (event->kind == EVENT_ibv_post_send && end->sent < TIMED_MESSAGES)
        end->sent_ns[end->sent] = event->time_ns;
    if (is_receipt(event) && end->received < TIMED_MESSAGES)
        end->received_ns[end->received] = event->time_ns;
    count(end, event);
}

static void survey(struct merge_source *source, size_t index)
{
    char err[TRACE_PROBLEM_BYTES];
    struct stat status;
    struct trace_reader *reader =
        !fstat(trace_fd(source->reader), &status) && S_ISREG(status.st_mode)
            ? trace_reader_open(source->path, err)
            : NULL;
    const struct event *event;

    while (reader && trace_read(reader, &event) == TRACE_EVENT) {
        struct end *end = end_for(source, event);

        if (event->kind == EVENT_clock)
            source->offset_ns = AS(clock, event)->realtime_ns - event->time_ns;
        source->has_gap |= event->kind == EVENT_gap;
        if (!end && event->kind == EVENT_ibv_create_qp && !event_error(event) &&
            source->end_count < MOST_ENDS) {
            *(end = NEW(struct end)) = (struct end){
                .source = index, .qpn = event->fields[1], .created_ns = event->time_ns};
            APPEND(source->ends, source->end_count, end);
            map_put(&source->ends_by_number, end->qpn, end);
        }
        if (end && !(source->has_gap && event->kind != EVENT_ibv_modify_qp))
            learn(end, event);
    }
    trace_reader_close(reader);
}

/* Unlike machines give out the same QP numbers, so the PSNs must fit too, unless nothing else does.
 */
static void join(const struct merge *merge, struct end *end, bool strictly)
{
    for (size_t i = 0; i < merge->count && end->connected && !end->peer; i++) {
        struct end *other = map_get(&merge->sources[i].ends_by_number, end->dest_qpn);

        if (other && i != end->source && !other->peer && other->connected &&
            other->dest_qpn == end->qpn &&
            (!strictly || (other->sq_psn == end->rq_psn && end->sq_psn == other->rq_psn))) {
            end->peer = other;
            other->peer = end;
        }
    }
}

/* The least by which the effects' clock must be set ahead of the causes'. */
static int64_t least_lead(const struct end *from, const struct end *to)
{
    int64_t least = (int64_t)(from->created_ns - to->ready_ns);

    for (uint64_t i = 0; i < MIN(MIN(from->sent, to->received), TIMED_MESSAGES); i++)
        least = MAX(least, (int64_t)(from->sent_ns[i] - to->received_ns[i]));
    return least;
}

// NOLINTNEXTLINE(misc-no-recursion): once for each trace at most
static void place_peers(struct merge *merge, const struct merge_source *source, bool *placed)
{
    for (size_t i = 0; i < source->end_count; i++) {
        const struct end *end = source->ends[i];

        if (!end->peer || placed[end->peer->source])
            continue;

        struct merge_source *other = &merge->sources[end->peer->source];
        int64_t low = least_lead(end, end->peer),
                high = (int64_t) - (uint64_t)least_lead(end->peer, end);
        int64_t lead = (int64_t)(other->offset_ns - source->offset_ns);

        other->offset_ns =
            source->offset_ns + (uint64_t)(lead >= low && lead <= high ? lead : low / 2 + high / 2);
        placed[end->peer->source] = true;
        place_peers(merge, other, placed);
    }
}

#define EACH_END(end, merge)                                                                       \
    for (struct merge_source *of = (merge)->sources; of < (merge)->sources + (merge)->count; of++) \
        for (struct end **end = of->ends; of->ends && end < of->ends + of->end_count; end++)

void causes_find(struct merge *merge)
{
    bool *placed = xzalloc(merge->count);
    uint64_t earliest = 0;

    for (size_t i = 0; i < merge->count; i++)
        survey(&merge->sources[i], i);
    EACH_END (end, merge)
        join(merge, *end, true);
    EACH_END (end, merge)
        join(merge, *end, false);
    for (size_t i = 0; i < merge->count; i++) {
        if (!placed[i]) {
            placed[i] = true;
            place_peers(merge, &merge->sources[i], placed);
        }
        if (!i || (int64_t)(merge->sources[i].offset_ns - earliest) < 0)
            earliest = merge->sources[i].offset_ns;
    }
    for (size_t i = 0; i < merge->count; i++)
        merge->sources[i].offset_ns -= earliest;
    EACH_END (end, merge)
        **end =
            (struct end){.peer = (*end)->peer, .source = (*end)->source, .uncounted = of->has_gap};
    free(placed);
}

bool causes_hold_back(const struct merge *merge, const struct merge_source *source)
{
    const struct end *end = end_for(source, source->next), *peer = end ? end->peer : NULL;

    if (!peer || !merge->sources[peer->source].next)
        return false;
    if (connects(source->next))
        return !peer->exists;
    return is_receipt(source->next) && !end->uncounted && !peer->uncounted &&
           end->received >= peer->sent;
}

void causes_note(struct merge_source *source)
{
    struct end *end = end_for(source, source->next);

    if (end)
        count(end, source->next);
}

void causes_free(struct merge_source *source)
{
    for (size_t i = 0; i < source->end_count; i++)
        free(source->ends[i]);
    free(source->ends);
    map_clear(&source->ends_by_number);
}
