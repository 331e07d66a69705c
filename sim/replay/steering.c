#include "sim/replay/steering.h"

#include "sim/explore/shrink_failure.h"
#include "sim/replay/match.h"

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
                         .enabled = true, .simulated = true, .all_hosts = true, .stacks = &stacks},
                     steering->builds, UINT64_MAX);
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

bool steering_judge(struct steering *steering, const struct outcome *outcome)
{
    struct run_summary summary;
    bool matches = summarize(steering, outcome, &summary);

    run_summary_free(&summary);
    return matches;
}

bool steering_adopt(struct steering *steering, const struct trial *trial)
{
    struct trial *latest = &steering->latest.trial;

    trial_free(latest);
    *latest = shrink_failure(steering->pool, steering->config, trial, "", 0);
    latest->guide = NULL;
    return steering_run(steering);
}

void steering_undo(struct steering *steering, const struct trial *before)
{
    struct trial *trial = &steering->latest.trial;

    trial->seed = before->seed;
    trial->rule_count = before->rule_count;
    trial->choice_count = before->choice_count;
    trial->max_delay_ns = before->max_delay_ns;
    steering_run(steering);
}

/* After a gap, a call's ordinal counts only those from its own site. */
static bool is_candidate(const struct steering *steering, const struct call_mark *call,
                         const struct stacks *stacks, const struct event *event)
{
    return !steering->recorded->has_gap ||
           may_be_same_site(call->site, site_of(stacks, event->stack, steering->builds));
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
        found = is_wanted ||
                (event->kind == call->kind && is_candidate(steering, call, &stacks, event) &&
                 ++ordinal == call->ordinal);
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

void read_script_of(const struct outcome *outcome, struct script *script)
{
    struct stacks stacks = {0};
    struct merge merge;

    open_trace_of(outcome, &merge, &stacks);
    script_read(script, &merge, UINT64_MAX, NULL);
    merge_close(&merge);
    stacks_free(&stacks);
}
