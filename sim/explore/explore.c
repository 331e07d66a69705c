#include "sim/explore/explore.h"

#include <inttypes.h>
#include <signal.h>
#include <unistd.h>

#include "shim/abi/host_state.h"
#include "sim/core/result.h"
#include "sim/explore/fault_classes.h"
#include "sim/explore/save.h"
#include "sim/explore/shrink_failure.h"

enum {
    /* Several times what the hardest scenario needs, yet only seconds for a small program. */
    DEFAULT_RUNS = 500,
    /* One seed may reach a failure in a roundabout way, so a few are kept to shrink from. */
    MAX_EXAMPLES = 4,
    /* With so few choices a plan can hardly improve, so no further example is shrunk. */
    FEW_ENOUGH_CHOICES = 1,
    /* Bounds the time spent on a program that fails in many ways. The rest are saved unshrunk. */
    MAX_CAUSES_SHRUNK = 20,
    /* As a shell reports a command that Ctrl-C ended. */
    EXIT_INTERRUPTED = 128 + SIGINT,
};

/* Often enough to look live, and seldom enough to cost nothing. */
#define PROGRESS_INTERVAL_NS (100 * MILLISECOND)
#define ERASE_LINE "\r\033[K"
#define UNLIMITED_RUNS UINT64_MAX

/* The failures that have one cause. */
struct failure_group {
    char *cause;
    uint64_t count;
    bool hit_wall_limit;                 /* real time ended one of them, so it may not repeat */
    struct trial examples[MAX_EXAMPLES]; /* those with the lowest numbers, in order */
};

struct search {
    const struct run_config *config;
    const struct search_config *options;
    struct pool *pool;
    struct fault_targets targets;
    struct failure_group *groups;
    size_t group_count;
    uint64_t runs_done, runs_failed;
    bool rule_fired[MAX_RULES]; /* in any run, for each of the user's rules */
    uint64_t next_progress_ns;
    bool interrupted;
};

static struct failure_group *group_for(struct search *search, const char *cause)
{
    for (size_t i = 0; i < search->group_count; i++)
        if (strcmp(search->groups[i].cause, cause) == 0)
            return &search->groups[i];
    APPEND(search->groups, search->group_count, (struct failure_group){xasprintf("%s", cause)});
    return &search->groups[search->group_count - 1];
}

/* Runs end in any order, so the examples are sorted by number to keep the result the same. */
static void add_example(struct failure_group *group, const struct trial *trial)
{
    size_t index = MIN(group->count, MAX_EXAMPLES);

    for (; index && group->examples[index - 1].number > trial->number; index--)
        if (index < MAX_EXAMPLES)
            group->examples[index] = group->examples[index - 1];
    if (index < MAX_EXAMPLES)
        group->examples[index] = *trial;
    group->count++;
}

static void add_outcome(struct search *search, const struct outcome *outcome)
{
    const json_t *faults = json_object_get(outcome->result, "faults");

    search->runs_done += outcome->result != NULL;
    for (size_t i = 0; i < search->config->rule_count; i++)
        if (json_integer_value(json_object_get(json_array_get(faults, i), "fired")))
            search->rule_fired[i] = true;
    if (!outcome->cause)
        return;

    struct failure_group *group = group_for(search, outcome->cause);
    uint64_t took_ns = (uint64_t)json_integer_value(json_object_get(outcome->result, "wall_ns"));

    group->hit_wall_limit |= took_ns >= search->config->wall_limit_ns;
    add_example(group, &outcome->trial);
    search->runs_failed++;
}

static void show_progress(struct search *search, uint64_t runs)
{
    if (monotonic_ns() < search->next_progress_ns || !isatty(STDERR_FILENO))
        return;
    search->next_progress_ns = monotonic_ns() + PROGRESS_INTERVAL_NS;
    fprintf(stderr, ERASE_LINE "rdmasim: %" PRIu64, search->runs_done);
    if (runs != UNLIMITED_RUNS)
        fprintf(stderr, " of %" PRIu64, runs);
    fprintf(stderr, " runs, %" PRIu64 " failed, %zu cause%s", search->runs_failed,
            search->group_count, search->group_count == 1 ? "" : "s");
}

static void learn_fault_targets(struct search *search)
{
    unsigned classes = search->options->fault_classes;

    if (!(classes & (BIT(FAULT_CLASS_FATAL) | BIT(FAULT_CLASS_CALLS))))
        return;

    struct outcome outcome = pool_run(search->pool, &(struct trial){0}, DETAIL_TRACE);

    if (outcome.result) {
        struct trace_reader *reader = outcome_open_trace(&outcome);

        fault_targets_learn(&search->targets, reader);
        trace_reader_close(reader);
    }
    outcome_free(&outcome);
    if (classes & BIT(FAULT_CLASS_FATAL) && !search->targets.time_count)
        log_msg("no fatal fault can be injected: with the default schedule there is no RDMA "
                "traffic");
}

static uint64_t runs_to_make(const struct search *search)
{
    const struct search_config *options = search->options;

    if (options->runs)
        return options->runs;
    if (options->time_ns != NEVER)
        return UNLIMITED_RUNS;
    return MAX(DEFAULT_RUNS, runs_to_fail_every_call(&search->targets, options->fault_classes));
}

static void run_seeds(struct search *search)
{
    const struct search_config *options = search->options;
    uint64_t runs = runs_to_make(search),
             deadline_ns = time_after(monotonic_ns(), options->time_ns);
    struct outcome outcome;

    for (uint64_t started = 0;;) {
        while (started < runs && pool_has_room(search->pool) &&
               !pool_was_interrupted(search->pool) && monotonic_ns() < deadline_ns) {
            struct trial trial = trial_for_run(&search->targets, options->fault_classes,
                                               options->first_seed + started++);

            pool_start(search->pool, &trial, DETAIL_RESULT, 0);
        }
        if (!pool_wait(search->pool, &outcome))
            break;
        add_outcome(search, &outcome);
        outcome_free(&outcome);
        show_progress(search, runs);
    }
    if (isatty(STDERR_FILENO))
        fputs(ERASE_LINE, stderr);
}

static int by_first_example(const void *left, const void *right)
{
    const struct failure_group *a = left, *b = right;

    return (a->examples->number > b->examples->number) -
           (a->examples->number < b->examples->number);
}

static struct trial simplest_example(struct search *search, const struct failure_group *group,
                                     uint64_t max_runs)
{
    if (group->hit_wall_limit)
        return group->examples[0];

    struct trial best =
        shrink_failure(search->pool, search->config, group->examples, group->cause, max_runs);

    for (size_t i = 1; max_runs && i < MIN(group->count, MAX_EXAMPLES); i++) {
        if (best.choice_count <= FEW_ENOUGH_CHOICES || pool_was_interrupted(search->pool))
            break;

        struct trial other = shrink_failure(search->pool, search->config, &group->examples[i],
                                            group->cause, max_runs);

        /* After an interruption it may have no choices only because its seed still makes them. */
        if (other.default_schedule && other.choice_count < best.choice_count) {
            trial_free(&best);
            best = other;
        } else {
            trial_free(&other);
        }
    }
    return best;
}

/* After Ctrl-C nothing more is shrunk, but all that was found is still saved. */
static json_t *save_failures(struct search *search)
{
    json_t *entries = json_array();

    if (search->group_count)
        qsort(search->groups, search->group_count, sizeof(*search->groups), by_first_example);
    search->interrupted |= pool_clear_interrupt(search->pool);
    for (size_t i = 0; i < search->group_count; i++) {
        const struct failure_group *group = &search->groups[i];
        bool shrinks = !search->interrupted && i < MAX_CAUSES_SHRUNK;
        struct trial trial =
            simplest_example(search, group, shrinks ? search->options->shrink_runs : 0);
        struct failure_report report = {.trial = &trial,
                                        .first_seed = group->examples->number,
                                        .count = group->count,
                                        .runs = search->runs_done,
                                        .is_first = !json_array_size(entries)};

        search->interrupted |= pool_clear_interrupt(search->pool);

        json_t *entry =
            save_failure(search->pool, search->config, search->options->out_dir, &report);

        search->interrupted |= pool_clear_interrupt(search->pool);
        if (entry)
            json_array_append_new(entries, entry);
        trial_free(&trial);
    }
    return entries;
}

static void print_totals(const struct search *search)
{
    const struct run_config *config = search->config;
    char *causes = NULL;

    for (size_t i = 0; i < config->rule_count; i++)
        if (!search->rule_fired[i] && !rule_has_key(&config->rules[i], KEY_OPTIONAL))
            log_msg("the rule '%s' never fired", config->rules[i].text);
    if (search->group_count > 1)
        causes = xasprintf(", for %zu causes", search->group_count);
    log_msg("%s%" PRIu64 " of %" PRIu64 " runs failed%s",
            search->interrupted ? "interrupted; " : "", search->runs_failed, search->runs_done,
            causes ?: "");
    free(causes);
}

static void search_free(struct search *search)
{
    for (size_t i = 0; i < search->group_count; i++)
        free(search->groups[i].cause);
    free(search->groups);
    fault_targets_free(&search->targets);
    pool_free(search->pool);
}

int explore(const struct run_config *config, const struct search_config *options)
{
    struct search search = {config, options, pool_new(config, options->jobs)};

    assert(config->backend == BACKEND_SIM && config->rule_count <= MAX_RULES);
    learn_fault_targets(&search);
    run_seeds(&search);

    json_t *failures = save_failures(&search);
    json_t *result =
        json_pack("{sI so}", "runs", (json_int_t)search.runs_done, "failures", failures);
    int status = search.interrupted ? EXIT_INTERRUPTED : EXIT_PASS;

    if (search.group_count)
        status = EXIT_PROGRAMS_FAILED;
    print_totals(&search);
    if (!write_json(result, config->json_fd, config->json_path))
        status = EXIT_TOOL_ERROR;
    json_decref(result);
    search_free(&search);
    return status;
}
