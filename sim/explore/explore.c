#include "sim/explore/explore.h"

#include <inttypes.h>
#include <signal.h>
#include <unistd.h>

#include "shim/abi/host_state.h"
#include "sim/core/result.h"
#include "sim/explore/aim.h"
#include "sim/explore/coverage.h"
#include "sim/explore/dma_races.h"
#include "sim/explore/fault_classes.h"
#include "sim/explore/judge.h"
#include "sim/explore/reports.h"
#include "sim/explore/save.h"
#include "sim/explore/shrink_failure.h"
#include "traces/print.h"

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
/* In a log, where each is a line. CI services end a job that is silent for minutes. */
#define LOGGED_PROGRESS_INTERVAL_NS (10 * SECOND)
#define ERASE_LINE "\r\033[K"
#define UNLIMITED_RUNS UINT64_MAX

/* The failures that have one cause. */
struct failure_group {
    char *cause, *id;
    bool known; /* from the baseline */
    uint64_t count;
    bool hit_wall_limit; /* real time ended one of them, so it may not repeat */
    /* `run --seed` repeats only a plain run, so an aimed one is named only if there is no other. */
    uint64_t first_seed, first_run;
    bool only_aimed;
    struct example {
        struct trial trial;
        size_t choice_count;
    } examples[MAX_EXAMPLES]; /* those that made the fewest choices, in that order */
};

struct search {
    const struct run_config *config;
    const struct search_config *options;
    struct pool *pool;
    struct fault_targets targets;
    struct corpus *corpus;
    struct search_coverage coverage;
    struct dma_races dma_races;
    struct failure_group *groups;
    size_t group_count, known_count;
    uint64_t runs_done, runs_failed;
    bool rule_fired[MAX_RULES]; /* in any run, for each of the user's rules */
    uint64_t last_progress_ns;
    bool interrupted;

    /* The first run, to see at the end whether it still gives the same. */
    struct trial first_trial;
    char *first_digest; /* NULL if it was not replayable */
    bool first_failed, runs_interfere, dropped_failures;
};

static struct failure_group *group_for(struct search *search, const char *cause)
{
    for (size_t i = 0; i < search->group_count; i++)
        if (strcmp(search->groups[i].cause, cause) == 0)
            return &search->groups[i];

    struct failure_group group = {.cause = xasprintf("%s", cause), .id = failure_id(cause)};

    group.known = search_result_has(search->options->baseline, group.id);
    search->known_count += group.known;
    APPEND(search->groups, search->group_count, group);
    return &search->groups[search->group_count - 1];
}

static void add_example(struct failure_group *group, const struct outcome *outcome, uint64_t run)
{
    assert(outcome->feedback);

    size_t at = MIN(group->count, MAX_EXAMPLES), choice_count = outcome->feedback->choice_count;

    if (!group->count)
        group->first_run = run;
    if (!group->count++ || (group->only_aimed && !outcome->trial.is_aimed)) {
        group->first_seed = outcome->trial.number;
        group->only_aimed = outcome->trial.is_aimed;
    }
    for (; at && choice_count < group->examples[at - 1].choice_count; at--) {
        if (at == MAX_EXAMPLES)
            trial_free(&group->examples[at - 1].trial);
        else
            group->examples[at] = group->examples[at - 1];
    }
    if (at < MAX_EXAMPLES)
        group->examples[at] = (struct example){trial_copy(&outcome->trial), choice_count};
}

static void add_outcome(struct search *search, struct outcome *outcome)
{
    const json_t *faults = json_object_get(outcome->result, "faults");

    dma_races_add(&search->dma_races, outcome);
    if (!search->runs_done && json_is_true(json_object_get(outcome->result, "replayable"))) {
        search->first_trial = outcome->trial;
        search->first_digest = xasprintf("%s", json_member_text(outcome->result, "digest"));
        search->first_failed = outcome->cause;
    }
    search->runs_done += outcome->result != NULL;
    if (outcome->feedback)
        search_coverage_add(&search->coverage, &outcome->trial, outcome->feedback);
    for (size_t i = 0; i < search->config->rule_count; i++)
        if (json_integer_value(json_object_get(json_array_get(faults, i), "fired")))
            search->rule_fired[i] = true;
    if (!outcome->cause)
        return;

    struct failure_group *group = group_for(search, outcome->cause);
    uint64_t took_ns = (uint64_t)json_integer_value(json_object_get(outcome->result, "wall_ns"));

    group->hit_wall_limit |= took_ns >= search->config->wall_limit_ns;
    add_example(group, outcome, search->runs_done);
    search->runs_failed++;
}

static void show_progress(struct search *search, uint64_t runs)
{
    bool on_terminal = isatty(STDERR_FILENO);
    uint64_t interval_ns = on_terminal ? PROGRESS_INTERVAL_NS : LOGGED_PROGRESS_INTERVAL_NS;

    if (monotonic_ns() < search->last_progress_ns + interval_ns)
        return;
    search->last_progress_ns = monotonic_ns();
    fprintf(stderr, "%srdmasim: %" PRIu64, on_terminal ? ERASE_LINE : "", search->runs_done);
    if (runs != UNLIMITED_RUNS)
        fprintf(stderr, " of %" PRIu64, runs);
    fprintf(stderr, " runs, %" PRIu64 " failed, %zu cause%s%s", search->runs_failed,
            search->group_count, search->group_count == 1 ? "" : "s", on_terminal ? "" : "\n");
}

/* A run that may not repeat teaches nothing, or the search would not repeat either. */
static void learn(struct search *search, const struct outcome *outcome)
{
    bool repeats = json_is_true(json_object_get(outcome->result, "replayable"));

    corpus_add(search->corpus, &outcome->trial, repeats ? outcome->feedback : NULL, outcome->cause);
}

/* Faults and aimed runs are aimed with the default schedule, which need not be among the runs. */
static void run_default_schedule(struct search *search)
{
    const struct search_config *options = search->options;
    unsigned classes = options->fault_classes;

    if (!(classes & (TIMED_FAULT_CLASSES | BIT(FAULT_CLASS_CALLS))) &&
        !(options->first_seed && options->aimed && has_aimed_runs(options->runs ?: UINT64_MAX)))
        return;

    struct outcome outcome = pool_run(search->pool, &(struct trial){0}, DETAIL_TRACE);

    if (outcome.result) {
        struct trace_reader *reader = outcome_open_trace(&outcome);

        fault_targets_learn(&search->targets, search->config, reader);
        trace_reader_close(reader);
        corpus_set_base(search->corpus, &outcome.trial, outcome.feedback);
    }
    outcome_free(&outcome);
    if (classes & TIMED_FAULT_CLASSES && !search->targets.time_count)
        log_msg("no %s fault can be injected: with the default schedule there is no RDMA traffic",
                classes & BIT(FAULT_CLASS_FATAL) ? "fatal" : "transient");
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

static bool has_enough_causes(const struct search *search)
{
    return search->options->max_causes &&
           search->group_count - search->known_count >= search->options->max_causes;
}

/*
 * Runs end in any order. They are counted, and later learnt from, in the order in which they began,
 * so that the number of jobs changes no result.
 */
struct run_queue {
    struct map ended; /* by position, until the run is learnt from */
    uint64_t started, counted, learnt;
};

static void count_in_order(struct search *search, struct run_queue *queue)
{
    for (struct outcome *outcome; (outcome = map_get(&queue->ended, queue->counted));
         queue->counted++)
        if (!has_enough_causes(search))
            add_outcome(search, outcome);
}

static void learn_up_to(struct search *search, struct run_queue *queue, uint64_t count)
{
    for (assert(count <= queue->counted); queue->learnt < count; queue->learnt++) {
        struct outcome *outcome = map_get(&queue->ended, queue->learnt);

        if (queue->learnt < search->runs_done)
            learn(search, outcome);
        map_remove(&queue->ended, queue->learnt);
        trial_free(&outcome->trial);
        outcome_free(outcome);
        free(outcome);
    }
}

/* False: the next run is aimed, and must wait for earlier ones to end. */
static bool start_next(struct search *search, struct run_queue *queue)
{
    const struct search_config *options = search->options;
    uint64_t position = queue->started, known = runs_known_at(position);
    struct trial trial =
        trial_for_run(&search->targets, options->fault_classes, options->first_seed + position);

    learn_up_to(search, queue, MIN(known, queue->counted));
    if (options->aimed && is_aimed(position, &trial)) {
        if (queue->learnt < known)
            return false;
        trial = aimed_trial(search->corpus, &search->targets, search->config, &trial);
    }
    trial.names_sites = !position;
    trial.race_budget = dma_races_budget(search->config, position);
    pool_start(search->pool, &trial, DETAIL_RESULT, queue->started++);
    return true;
}

static void run_seeds(struct search *search)
{
    uint64_t runs = runs_to_make(search);
    uint64_t deadline_ns = time_after(monotonic_ns(), search->options->time_ns);
    struct run_queue queue = {0};
    struct outcome outcome;

    search->last_progress_ns = monotonic_ns();
    for (;;) {
        while (queue.started < runs && pool_has_room(search->pool) && !has_enough_causes(search) &&
               !pool_was_interrupted(search->pool) && monotonic_ns() < deadline_ns &&
               start_next(search, &queue))
            continue;
        if (!pool_wait(search->pool, &outcome))
            break;
        /* Thousands may wait behind one slow run, and each would hold a descriptor. */
        close(outcome.log_fd);
        outcome.log_fd = -1;
        map_put(&queue.ended, outcome.tag, memcpy(NEW(struct outcome), &outcome, sizeof(outcome)));
        count_in_order(search, &queue);
        show_progress(search, runs);
    }
    assert(queue.counted == queue.started);
    learn_up_to(search, &queue, queue.counted);
    if (isatty(STDERR_FILENO))
        fputs(ERASE_LINE, stderr);
}

static void drop_group(struct search *search, struct failure_group *group)
{
    search->runs_failed -= group->count;
    search->known_count -= group->known;
    for (size_t i = 0; i < MIN(group->count, MAX_EXAMPLES); i++)
        trial_free(&group->examples[i].trial);
    free(group->cause);
    free(group->id);
    memmove(group, group + 1,
            (size_t)(search->groups + --search->group_count - group) * sizeof(*group));
}

/* If the first run no longer gives its result, what the runs leave behind is part of their input.
 */
static void check_runs_are_independent(struct search *search)
{
    if (!search->first_digest || search->runs_done < 2 || pool_was_interrupted(search->pool))
        return;

    struct outcome again = pool_run(search->pool, &search->first_trial, DETAIL_RESULT);

    search->runs_interfere =
        json_is_true(json_object_get(again.result, "replayable")) &&
        strcmp(json_member_text(again.result, "digest"), search->first_digest) != 0;
    if (search->runs_interfere)
        log_msg("warning: seed %" PRIu64 " %s when it was run again, so the runs see each other's "
                "files, or something else outside the simulation has changed. --workdir gives each "
                "run a fresh directory",
                search->first_trial.number,
                again.cause && !search->first_failed ? "passed at first, and failed"
                                                     : "gave another digest");
    for (size_t i = 0;
         search->runs_interfere && again.cause && !search->first_failed && i < search->group_count;
         i++) {
        if (strcmp(search->groups[i].cause, again.cause) == 0) {
            log_msg("%" PRIu64
                    " runs failed in that same way. That is no race, so they are left out",
                    search->groups[i].count);
            drop_group(search, &search->groups[i]);
            search->dropped_failures = true;
        }
    }
    outcome_free(&again);
}

static json_t *list_known(const struct search *search)
{
    json_t *entries = json_array();

    for (size_t i = 0; i < search->group_count; i++) {
        const struct failure_group *group = &search->groups[i];

        if (!group->known)
            continue;
        log_msg("known: %s, in %" PRIu64 " runs", group->id, group->count);
        json_array_append_new(entries, json_pack("{so sI sI}", "id", json_escaped(group->id),
                                                 "count", (json_int_t)group->count, "first_seed",
                                                 (json_int_t)group->first_seed));
    }
    return entries;
}

static struct trial simplest_example(struct search *search, const struct failure_group *group,
                                     uint64_t max_runs)
{
    const struct trial *first = &group->examples->trial;

    if (group->hit_wall_limit && !first->is_aimed)
        return trial_copy(first);
    if (group->hit_wall_limit)
        max_runs = 0; /* one run more gives its choices, which a plan needs */

    struct trial best = shrink_failure(search->pool, search->config, first, group->cause, max_runs);

    for (size_t i = 1; max_runs && i < MIN(group->count, MAX_EXAMPLES); i++) {
        if (best.choice_count <= FEW_ENOUGH_CHOICES || pool_was_interrupted(search->pool))
            break;

        struct trial other = shrink_failure(search->pool, search->config, &group->examples[i].trial,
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

    search->interrupted |= pool_clear_interrupt(search->pool);
    for (size_t i = 0; i < search->group_count; i++) {
        const struct failure_group *group = &search->groups[i];

        if (group->known)
            continue;

        bool shrinks = !search->interrupted && json_array_size(entries) < MAX_CAUSES_SHRUNK;
        struct trial trial =
            simplest_example(search, group, shrinks ? search->options->shrink_runs : 0);
        struct failure_report report = {.trial = &trial,
                                        .id = group->id,
                                        .first_seed = group->first_seed,
                                        .is_aimed = group->only_aimed,
                                        .count = group->count,
                                        .runs = search->runs_done,
                                        .is_first = !json_array_size(entries),
                                        .is_shrunk = shrinks && search->options->shrink_runs,
                                        .earlier = entries};

        search->interrupted |= pool_clear_interrupt(search->pool);

        json_t *entry =
            save_failure(search->pool, search->config, search->options->out_dir, &report);

        search->interrupted |= pool_clear_interrupt(search->pool);
        if (entry) {
            json_object_set_new(entry, "id", json_escaped(group->id));
            json_object_set_new(entry, "first_run", json_integer((json_int_t)group->first_run));
            if (search->runs_interfere)
                json_object_set_new(entry, "replayable", json_false());
            json_array_append_new(entries, entry);
        }
        trial_free(&trial);
    }
    return entries;
}

static void print_totals(const struct search *search, size_t cause_count)
{
    const struct run_config *config = search->config;
    char *causes = NULL;

    for (size_t i = 0; i < config->rule_count; i++)
        if (!search->rule_fired[i] && !rule_has_key(&config->rules[i], KEY_OPTIONAL))
            log_msg("the rule '%s' never fired", config->rules[i].text);
    if (cause_count > 1)
        causes = xasprintf(", for %zu causes", cause_count);
    log_msg("%s%" PRIu64 " of %" PRIu64 " runs failed%s",
            search->interrupted ? "interrupted; " : "", search->runs_failed, search->runs_done,
            causes ?: "");
    free(causes);
}

static void search_free(struct search *search)
{
    while (search->group_count)
        drop_group(search, &search->groups[search->group_count - 1]);
    corpus_free(search->corpus);
    search_coverage_free(&search->coverage);
    free(search->first_digest);
    free(search->groups);
    fault_targets_free(&search->targets);
    pool_free(search->pool);
}

int explore(const struct run_config *config, const struct search_config *options)
{
    struct search search = {config, options, pool_new(config, options->jobs)};

    assert(config->backend == BACKEND_SIM && config->rule_count <= MAX_RULES);
    search.corpus = corpus_new(config->host_count);
    run_default_schedule(&search);
    run_seeds(&search);
    check_runs_are_independent(&search);

    json_t *failures = save_failures(&search);
    json_t *result =
        json_pack("{sI so so sb}", "runs", (json_int_t)search.runs_done, "failures", failures,
                  "known", list_known(&search), "runs_interfere", search.runs_interfere);
    int status = search.interrupted ? EXIT_INTERRUPTED : EXIT_PASS;

    json_object_set_new(result, "dma_races",
                        dma_races_report(&search.dma_races, search.pool, options->out_dir));
    json_object_set_new(result, "dma_race_runs", json_integer((json_int_t)search.dma_races.runs));
    if (search.group_count > search.known_count)
        status = EXIT_PROGRAMS_FAILED;
    else if (search.dropped_failures)
        status = EXIT_TOOL_ERROR; /* those runs showed nothing, so this is no pass */
    if (options->junit)
        search_result_save_junit(result, options->junit);
    json_object_set_new(result, "coverage",
                        search_coverage_report(&search.coverage, search.corpus, search.runs_done,
                                               options->fault_classes));
    print_totals(&search, json_array_size(failures));
    if (!write_json(result, config->json_fd, config->json_path))
        status = EXIT_TOOL_ERROR;
    json_decref(result);
    search_free(&search);
    return status;
}
