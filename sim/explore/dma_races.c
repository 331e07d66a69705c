#include "sim/explore/dma_races.h"

#include <inttypes.h>

#include "sim/explore/judge.h"
#include "sim/explore/save.h"
#include "sim/explore/story.h"
#include "traces/base/quote.h"
#include "traces/print.h"

enum {
    /* For each process. So many traps take about as long as a short run. */
    SEARCH_BUDGET = 2000,
    /* The first runs all look. After each so many, one fewer does, down to one in MAX_ONE_IN. */
    THINNING_RUNS = 8,
    MAX_ONE_IN = 20,
    /* Further races are only counted. */
    MAX_RACES_SHOWN = 10,
};

struct found_race {
    char *id;
    json_t *finding;
    uint64_t runs, last_run;
    struct trial trial; /* the first that showed it */
};

uint64_t dma_races_budget(const struct run_config *config, uint64_t position)
{
    uint64_t one_in = MIN(1 + position / THINNING_RUNS, MAX_ONE_IN);

    if (config->race_budget || !config->watch_budget || !config->checks)
        return config->race_budget;
    return hash64(position, 0) % one_in == 0 ? SEARCH_BUDGET : 0;
}

/* One loop or memcpy() has many instructions, so the line of a load or a store does not count. */
static char *side_of(const json_t *step)
{
    const char *what = json_member_text(step, "what");
    const json_t *stack = json_object_get(step, "stack");
    char *side = xasprintf("%s", what);

    for (size_t i = strstr(what, "posted") || json_array_size(stack) == 1 ? 0 : 1;
         i < json_array_size(stack); i++)
        str_appendf(&side, " < %s", json_string_value(json_array_get(stack, i)));
    return side;
}

/* It is the same for either order of the two, and on any host. */
static char *id_of(const json_t *finding)
{
    const json_t *history = json_object_get(finding, "history");
    char *a = side_of(json_array_get(history, 0)), *b = side_of(json_array_get(history, 1));
    char *id = strcmp(a, b) < 0 ? xasprintf("%s; %s", a, b) : xasprintf("%s; %s", b, a);

    free(a);
    free(b);
    return id;
}

static void add_finding(struct dma_races *races, json_t *finding, const struct trial *trial)
{
    char *id = id_of(finding);
    struct found_race *race = races->found;

    while (race && race < races->found + races->count && strcmp(race->id, id) != 0)
        race++;
    if (!race || race == races->found + races->count) {
        APPEND(races->found, races->count,
               (struct found_race){id, json_incref(finding), 1, races->runs, trial_copy(trial)});
        return;
    }
    race->runs += race->last_run != races->runs;
    race->last_run = races->runs;
    free(id);
}

void dma_races_add(struct dma_races *races, struct outcome *outcome)
{
    json_t *findings = json_object_get(outcome->result, "findings"), *finding;
    size_t index;

    races->runs += outcome->trial.race_budget && outcome->result;
    json_array_foreach (findings, index, finding)
        if (strcmp(json_member_text(finding, "kind"), check_kinds[CHECK_DMA_RACE].name) == 0)
            add_finding(races, finding, &outcome->trial);
    outcome->trial.race_budget = 0;
}

/* One trace serves all the races of a run. Returns its path, or NULL after an interruption. */
static char *trace_of(const struct found_race *race, struct pool *pool, const char *out_dir)
{
    if (pool_was_interrupted(pool))
        return NULL;

    struct outcome outcome = pool_run(pool, &race->trial, DETAIL_TRACE);
    char *path =
        outcome.result ? save_trace(&outcome, out_dir, check_kinds[CHECK_DMA_RACE].name) : NULL;

    outcome_free(&outcome);
    return path;
}

static void print_race(const struct found_race *race, uint64_t runs, char *trace)
{
    log_msg("warning: %s on %s, in %" PRIu64 " of the %" PRIu64
            " runs that looked for it, first with seed %" PRIu64,
            json_member_text(race->finding, "kind"), json_member_text(race->finding, "host"),
            race->runs, runs, race->trial.number);
    story_print_finding(race->finding);
    if (!trace)
        return;

    char *path = xasprintf("%s%s", *trace == '-' ? "./" : "", trace);
    char *command = shell_command((char *[]){"rdmasim", "check", path, NULL});

    fprintf(stderr, "  in full: %s\n", command);
    free(command);
    free(path);
}

json_t *dma_races_report(struct dma_races *races, struct pool *pool, const char *out_dir)
{
    json_t *entries = json_array();
    char *trace = NULL;

    for (size_t i = 0; i < races->count; i++) {
        struct found_race *race = &races->found[i];

        if (!i || race->trial.number != race[-1].trial.number) {
            free(trace);
            trace = i < MAX_RACES_SHOWN ? trace_of(race, pool, out_dir) : NULL;
        }
        if (i < MAX_RACES_SHOWN)
            print_race(race, races->runs, trace);
        json_array_append_new(entries,
                              json_pack("{so sO sI sI so}", "id", json_escaped(race->id), "finding",
                                        race->finding, "count", (json_int_t)race->runs,
                                        "first_seed", (json_int_t)race->trial.number, "trace",
                                        trace ? json_escaped(trace) : json_null()));
    }
    if (races->count > MAX_RACES_SHOWN)
        log_msg("%zu more such warnings are left out; --json has them all",
                races->count - MAX_RACES_SHOWN);
    for (struct found_race *race = races->found; races->count; races->count--, race++) {
        free(race->id);
        json_decref(race->finding);
        trial_free(&race->trial);
    }
    free(races->found);
    free(trace);
    return entries;
}
