/* What each seed runs into besides timing. The calm run says when and where that can be. */
#include <inttypes.h>
#include <rdma/rdma_cma.h>
#include <string.h>

#include "sim/explore/explore.h"

enum { MOST_MOMENTS = 1 << 16, MOST_CALLS = 1 << 20 };

static struct call_made {
    uint32_t host, kind;
    uint64_t ordinal, place;
    bool early;
} * calls;

/* When hosts were exchanging data; or, if they never do, when the last connection was made. */
static struct moment {
    uint64_t time_ns;
    uint32_t hosts[2];
} * moments;

static size_t call_count, moment_count;

/* The first call of each kind comes first, so that a short search still meets every kind. */
static int by_ordinal(const void *left, const void *right)
{
    const struct call_made *a = left, *b = right;

    return (a->ordinal > b->ordinal) - (a->ordinal < b->ordinal)
               ?: (a->place > b->place) - (a->place < b->place);
}

static void note_call(const struct event *event, struct map *counts, bool early)
{
    uint64_t key = hash64(event->host, event->kind);
    uintptr_t ordinal = (uintptr_t)map_get(counts, key) + 1;

    map_put(counts, key, (void *)ordinal);
    if (call_count < MOST_CALLS &&
        (event->kind == EVENT_ibv_poll_cq ? ordinal == 1 : event_has_errno(event->kind))) {
        struct call_made call = {event->host, event->kind, ordinal, call_count, early};

        APPEND(calls, call_count, call);
    }
}

static void note_packet(const struct event *event, uint64_t number)
{
    struct moment moment = {event->time_ns,
                            {event->host, (uint32_t)AS(packet, event)->to ?: event->host}};

    if (moment_count < MOST_MOMENTS)
        APPEND(moments, moment_count, moment);
    else if (hash64(0, number) % number < MOST_MOMENTS)
        moments[hash64(1, number) % MOST_MOMENTS] = moment;
}

void troubles_learn(const struct outcome *calm)
{
    struct trace_reader *reader = outcome_trace(calm);
    struct map counts = {0}, talking = {0};
    const struct event *event;
    struct moment connected = {0};
    uint64_t packets = 0;

    while (trace_read(reader, &event) == TRACE_EVENT) {
        if (event->kind < CALL_KINDS)
            note_call(event, &counts, !map_get(&talking, event->host));
        if (event->kind == EVENT_rdma_get_cm_event &&
            AS(rdma_get_cm_event, event)->event == RDMA_CM_EVENT_ESTABLISHED)
            connected =
                (struct moment){event->time_ns, {event->host, connected.hosts[0] ?: event->host}};
        if (event->kind != EVENT_packet || strncmp(event->text ?: "", "CM_", 3) == 0)
            continue;
        map_put(&talking, event->host, &talking);
        note_packet(event, ++packets);
    }
    if (!moment_count && connected.time_ns)
        APPEND(moments, moment_count, connected);
    if (call_count)
        qsort(calls, call_count, sizeof(*calls), by_ordinal);
    map_clear(&counts);
    map_clear(&talking);
    trace_reader_close(reader);
}

bool troubles_can_strike(void)
{
    return moment_count;
}

uint64_t troubles_runs_needed(unsigned troubles)
{
    return troubles & BIT(TROUBLE_CALLS) ? 1 + call_count * (uint64_t)__builtin_popcount(troubles)
                                         : 0;
}

/* Until the blow the run is calm, so that it falls where it was aimed. */
static void add_blow(struct trial *trial, uint64_t lap)
{
    static const char *const kinds[] = {"kill", "partition", "device-removed", "host-lost"};
    const struct moment *moment = &moments[hash64(lap, 0) % moment_count];

    snprintf(trial->rule, sizeof(trial->rule), "%s host=%u at=%" PRIu64 "ns optional",
             kinds[lap / 2 % COUNT(kinds)], moment->hosts[lap % 2], moment->time_ns);
    trial->calm_until_ns = moment->time_ns;
}

static void add_failed_call(struct trial *trial, const struct call_made *call)
{
    snprintf(trial->rule, sizeof(trial->rule),
             "fail-call host=%u call=%s errno=ENOMEM when=%" PRIu64 " optional", call->host,
             event_rows[call->kind].name, call->ordinal);
    trial->calm = true;
    trial->early_host = call->early ? call->host : 0;
}

/* The classes take turns, and each counts its own seeds, so that none of them skips a style. */
struct trial trial_for(uint64_t seed, unsigned troubles)
{
    uint64_t classes = (uint64_t)__builtin_popcount(troubles), lap = (seed - 1) / classes;
    struct trial trial = {.seed = seed ? lap + 1 : 0};

    for (uint64_t left = seed ? (seed - 1) % classes : 0;
         !(troubles & BIT(trial.trouble)) || left--;)
        trial.trouble++;
    if (trial.trouble == TROUBLE_FATAL && moment_count)
        add_blow(&trial, lap);
    else if (trial.trouble == TROUBLE_CALLS && lap < call_count)
        add_failed_call(&trial, &calls[lap]);
    trial.number = seed;
    return trial;
}
