#include "sim/replay/script.h"

#include <infiniband/verbs.h>

#include "traces/diff.h"

enum {
    MAX_STEPS = 1 << 18, /* bounds the memory. Of a longer run, the start is dropped */
    MAX_ACTORS = 1024,
    MAX_TIMED_STEPS = 2048,   /* each may become a choice that the shrinker must remove again */
    STEPS_AFTER_FAILURE = 64, /* such as the receive that was posted too late */
};

/* Steps are at least this far apart, so that a simulated message fits between any two. */
#define MIN_SPACING_NS (10 * MICROSECOND)

/* A longer silence is more likely the distance between two clocks. */
#define MAX_SPACING_NS (600 * SECOND)

/* A larger wr_id is likely an address, and so differs from run to run. */
#define MAX_PLAIN_WR_ID UINT64_C(0xffffff)

static uint64_t count_up(struct map *map, uint64_t key)
{
    uintptr_t count = (uintptr_t)map_get(map, key) + 1;

    map_put(map, key, (void *)count);
    return count;
}

static uint64_t qp_key(const struct event *event, uint64_t qpn)
{
    return hash64(hash64(event->process, event->context), qpn);
}

static uint32_t step_queue(uint32_t qp, bool receive)
{
    return qp * 2 + receive;
}

static uint64_t send_key(uint32_t host, uint32_t queue, uint64_t index)
{
    return hash64(hash64(host, queue), index);
}

static void describe_wr(const struct step_reader *reader, const struct event *event, uint64_t qpn,
                        uint64_t wr_id, bool receive, struct step *step)
{
    step->queue =
        step_queue((uint32_t)(uintptr_t)map_get(&reader->qps, qp_key(event, qpn)), receive);
    step->result = hash64(step->result, MIN(wr_id, MAX_PLAIN_WR_ID));
}

bool step_read(struct step_reader *reader, const struct event *event, struct step *step)
{
    const struct ibv_post_send_fields *send = AS(ibv_post_send, event);
    const struct ibv_post_recv_fields *receive = AS(ibv_post_recv, event);
    const struct ibv_poll_cq_fields *cqe = AS(ibv_poll_cq, event);

    if (event->kind >= CALL_KINDS || !event->thread || is_library_query(event))
        return false;
    *step = (struct step){event->host,
                          event->thread,
                          event->kind,
                          .result = call_result(event),
                          .true_ns = event->time_ns,
                          .next = NO_STEP};
    if (event->kind == EVENT_ibv_create_qp && !event_error(event)) {
        map_put(&reader->qps, qp_key(event, AS(ibv_create_qp, event)->qpn),
                (void *)(uintptr_t)count_up(&reader->counts, send_key(event->host, 0, 1)));
    } else if (event->kind == EVENT_ibv_post_send) {
        describe_wr(reader, event, send->qpn, send->wr_id, false, step);
        step->serial = send->serial;
        if (!send->error)
            step->index = count_up(&reader->counts, send_key(event->host, step->queue, 0));
    } else if (event->kind == EVENT_ibv_post_recv) {
        describe_wr(reader, event, receive->qpn, receive->wr_id, true, step);
        step->serial = receive->serial;
    } else if (event->kind == EVENT_ibv_poll_cq) {
        describe_wr(reader, event, cqe->qpn, cqe->wr_id, !cqe->status && cqe->opcode & IBV_WC_RECV,
                    step);
        step->was_awaited = cqe->empty_polls;
    }
    return true;
}

void step_reader_free(struct step_reader *reader)
{
    map_clear(&reader->qps);
    map_clear(&reader->counts);
}

struct script_reading {
    struct script *script;
    struct step_reader reader;
    struct map actors; /* by host and thread: the index, plus 1 */
    struct map begun;  /* by host and thread: when its open call began */
    struct map exits;  /* by process: when it ended */
    uint64_t recorded_ns, spaced_ns;
};

static uint64_t thread_of(uint32_t host, uint32_t thread)
{
    return (uint64_t)host << 32 | thread;
}

static uint64_t advance_clock(struct script_reading *reading, const struct event *event)
{
    uint64_t spacing_ns = event->time_ns - MIN(event->time_ns, reading->recorded_ns);

    reading->recorded_ns = event->time_ns;
    return reading->spaced_ns += MIN(MAX(spacing_ns, MIN_SPACING_NS), MAX_SPACING_NS);
}

static void drop_start(struct script *script, size_t kept)
{
    if (kept)
        memmove(script->steps, script->steps + script->count - kept, kept * sizeof(*script->steps));
    script->count = kept;
    script->lacks_start = true;
}

static void add_step(struct script_reading *reading, const struct event *event, struct step step)
{
    struct script *script = reading->script;
    uint64_t thread = thread_of(step.host, step.thread);

    if (!map_get(&reading->actors, thread)) {
        if (script->actor_count == MAX_ACTORS)
            return;
        APPEND(script->actors, script->actor_count,
               (struct actor){step.host, step.thread, event->process, NO_STEP, NO_STEP});
        map_put(&reading->actors, thread, (void *)script->actor_count);
    }
    if (script->count == MAX_STEPS)
        drop_start(script, MAX_STEPS / 2);
    step.time_ns = advance_clock(reading, event);
    step.began_ns = (uintptr_t)map_get(&reading->begun, thread);
    map_remove(&reading->begun, thread);
    APPEND(script->steps, script->count, step);
}

/* Each trace has its own gap, and the steps are of use only where all traces have them. */
static void read_event(struct script_reading *reading, const struct event *event, uint64_t number)
{
    struct step step;

    if (step_read(&reading->reader, event, &step)) {
        step.event = number;
        add_step(reading, event, step);
    } else if (event->kind == EVENT_call_begun) {
        map_put(&reading->begun, thread_of(event->host, event->thread),
                (void *)(uintptr_t)advance_clock(reading, event));
    } else if (event->kind == EVENT_process_exit || event->kind == EVENT_crash) {
        map_put(&reading->exits, event->process, (void *)(uintptr_t)advance_clock(reading, event));
    } else if (event->kind == EVENT_gap) {
        drop_start(reading->script, 0);
    }
}

static void add_last_steps(struct script_reading *reading)
{
    struct script *script = reading->script;

    for (const struct actor *actor = script->actors;
         actor && actor < script->actors + script->actor_count; actor++) {
        struct step last = {
            actor->host,
            actor->thread,
            .event = UINT64_MAX,
            .next = NO_STEP,
            .time_ns = (uintptr_t)map_get(&reading->exits, actor->process) ?: reading->spaced_ns,
            .began_ns = (uintptr_t)map_get(&reading->begun, thread_of(actor->host, actor->thread))};

        APPEND(script->steps, script->count, last);
    }
}

static void link_steps(struct script_reading *reading)
{
    struct script *script = reading->script;

    for (size_t i = 0; i < script->count; i++) {
        assert(script->steps);

        struct step *step = &script->steps[i];
        uintptr_t number =
            (uintptr_t)map_get(&reading->actors, thread_of(step->host, step->thread));
        struct actor *actor = &script->actors[number - 1];
        const struct step *previous = actor->last == NO_STEP ? NULL : &script->steps[actor->last];

        *(previous ? &script->steps[actor->last].next : &actor->first) = i;
        actor->last = i;
        if (step->index && !script->lacks_start)
            map_put(&script->sends, send_key(step->host, step->queue, step->index),
                    (void *)(i + 1));
        /* A completion that brought an event was there before that, whenever it was polled. */
        if (step->index)
            step->polled_ns = reading->spaced_ns;
        else if (step->kind == EVENT_ibv_get_cq_event)
            step->polled_ns = step->time_ns;
        else if (previous && !previous->index && previous->kind != EVENT_ibv_poll_cq)
            step->polled_ns = previous->polled_ns;
    }
}

static int by_event(const void *key, const void *element)
{
    const uint64_t *event = key;
    const struct step *step = element;

    return (*event > step->event) - (*event < step->event);
}

static struct step *step_of_event(const struct script *script, uint64_t event)
{
    return bsearch(&event, script->steps, script->count, sizeof(*script->steps), by_event);
}

static void time_sends(struct script *script, const struct run_summary *summary)
{
    for (size_t i = 0; i < summary->wr_count; i++) {
        const struct completed_wr *wr = &summary->wrs[i];
        const struct step *poll = step_of_event(script, wr->polled.event);
        struct step *send =
            step_of_event(script, wr->receive ? wr->sent.posted.event : wr->posted.event);

        if (!poll || !send)
            continue;

        uint64_t seen_ns = poll->polled_ns > send->time_ns ? poll->polled_ns : poll->time_ns;

        send->arrived_ns = MIN(send->arrived_ns ?: seen_ns, seen_ns);
        if (!wr->receive) {
            send->polled_ns = seen_ns;
            send->was_awaited = poll->was_awaited;
        }
    }
}

void script_read(struct script *script, struct merge *merge, uint64_t last_event,
                 const struct run_summary *summary)
{
    struct script_reading reading = {script};
    uint64_t number = 0, steps_after = 0;

    *script = (struct script){0};
    for (const struct event *event;
         steps_after < STEPS_AFTER_FAILURE && (event = merge_next(merge));) {
        read_event(&reading, event, ++number);
        steps_after += number > last_event && event->kind < CALL_KINDS;
    }
    script->first_timed = script->count - MIN(script->count, MAX_TIMED_STEPS);
    add_last_steps(&reading);
    link_steps(&reading);
    if (summary && script->count)
        time_sends(script, summary);
    step_reader_free(&reading.reader);
    map_clear(&reading.actors);
    map_clear(&reading.begun);
    map_clear(&reading.exits);
}

void script_free(struct script *script)
{
    free(script->steps);
    free(script->actors);
    map_clear(&script->sends);
}

size_t script_find_send(const struct script *script, uint32_t host, uint32_t qp, uint64_t index)
{
    uintptr_t found =
        (uintptr_t)map_get(&script->sends, send_key(host, step_queue(qp, false), index));

    return found ? found - 1 : NO_STEP;
}
