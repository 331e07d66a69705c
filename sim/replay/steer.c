#include <infiniband/verbs.h>
#include <inttypes.h>

#include "sim/explore/judge.h"
#include "sim/explore/shrink.h"
#include "sim/replay/follower.h"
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
    /* The first round of a loop is often special. */
    CALLS_TRIED_AFTER_GAP = 2,
    /* Enough to keep some cores busy, and few enough that the script soon has its turn again. */
    SEEDS_PER_ROUND = 16,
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

/* After a gap no ordinal is known, so the first calls from the same site stand in. */
static bool try_pause(struct steering *steering, struct call_mark call)
{
    uint64_t delay_ns = MIN(call.pause_ns, MAX_PAUSE_NS);

    if (!steering->recorded->has_gap)
        return try_delay(steering, &call, delay_ns);
    for (call.ordinal = 1; call.ordinal <= CALLS_TRIED_AFTER_GAP; call.ordinal++)
        if (try_delay(steering, &call, delay_ns))
            return true;
    return false;
}

static bool try_recorded_pauses(struct steering *steering)
{
    const struct call_mark *pauses = steering->recorded->pauses;

    for (const struct call_mark *call = pauses;
         call < pauses + MAX_PAUSES && call->pause_ns && !steering->out_of_time; call++)
        if (try_pause(steering, *call))
            return true;
    return false;
}

static bool run_candidates(void *context, const struct trial *candidates, size_t count,
                           bool *reproduced)
{
    struct steering *steering = context;
    struct outcome outcome;

    for (size_t i = 0; i < count; i++)
        pool_start(steering->pool, &candidates[i], DETAIL_TRACE, i);
    while (pool_wait(steering->pool, &outcome)) {
        reproduced[outcome.tag] = steering_judge(steering, &outcome);
        outcome_free(&outcome);
    }
    return !steering->out_of_time;
}

/* The lowest seed that brings the failure is taken, whatever the number of jobs. */
static bool try_seeds(struct steering *steering, uint64_t first, size_t count)
{
    size_t jobs = pool_size(steering->pool);
    struct trial trials[SEEDS_PER_ROUND];
    bool reproduced[SEEDS_PER_ROUND];

    for (size_t i = 0; i < count; i++)
        trials[i] = (struct trial){.number = first + i, .seed = first + i};
    for (size_t done = 0; done < count && !steering->out_of_time; done += jobs) {
        size_t size = MIN(jobs, count - done);

        run_candidates(steering, trials + done, size, reproduced);
        steering->latest.seeds_tried += size;
        for (size_t i = 0; i < size; i++)
            if (reproduced[i])
                return steering_adopt(steering, &trials[done + i]);
    }
    return false;
}

static uint64_t affordable_runs(const struct steering *steering, uint64_t wanted)
{
    return MIN(wanted, MAX(MIN_SEEDS, SEARCH_EVENTS / (steering->latest.summary.event_count + 1)));
}

/* Seeds and variations of the script take turns, since each finds what the other misses. */
static bool try_search(struct steering *steering, struct script_search *search, uint64_t seeds)
{
    for (uint64_t done = 0; done < seeds && !steering->out_of_time; done += SEEDS_PER_ROUND) {
        size_t count = MIN(SEEDS_PER_ROUND, seeds - done);

        for (size_t i = 0; i < count && !steering->out_of_time; i++)
            if (try_varied_script(steering, search))
                return true;
        if (try_seeds(steering, done + 1, count))
            return true;
    }
    return false;
}

static void fit_max_delay(struct trial *trial, const struct run_config *config)
{
    trial->max_delay_ns = 0;
    for (size_t i = 0; i < trial->choice_count; i++)
        if (trial->choices[i].value > MAX(trial->max_delay_ns, config->max_delay_ns))
            trial->max_delay_ns = trial->choices[i].value;
}

static bool shrink_latest(struct steering *steering)
{
    struct trial *trial = &steering->latest.trial;

    trial->default_schedule = true; /* no seed makes a choice in it any more */
    fit_max_delay(trial, steering->config);
    shrink(trial, &(struct shrink_config){
                      .run_candidates = run_candidates,
                      .context = steering,
                      .jobs = pool_size(steering->pool),
                      .max_runs = affordable_runs(steering, DEFAULT_SHRINK_RUNS),
                      .max_delay_ns = trial->max_delay_ns ?: steering->config->max_delay_ns});
    fit_max_delay(trial, steering->config);
    return steering_run(steering);
}

/* A kill that the recording shows costs few runs, so it comes before the long search. */
static bool try_timing(struct steering *steering, uint64_t seeds)
{
    struct script_search *search = script_search_new(steering);
    bool came = try_recorded_pauses(steering) || try_plain_script(steering, search) ||
                try_recorded_order(steering) || try_late_receive(steering) || try_kills(steering) ||
                try_kills_in_script(steering, search) ||
                try_search(steering, search, seeds ?: affordable_runs(steering, DEFAULT_SEEDS));

    script_search_free(search);
    return came && shrink_latest(steering);
}

/*
 * What the survivors do when a hung process is killed is only the end of the story. So the hang
 * must come first. A program that does not hang has ended before the kill, and passes the plan.
 */
static bool try_hang_and_kill(struct steering *steering, const struct run_summary *before_kill,
                              uint64_t seeds)
{
    const struct run_summary *whole = steering->recorded;

    steering->recorded = before_kill;

    bool hangs = steering_run(steering) || try_timing(steering, seeds);

    steering->recorded = whole;
    return hangs && try_kill_after_hang(steering);
}

static enum replay_outcome find_failure(struct steering *steering,
                                        const struct recorded_run *recorded, uint64_t seeds)
{
    if (steering_run(steering) || try_recorded_faults(steering) ||
        (recorded->before_kill.event_count &&
         try_hang_and_kill(steering, &recorded->before_kill, seeds)) ||
        try_timing(steering, seeds) || try_packet_loss(steering))
        return REPLAY_REPRODUCED;
    return try_imitation(steering) ? REPLAY_IMITATED : REPLAY_NOT_REPRODUCED;
}

static struct steering start_steering(const struct run_config *config,
                                      struct recorded_run *recorded)
{
    return (struct steering){config, &recorded->summary, &recorded->script,
                             &recorded->summary.builds, pool_new(config, 0)};
}

void limit_virtual_time(struct run_config *config, const struct run_summary *recorded)
{
    config->time_limit_ns =
        MIN(config->time_limit_ns / 2, time_after(recorded->duration_ns, TIME_SLACK_NS)) * 2;
}

uint64_t default_run_reach(const struct run_config *config, struct recorded_run *recorded)
{
    struct steering steering = start_steering(config, recorded);
    bool matches = steering_run(&steering);
    struct script replayed;

    read_script_of(&steering.latest.outcome, &replayed);

    uint64_t reach = matches ? UINT64_MAX : count_shared_calls(&recorded->script, &replayed);

    script_free(&replayed);
    steered_run_free(&steering.latest);
    pool_free(steering.pool);
    return reach;
}

struct steered_run steer(struct run_config *config, struct recorded_run *recorded, uint64_t seeds)
{
    struct steering steering = start_steering(config, recorded);
    char *failure = describe_failure(&recorded->summary);

    if (failure) {
        steering.latest.how = find_failure(&steering, recorded, seeds);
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
