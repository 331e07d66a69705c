#include <infiniband/verbs.h>
#include <inttypes.h>

#include "sim/explore/judge.h"
#include "sim/explore/shrink.h"
#include "sim/explore/shrink_failure.h"
#include "sim/replay/match.h"
#include "sim/replay/steering.h"

enum {
    /* A delay shifts what follows it, so ordering takes several rounds, and may never settle. */
    MAX_ORDER_ROUNDS = 12,
    /* Keeps the plan and the trace's header to a size that is quick to read. */
    MAX_ORDER_DELAYS = 5000,
    /* Enough for nearly all of the timing scenarios, and seconds for a small program. */
    DEFAULT_SEEDS = 200,
    /* Long runs get fewer seeds, so that a search reads about this many events, in a minute. */
    SEARCH_EVENTS = 10000000,
    MIN_SEEDS = 8,
};

/* Added to a delay, so that the completion lands clearly after the one that must come first. */
#define ORDER_MARGIN_NS (3 * MICROSECOND)

/* RNR retries run out within 100 ms with the usual timers, and within 5 s with the longest. */
#define SHORT_RECEIVE_DELAY_NS (100 * MILLISECOND)
#define LONG_RECEIVE_DELAY_NS (5 * SECOND)

/*
 * A program that waits by polling and sleeping may never hang provably, so a run ends after twice
 * the sum of the recording's length and this. It allows for the longest delay of a receive.
 */
#define TIME_SLACK_NS LONG_RECEIVE_DELAY_NS

/* Longer than programs' usual deadlines. It also bounds what a damaged trace can ask for. */
#define MAX_PAUSE_NS (600 * SECOND)

static void open_trace_of(const struct outcome *outcome, struct merge *merge, struct stacks *stacks)
{
    *merge = (struct merge){.stacks = stacks};
    merge_add(merge, "", outcome_open_trace(outcome));
}

/* Returns whether the run has all of the recorded failure. */
static bool summarize(struct steering *steering, const struct outcome *outcome,
                      struct run_summary *summary)
{
    struct stacks stacks = {0};
    struct merge merge;

    if (!outcome->result)
        die("interrupted");
    if ((uint64_t)json_integer_value(json_object_get(outcome->result, "wall_ns")) >=
        steering->config->wall_limit_ns)
        steering->out_of_time = true;
    open_trace_of(outcome, &merge, &stacks);
    run_summary_read(summary, &merge,
                     (struct checks_config){
                         .enabled = true, .simulated = true, .all_hosts = true, .stacks = &stacks});
    merge_close(&merge);
    stacks_free(&stacks);

    char *missing = describe_missing(steering->recorded, summary);
    bool matches = !missing;

    free(missing);
    return matches;
}

bool steering_run(struct steering *steering)
{
    struct steered_run *latest = &steering->latest;

    if (latest->outcome.result) {
        outcome_free(&latest->outcome);
        run_summary_free(&latest->summary);
    }
    latest->outcome = pool_run(steering->pool, &latest->trial, DETAIL_TRACE);
    return summarize(steering, &latest->outcome, &latest->summary);
}

void steering_undo(struct steering *steering, const struct trial *before)
{
    struct trial *trial = &steering->latest.trial;

    trial->rule_count = before->rule_count;
    trial->choice_count = before->choice_count;
    trial->max_delay_ns = before->max_delay_ns;
    steering_run(steering);
}

bool steering_find_call(const struct steering *steering, const struct call_mark *call,
                        struct choice_name *point, uint64_t *time_ns)
{
    struct map calls_by_thread = {0}, times_by_thread = {0};
    struct stacks stacks = {0};
    struct merge merge;
    uint64_t number = 0, ordinal = 0;
    bool found = false;

    open_trace_of(&steering->latest.outcome, &merge, &stacks);
    for (const struct event *event; !found && (event = merge_next(&merge));) {
        bool is_wanted = ++number == call->event && !call->kind;

        if (event->host != call->host || event->kind >= CALL_KINDS)
            continue;

        /* One call gives an event for each WR of its list, and these have the same time. */
        uint64_t key = hash64(event->thread, event->kind);
        bool is_new = (uintptr_t)map_get(&times_by_thread, key) != event->time_ns;
        uintptr_t calls = (uintptr_t)map_get(&calls_by_thread, key) + is_new;

        map_put(&times_by_thread, key, (void *)event->time_ns);
        map_put(&calls_by_thread, key, (void *)calls);
        found = is_wanted || (event->kind == call->kind && ++ordinal == call->ordinal);
        *point =
            (struct choice_name){CHOICE_BEFORE, event->host, event->thread, event->kind, calls};
        *time_ns = event->time_ns;
    }
    map_clear(&calls_by_thread);
    map_clear(&times_by_thread);
    merge_close(&merge);
    stacks_free(&stacks);
    return found;
}

/*
 * Makes a WR complete later, and returns false if it cannot. A receive is delayed at its sender,
 * since nothing may overtake the completion of a message that has arrived.
 */
static bool delay_completion(struct forced_choices *delays, const struct completed_wr *wr,
                             uint64_t by_ns)
{
    struct choice_name name = {CHOICE_SENT, wr->posted.host, wr->qp, 0, wr->index};

    if (wr->receive)
        name = (struct choice_name){CHOICE_FETCH, wr->sent.posted.host, wr->sent.qp, 0,
                                    wr->sent.index};

    const struct forced_choice *earlier = forced_find(delays, name);

    if (!name.ordinal || (!earlier && delays->count == MAX_ORDER_DELAYS))
        return false;
    forced_add(delays, name, (earlier ? earlier->value : 0) + by_ns + ORDER_MARGIN_NS);
    return true;
}

/* Counts the completions that came too early. With `delays`, counts those that it could delay. */
static size_t compare_order(const struct run_summary *recorded, const struct run_summary *replayed,
                            struct forced_choices *delays)
{
    uint64_t until = recorded->failure_count ? recorded->failures->event : UINT64_MAX;
    struct map last_by_cq = {0}; /* of the WRs seen so far, the one that the replay polled last */
    size_t count = 0;

    /* After a gap the WRs' indexes are unknown. */
    if (recorded->has_gap)
        return 0;
    for (size_t i = 0; i < recorded->wr_count && recorded->wrs[i].polled.event < until; i++) {
        const struct completed_wr *original = &recorded->wrs[i];
        uint64_t cq = hash64(original->posted.host, original->cq);
        const struct completed_wr *wr = run_summary_find_wr(replayed, original);
        const struct completed_wr *last = map_get(&last_by_cq, cq);

        if (!wr || !original->signalled)
            continue;
        if (!last || wr > last) /* both point into one array, which is in polling order */
            map_put(&last_by_cq, cq, (void *)wr);
        else if (!delays || delay_completion(delays, wr, last->polled.time_ns - wr->polled.time_ns))
            count++;
    }
    map_clear(&last_by_cq);
    return count;
}

size_t count_out_of_order(const struct run_summary *recorded, const struct run_summary *replayed)
{
    return compare_order(recorded, replayed, NULL);
}

static bool try_recorded_order(struct steering *steering)
{
    struct steered_run *latest = &steering->latest;
    struct forced_choices delays = {0};
    bool matches = false;

    for (int round = 0; round < MAX_ORDER_ROUNDS && !matches &&
                        compare_order(steering->recorded, &latest->summary, &delays);
         round++) {
        trial_free(&latest->trial);
        trial_add_choices(&latest->trial, &delays);
        matches = steering_run(steering);
    }
    free(delays.rows);
    map_clear(&delays.by_key);
    return matches;
}

static void add_delay(struct steering *steering, struct choice_name point, uint64_t delay_ns)
{
    struct trial *trial = &steering->latest.trial;

    APPEND(trial->choices, trial->choice_count, (struct trial_choice){point, delay_ns});
    if (delay_ns > MAX(trial->max_delay_ns, steering->config->max_delay_ns))
        trial->max_delay_ns = delay_ns;
}

static bool try_delay(struct steering *steering, const struct call_mark *call, uint64_t delay_ns)
{
    const struct trial before = steering->latest.trial;
    struct choice_name point;
    uint64_t time_ns;

    if (!steering_find_call(steering, call, &point, &time_ns))
        return false;
    add_delay(steering, point, delay_ns);
    if (steering_run(steering))
        return true;
    steering_undo(steering, &before);
    return false;
}

/* For a message that found no receive: the receive that takes it in the replay is posted late. */
static bool try_late_receive(struct steering *steering)
{
    const struct run_summary *recorded = steering->recorded, *replayed = &steering->latest.summary;

    for (size_t i = 0; i < recorded->failure_count; i++) {
        const struct failed_op *op = &recorded->failures[i];
        const struct completed_wr *receive =
            run_summary_receive_of(replayed, run_summary_find_wr(replayed, &op->wr));

        if (op->call || op->error != IBV_WC_RNR_RETRY_EXC_ERR || !receive)
            continue;

        const struct call_mark post = {.host = receive->posted.host,
                                       .event = receive->posted.event};

        return try_delay(steering, &post, SHORT_RECEIVE_DELAY_NS) ||
               try_delay(steering, &post, LONG_RECEIVE_DELAY_NS);
    }
    return false;
}

static bool try_recorded_pauses(struct steering *steering)
{
    const struct call_mark *pauses = steering->recorded->pauses;

    for (const struct call_mark *call = pauses;
         call < pauses + MAX_PAUSES && call->pause_ns && !steering->out_of_time; call++)
        if (try_delay(steering, call, MIN(call->pause_ns, MAX_PAUSE_NS)))
            return true;
    return false;
}

static bool run_candidates(void *context, const struct trial *candidates, size_t count,
                           bool *reproduced)
{
    struct steering *steering = context;
    struct run_summary summary;
    struct outcome outcome;

    for (size_t i = 0; i < count; i++)
        pool_start(steering->pool, &candidates[i], DETAIL_TRACE, i);
    while (pool_wait(steering->pool, &outcome)) {
        reproduced[outcome.tag] = summarize(steering, &outcome, &summary);
        run_summary_free(&summary);
        outcome_free(&outcome);
    }
    return !steering->out_of_time;
}

/* The lowest seed that brings the failure, whatever the number of jobs; or 0. */
static uint64_t find_seed(struct steering *steering, uint64_t last)
{
    size_t jobs = pool_size(steering->pool);
    struct trial *trials = xzalloc(jobs * sizeof(*trials));
    bool *reproduced = xzalloc(jobs);
    uint64_t found = 0;

    for (uint64_t seed = 1; seed <= last && !found && !steering->out_of_time; seed += jobs) {
        size_t count = MIN(jobs, last - seed + 1);

        for (size_t i = 0; i < count; i++)
            trials[i] = (struct trial){.number = seed + i, .seed = seed + i};
        run_candidates(steering, trials, count, reproduced);
        steering->latest.seeds_tried += count;
        for (size_t i = count; i--;)
            found = reproduced[i] ? seed + i : found;
    }
    free(trials);
    free(reproduced);
    return found;
}

static void shrink_latest(struct steering *steering, uint64_t max_runs)
{
    struct trial *trial = &steering->latest.trial;

    trial->default_schedule = true; /* no seed makes a choice in it any more */
    shrink(trial, &(struct shrink_config){.run_candidates = run_candidates,
                                          .context = steering,
                                          .jobs = pool_size(steering->pool),
                                          .max_runs = max_runs,
                                          .max_delay_ns = trial->max_delay_ns
                                                              ?: steering->config->max_delay_ns});
}

static bool try_seeds(struct steering *steering, uint64_t seeds)
{
    struct steered_run *latest = &steering->latest;
    uint64_t seed = find_seed(steering, seeds);
    struct trial before = latest->trial;

    if (!seed)
        return false;
    latest->trial = shrink_failure(steering->pool, steering->config,
                                   &(struct trial){.number = seed, .seed = seed}, "", 0);
    trial_free(&before);
    return steering_run(steering);
}

static uint64_t affordable_runs(const struct steering *steering, uint64_t wanted)
{
    return MIN(wanted, MAX(MIN_SEEDS, SEARCH_EVENTS / (steering->latest.summary.event_count + 1)));
}

static enum replay_outcome find_failure(struct steering *steering, uint64_t seeds)
{
    if (steering_run(steering) || try_recorded_faults(steering))
        return REPLAY_REPRODUCED;
    if (try_recorded_order(steering) || try_late_receive(steering) ||
        try_recorded_pauses(steering) ||
        try_seeds(steering, seeds ?: affordable_runs(steering, DEFAULT_SEEDS))) {
        shrink_latest(steering, affordable_runs(steering, DEFAULT_SHRINK_RUNS));
        return steering_run(steering) ? REPLAY_REPRODUCED : REPLAY_NOT_REPRODUCED;
    }
    if (try_outside_events(steering))
        return REPLAY_REPRODUCED;
    return try_imitation(steering) ? REPLAY_IMITATED : REPLAY_NOT_REPRODUCED;
}

struct steered_run steer(struct run_config *config, const struct run_summary *recorded,
                         uint64_t seeds)
{
    struct steering steering = {config, recorded, pool_new(config, 0)};
    char *failure = describe_failure(recorded);

    config->time_limit_ns =
        MIN(config->time_limit_ns / 2, time_after(recorded->duration_ns, TIME_SLACK_NS)) * 2;
    if (failure) {
        steering.latest.how = find_failure(&steering, seeds);
    } else {
        steering_run(&steering);
        try_recorded_order(&steering);
    }
    if (strcmp(json_member_text(steering.latest.outcome.result, "verdict"), "timeout") == 0)
        APPEND(config->plan, config->plan_lines,
               xasprintf("time-limit %" PRIu64 "ns", config->time_limit_ns));
    free(failure);
    pool_free(steering.pool);
    return steering.latest;
}

void steered_run_free(struct steered_run *steered)
{
    trial_free(&steered->trial);
    outcome_free(&steered->outcome);
    run_summary_free(&steered->summary);
}
