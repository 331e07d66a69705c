/* The search itself: which runs are made, and what is done with the failures. */
#include "sim/explore/explore.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "sim/core/result.h"
#include "sim/sched/task.h"

enum { USUAL_RUNS = 500, KEPT_EXAMPLES = 4, FEW_DEPARTURES = 2, MOST_SHRUNK = 20 };

/* The failures of one cause. */
static struct group {
    char *cause;
    uint64_t count;
    bool replayable;
    struct trial examples[KEPT_EXAMPLES]; /* those with the lowest seeds, in order */
} * groups;

static size_t group_count;
static uint64_t runs_done, failures, *firings;

static void add_failure(const struct outcome *outcome)
{
    struct group *group = groups;

    while (group < groups + group_count && strcmp(group->cause, outcome->cause) != 0)
        group++;
    if (group == groups + group_count) {
        APPEND(groups, group_count,
               (struct group){xasprintf("%s", outcome->cause), .replayable = true});
        group = &groups[group_count - 1];
    }

    size_t place = MIN(group->count, KEPT_EXAMPLES);

    /* Pids and addresses seldom matter to a failure. A run that the wall clock ended is no use. */
    group->replayable &= (uint64_t)json_integer_value(json_object_get(outcome->result, "wall_ns")) <
                         pool_config()->wall_limit_ns;
    for (; place && group->examples[place - 1].number > outcome->trial.number; place--)
        if (place < KEPT_EXAMPLES)
            group->examples[place] = group->examples[place - 1];
    if (place < KEPT_EXAMPLES)
        group->examples[place] = outcome->trial;
    group->count++;
    failures++;
}

static void count(const struct outcome *outcome)
{
    const json_t *faults = json_object_get(outcome->result, "faults");

    runs_done += outcome->result != NULL;
    for (size_t i = 0; i < pool_config()->rule_count; i++)
        firings[i] +=
            (uint64_t)json_integer_value(json_object_get(json_array_get(faults, i), "fired"));
    if (outcome->cause)
        add_failure(outcome);
}

static void show_progress(uint64_t runs)
{
    static uint64_t next_ns;

    if (wall_ns() < next_ns || !isatty(STDERR_FILENO))
        return;
    next_ns = wall_ns() + 100 * MILLISECOND;
    fprintf(stderr, "\r\033[Krdmasim: %" PRIu64, runs_done);
    if (runs != UINT64_MAX)
        fprintf(stderr, " of %" PRIu64, runs);
    fprintf(stderr, " runs, %" PRIu64 " failed, %zu cause%s", failures, group_count,
            group_count == 1 ? "" : "s");
}

static void sweep(const struct search *search, uint64_t runs)
{
    uint64_t until_ns = time_after(wall_ns(), search->time_ns);
    struct outcome outcome;

    for (uint64_t next = 0;;) {
        for (; next < runs && pool_has_room() && !pool_was_interrupted() && wall_ns() < until_ns;
             next++) {
            struct trial trial = trial_for(search->first_seed + next, search->troubles);

            pool_start(&trial, false, false);
        }
        if (!pool_take(&outcome))
            break;
        count(&outcome);
        outcome_free(&outcome);
        show_progress(runs);
    }
    if (isatty(STDERR_FILENO))
        fputs("\r\033[K", stderr);
}

static int by_first_seed(const void *left, const void *right)
{
    const struct group *a = left, *b = right;

    return (a->examples->number > b->examples->number) -
           (a->examples->number < b->examples->number);
}

static struct trial smallest_of(const struct group *group, bool in_earnest)
{
    struct trial best =
        group->replayable ? shrink(group->examples, group->cause, in_earnest) : group->examples[0];

    for (size_t i = 1; in_earnest && i < MIN(group->count, KEPT_EXAMPLES) &&
                       best.departure_count >= FEW_DEPARTURES && !pool_was_interrupted();
         i++) {
        struct trial other = shrink(&group->examples[i], group->cause, true);
        bool better = other.calm && other.departure_count < best.departure_count;

        free(better ? best.departures : other.departures);
        best = better ? other : best;
    }
    return best;
}

/* After Ctrl-C nothing more is shrunk, but all that was found is still saved. */
static json_t *save_all(const struct search *search, bool *interrupted)
{
    json_t *entries = json_array();

    if (group_count)
        qsort(groups, group_count, sizeof(*groups), by_first_seed);
    for (size_t i = 0; i < group_count; i++) {
        *interrupted |= pool_was_interrupted();
        pool_resume();

        struct trial trial = smallest_of(&groups[i], !*interrupted && i < MOST_SHRUNK);

        *interrupted |= pool_was_interrupted();
        pool_resume();
        json_array_append_new(entries, save_failure(search, &trial, groups[i].examples->number,
                                                    groups[i].count, runs_done));
        free(trial.departures);
    }
    *interrupted |= pool_was_interrupted();
    return entries;
}

static uint64_t runs_wanted(const struct search *search)
{
    if (search->troubles & (BIT(TROUBLE_FATAL) | BIT(TROUBLE_CALLS))) {
        struct outcome calm = pool_run(&(struct trial){0}, true, false);

        if (calm.result)
            troubles_learn(&calm);
        outcome_free(&calm);
        if (search->troubles & BIT(TROUBLE_FATAL) && !troubles_can_strike())
            log_msg("--faults fatal finds no moment to strike: the calm run has no RDMA traffic");
    }
    if (search->runs || search->time_ns != NEVER)
        return search->runs ?: UINT64_MAX;
    return MAX(USUAL_RUNS, troubles_runs_needed(search->troubles));
}

int explore(const struct search *search)
{
    bool interrupted = false;

    firings = xzalloc(pool_config()->rule_count * sizeof(*firings));
    sweep(search, runs_wanted(search));

    json_t *result = json_pack("{sI so}", "runs", (json_int_t)runs_done, "failures",
                               save_all(search, &interrupted));

    for (size_t i = 0; i < pool_config()->rule_count; i++)
        if (!firings[i] && !rule_has_key(&pool_config()->rules[i], KEY_OPTIONAL))
            log_msg("the rule '%s' never fired", pool_config()->rules[i].text);
    log_msg("%s%" PRIu64 " of %" PRIu64 " runs failed%s", interrupted ? "interrupted; " : "",
            failures, runs_done, group_count > 1 ? xasprintf(", for %zu causes", group_count) : "");
    if (!write_json(result, pool_config()->json_fd, pool_config()->json_path))
        return EXIT_TOOL_ERROR;
    return group_count ? EXIT_PROGRAMS_FAILED : (interrupted ? 128 + SIGINT : EXIT_PASS);
}
