#include <inttypes.h>

#include "sim/explore/judge.h"
#include "sim/explore/shrink.h"
#include "sim/replay/follower.h"
#include "sim/replay/match.h"
#include "sim/replay/steering.h"

enum {
    /* Enough for nearly all of the timing scenarios, and seconds for a small program. */
    DEFAULT_SEEDS = 200,
    /* Long runs get fewer seeds, so that a search reads about this many events, in a minute. */
    SEARCH_EVENTS = 10000000,
    MIN_SEEDS = 8,
    /* Enough to keep some cores busy, and few enough that the script soon has its turn again. */
    SEEDS_PER_ROUND = 16,
};

/*
 * A program that waits by polling and sleeping may never hang provably, so a run ends after twice
 * the sum of the recording's length and this. It allows for the longest delay of a receive.
 */
#define TIME_SLACK_NS (5 * SECOND)

/* A candidate of the shrinker may be slower than the run that it comes from. */
#define CANDIDATE_SLACK_NS (200 * MILLISECOND)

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

/* After an error the survivors may poll until the time limit, which no candidate needs to see. */
static uint64_t time_for_candidates(const struct steering *steering)
{
    uint64_t limit_ns = steering->config->time_limit_ns;

    return event_of_failure(steering->recorded) == UINT64_MAX
               ? limit_ns
               : MIN(limit_ns, 2 * steering->latest.summary.last_activity_ns + CANDIDATE_SLACK_NS);
}

static bool shrink_latest(struct steering *steering)
{
    struct trial *trial = &steering->latest.trial;
    uint64_t limit_ns = steering->config->time_limit_ns;

    steering->config->time_limit_ns = time_for_candidates(steering);
    trial->default_schedule = true; /* no seed makes a choice in it any more */
    fit_max_delay(trial, steering->config);
    shrink(trial, &(struct shrink_config){
                      .run_candidates = run_candidates,
                      .context = steering,
                      .jobs = pool_size(steering->pool),
                      .max_runs = affordable_runs(steering, DEFAULT_SHRINK_RUNS),
                      .max_delay_ns = trial->max_delay_ns ?: steering->config->max_delay_ns});
    steering->config->time_limit_ns = limit_ns;
    fit_max_delay(trial, steering->config);
    return steering_run(steering);
}

/* A kill that the recording shows costs few runs, so it comes before the long search. */
static bool try_timing(struct steering *steering, uint64_t seeds)
{
    struct script_search *search = script_search_new(steering);
    bool came = try_recorded_pauses(steering) || try_plain_script(steering, search) ||
                try_recorded_order(steering) || try_late_receive(steering) ||
                try_late_peer(steering) || try_kills(steering) ||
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

static struct steering start_steering(struct run_config *config, struct recorded_run *recorded)
{
    return (struct steering){config, &recorded->summary, &recorded->script,
                             &recorded->summary.builds, pool_new(config, 0)};
}

void limit_virtual_time(struct run_config *config, const struct run_summary *recorded)
{
    config->time_limit_ns =
        MIN(config->time_limit_ns / 2, time_after(recorded->duration_ns, TIME_SLACK_NS)) * 2;
}

uint64_t default_run_reach(struct run_config *config, struct recorded_run *recorded)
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
