#include "sim/explore/fault_classes.h"

#include <inttypes.h>
#include <rdma/rdma_cma.h>

/* These bound the memory for a long run, and exceed the number of runs in any likely search. */
enum { MAX_INJECTION_TIMES = 1 << 16, MAX_FALLIBLE_CALLS = 1 << 20 };

struct fallible_call {
    uint32_t host, kind;
    uint64_t ordinal;  /* among its host's calls of this kind, from 1 */
    uint64_t position; /* among all calls */
    bool unconnected;  /* its host had sent no RDMA packet yet */
};

/* When two hosts exchanged data; or, if none ever do, when the last connection was made. */
struct injection_time {
    uint64_t time_ns;
    uint32_t hosts[2];
};

/* The first call of each kind comes first, so that a short search still covers every kind. */
static int by_ordinal(const void *left, const void *right)
{
    const struct fallible_call *a = left, *b = right;

    if (a->ordinal != b->ordinal)
        return a->ordinal < b->ordinal ? -1 : 1;
    return (a->position > b->position) - (a->position < b->position);
}

static void add_call(struct fault_targets *targets, const struct event *event, struct map *counts,
                     bool unconnected)
{
    uint64_t key = hash64(event->host, event->kind);
    uintptr_t ordinal = (uintptr_t)map_get(counts, key) + 1;
    /* The trace omits empty polls, which when= counts, so only the first poll can be aimed at. */
    bool can_fail = event->kind == EVENT_ibv_poll_cq ? ordinal == 1 : event_has_errno(event->kind);
    struct fallible_call call = {event->host, event->kind, ordinal, targets->call_count,
                                 unconnected};

    map_put(counts, key, (void *)ordinal);
    if (can_fail && targets->call_count < MAX_FALLIBLE_CALLS)
        APPEND(targets->calls, targets->call_count, call);
}

/* Keeps a uniform sample of the packets, by reservoir sampling. `number` counts from 1. */
static void add_packet(struct fault_targets *targets, const struct event *event, uint64_t number)
{
    struct injection_time time = {event->time_ns,
                                  {event->host, (uint32_t)AS(packet, event)->to ?: event->host}};

    if (targets->time_count < MAX_INJECTION_TIMES)
        APPEND(targets->times, targets->time_count, time);
    else if (hash64(0, number) % number < MAX_INJECTION_TIMES)
        targets->times[hash64(1, number) % MAX_INJECTION_TIMES] = time;
}

void fault_targets_learn(struct fault_targets *targets, struct trace_reader *reader)
{
    struct map call_counts = {0}, senders = {0};
    struct injection_time connected = {0};
    const struct event *event;
    uint64_t packets = 0;

    while (trace_read(reader, &event) == TRACE_EVENT) {
        if (event->kind < CALL_KINDS)
            add_call(targets, event, &call_counts, !map_get(&senders, event->host));
        if (event->kind == EVENT_rdma_get_cm_event &&
            AS(rdma_get_cm_event, event)->event == RDMA_CM_EVENT_ESTABLISHED)
            connected = (struct injection_time){event->time_ns,
                                                {event->host, connected.hosts[0] ?: event->host}};
        if (event->kind == EVENT_packet && !starts_with(event->text ?: "", "CM_")) {
            map_put(&senders, event->host, &senders); /* a set: any pointer but NULL will do */
            add_packet(targets, event, ++packets);
        }
    }
    if (!targets->time_count && connected.time_ns)
        APPEND(targets->times, targets->time_count, connected);
    if (targets->call_count)
        qsort(targets->calls, targets->call_count, sizeof(*targets->calls), by_ordinal);
    map_clear(&call_counts);
    map_clear(&senders);
}

void fault_targets_free(struct fault_targets *targets)
{
    free(targets->calls);
    free(targets->times);
}

uint64_t runs_to_fail_every_call(const struct fault_targets *targets, unsigned classes)
{
    if (!(classes & BIT(FAULT_CLASS_CALLS)))
        return 0;
    return 1 + targets->call_count * (uint64_t)__builtin_popcount(classes);
}

/* Successive rounds try each kind of fault on each end of a connection. */
static void add_fatal_fault(struct trial *trial, const struct fault_targets *targets,
                            uint64_t round)
{
    static const char *const kinds[] = {"kill", "partition", "device-removed", "host-lost"};
    const struct injection_time *time = &targets->times[hash64(round, 0) % targets->time_count];

    trial_add_rule(trial, "%s host=%u at=%" PRIu64 "ns optional",
                   kinds[round / COUNT(time->hosts) % COUNT(kinds)],
                   time->hosts[round % COUNT(time->hosts)], time->time_ns);
    /* The time was taken from the default schedule, so the run must follow that until then. */
    trial->seed_starts_ns = time->time_ns;
}

static void add_failed_call(struct trial *trial, const struct fallible_call *call)
{
    trial_add_rule(trial, "fail-call host=%u call=%s errno=ENOMEM when=%" PRIu64 " optional",
                   call->host, event_rows[call->kind].name, call->ordinal);
    trial->default_schedule = true;
    trial->unconnected_host = call->unconnected ? call->host : 0;
}

static enum fault_class nth_class(unsigned classes, uint64_t index)
{
    for (; index; index--)
        classes &= classes - 1; /* clears the lowest bit */
    return (enum fault_class)__builtin_ctz(classes);
}

struct trial trial_for_run(const struct fault_targets *targets, unsigned classes, uint64_t number)
{
    assert(classes & BIT(FAULT_CLASS_TIMING) && classes < BIT(FAULT_CLASSES));
    if (!number)
        return (struct trial){.fault_class = FAULT_CLASS_TIMING};

    uint64_t class_count = (uint64_t)__builtin_popcount(classes);
    uint64_t round = (number - 1) / class_count;
    struct trial trial = {.number = number,
                          .seed = round + 1,
                          .fault_class = nth_class(classes, (number - 1) % class_count)};

    if (trial.fault_class == FAULT_CLASS_FATAL && targets->time_count)
        add_fatal_fault(&trial, targets, round);
    else if (trial.fault_class == FAULT_CLASS_CALLS && round < targets->call_count)
        add_failed_call(&trial, &targets->calls[round]);
    return trial;
}
