#include "sim/explore/fault_classes.h"

#include <inttypes.h>
#include <rdma/rdma_cma.h>

/* These bound the memory for a long run, and exceed the number of runs in any likely search. */
enum { MAX_INJECTION_TIMES = 1 << 16, MAX_FALLIBLE_CALLS = 1 << 20 };

/* Shorter than most QPs' retries, and longer than most. */
#define BLIP_NS (20 * MILLISECOND)
#define OUTAGE_NS (5 * SECOND)
/* Some QPs retry for hours. No program is expected to sit out more than this. */
#define MAX_OUTAGE_NS (30 * SECOND)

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

/* Reservoir sampling: where item `number`, from 1, goes in a full sample; or MAX_INJECTION_TIMES.
 */
static size_t sample_slot(uint64_t number)
{
    return hash64(0, number) % number < MAX_INJECTION_TIMES
               ? hash64(1, number) % MAX_INJECTION_TIMES
               : MAX_INJECTION_TIMES;
}

static void add_packet(struct fault_targets *targets, const struct event *event, uint64_t number)
{
    struct injection_time time = {event->time_ns,
                                  {event->host, (uint32_t)AS(packet, event)->to ?: event->host}};

    if (targets->time_count < MAX_INJECTION_TIMES)
        APPEND(targets->times, targets->time_count, time);
    else if (sample_slot(number) < MAX_INJECTION_TIMES)
        targets->times[sample_slot(number)] = time;
}

static void add_post(struct fault_targets *targets, struct moment moment, uint64_t number)
{
    if (targets->post_count < MAX_INJECTION_TIMES)
        APPEND(targets->posts, targets->post_count, moment);
    else if (sample_slot(number) < MAX_INJECTION_TIMES)
        targets->posts[sample_slot(number)] = moment;
}

static void learn_retries(struct fault_targets *targets, const struct ibv_modify_qp_fields *modify)
{
    enum { MAX_TIMEOUT = 31, MAX_RETRIES = 7 }; /* the widths of their fields */

    if (!modify->error && modify->timeout <= MAX_TIMEOUT && modify->retry_cnt <= MAX_RETRIES)
        targets->give_up_ns =
            MAX(targets->give_up_ns, (UINT64_C(4096) << modify->timeout) * (modify->retry_cnt + 1));
}

void fault_targets_learn(struct fault_targets *targets, const struct run_config *config,
                         struct trace_reader *reader)
{
    struct rc_qps qps = {0};
    struct map call_counts = {0}, senders = {0};
    struct injection_time connected = {0};
    const struct event *event;
    uint64_t packets = 0, posts = 0;

    targets->config = config;
    targets->connected_ns = NEVER;
    while (trace_read(reader, &event) == TRACE_EVENT) {
        uint32_t qp = rc_qps_follow(&qps, event);

        if (qp)
            add_post(targets, (struct moment){event->time_ns, event->host, qp}, ++posts);
        if (event->kind == EVENT_ibv_post_send)
            targets->connected_ns = MIN(targets->connected_ns, event->time_ns);
        if (event->kind == EVENT_ibv_modify_qp)
            learn_retries(targets, AS(ibv_modify_qp, event));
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
    targets->uses_cm = connected.time_ns;
    if (!targets->time_count && connected.time_ns) {
        APPEND(targets->times, targets->time_count, connected);
        targets->connected_ns = connected.time_ns;
    }
    map_clear(&qps.ordinals);
    if (targets->call_count)
        qsort(targets->calls, targets->call_count, sizeof(*targets->calls), by_ordinal);
    map_clear(&call_counts);
    map_clear(&senders);
}

void fault_targets_free(struct fault_targets *targets)
{
    free(targets->calls);
    free(targets->times);
    free(targets->posts);
}

uint64_t runs_to_fail_every_call(const struct fault_targets *targets, unsigned classes)
{
    if (!(classes & BIT(FAULT_CLASS_CALLS)))
        return 0;
    return 1 + targets->call_count * (uint64_t)__builtin_popcount(classes);
}

static void add_fatal_fault(struct trial *trial, uint64_t round, struct moment moment)
{
    static const char *const kinds[] = {"kill", "partition", "device-removed", "host-lost"};

    trial_add_rule(trial, "%s host=%u at=%" PRIu64 "ns optional", kinds[round % COUNT(kinds)],
                   moment.host, moment.time_ns);
}

/* Most outages outlast the retries, since only then does the program see an error. */
static uint64_t outage_ns(const struct fault_targets *targets, uint64_t round)
{
    uint64_t past_retries_ns = MIN(targets->give_up_ns + targets->give_up_ns / 4, MAX_OUTAGE_NS);
    const uint64_t lengths_ns[] = {OUTAGE_NS, MAX(past_retries_ns, BLIP_NS), BLIP_NS,
                                   MAX(past_retries_ns, OUTAGE_NS)};

    return lengths_ns[hash64(round, 1) % COUNT(lengths_ns)];
}

enum transient { QP_FAILS, REPLIES_LOST, DISCONNECT, PORT_DOWN, PARTITION, PAUSE, RESET, RESTART };

/* A kind that cannot apply gives way to one that breaks the connection by other means. */
static enum transient transient_kind(const struct fault_targets *targets, uint64_t round,
                                     struct moment moment)
{
    /* The first two are the sharpest: the request has not arrived, or it has and nobody knows. */
    static const enum transient kinds[] = {QP_FAILS,   REPLIES_LOST, QP_FAILS,  PORT_DOWN,
                                           DISCONNECT, QP_FAILS,     PARTITION, REPLIES_LOST,
                                           RESET,      RESTART,      PAUSE};
    const struct run_config *config = targets->config;
    enum transient kind = kinds[round % COUNT(kinds)];

    if ((kind == DISCONNECT && !targets->uses_cm) ||
        (kind == RESTART && !config->commands[moment.host - 1].restarts))
        kind = QP_FAILS;
    return kind == QP_FAILS && !moment.qp ? PORT_DOWN : kind;
}

static void add_transient_fault(struct trial *trial, const struct fault_targets *targets,
                                uint64_t round, struct moment moment)
{
    static const struct {
        const char *start; /* of the rule, up to the host's number */
        bool lasts;
    } rules[] = {[QP_FAILS] = {"timeout host"},          [REPLIES_LOST] = {"packet-loss to", true},
                 [DISCONNECT] = {"cm-disconnect host"},  [PORT_DOWN] = {"port-down host", true},
                 [PARTITION] = {"partition host", true}, [PAUSE] = {"pause host", true},
                 [RESET] = {"device-fatal host"},        [RESTART] = {"kill host"}};
    enum transient kind = transient_kind(targets, round, moment);
    char *more = NULL;

    if (kind == QP_FAILS)
        more = xasprintf(" qp=%u when=1", moment.qp);
    else if (rules[kind].lasts)
        more = xasprintf(" for=%" PRIu64 "ms", outage_ns(targets, round) / MILLISECOND);
    trial_add_rule(trial, "%s=%u at=%" PRIu64 "ns%s optional", rules[kind].start, moment.host,
                   moment.time_ns, more ?: "");
    free(more);
}

void trial_add_fault(struct trial *trial, const struct fault_targets *targets, uint64_t round,
                     struct moment moment)
{
    assert(trial->fault_class == FAULT_CLASS_FATAL || trial->fault_class == FAULT_CLASS_TRANSIENT);
    if (trial->fault_class == FAULT_CLASS_FATAL)
        add_fatal_fault(trial, round, moment);
    else
        add_transient_fault(trial, targets, round, moment);
}

/* Successive rounds try each kind of fault on each end of a connection. */
static void add_fault_evenly(struct trial *trial, const struct fault_targets *targets,
                             uint64_t round)
{
    const struct injection_time *time = &targets->times[hash64(round, 0) % targets->time_count];
    struct moment moment = {time->time_ns, time->hosts[round % COUNT(time->hosts)]};
    bool at_post = trial->fault_class == FAULT_CLASS_TRANSIENT && targets->post_count;

    if (at_post)
        moment = targets->posts[hash64(round, 0) % targets->post_count];
    trial_add_fault(trial, targets, at_post ? round : round / COUNT(time->hosts), moment);
    /* The time was taken from the default schedule, so the run must follow that until then. */
    trial->strategy = strategy_for_seed(trial->seed);
    trial->strategy.starts_ns = moment.time_ns;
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

    if (BIT(trial.fault_class) & TIMED_FAULT_CLASSES && targets->time_count)
        add_fault_evenly(&trial, targets, round);
    else if (trial.fault_class == FAULT_CLASS_CALLS && round < targets->call_count)
        add_failed_call(&trial, &targets->calls[round]);
    return trial;
}
