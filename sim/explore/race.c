#include "sim/explore/race.h"

#include "sim/explore/judge.h"
#include "sim/explore/memory_race.h"
#include "sim/explore/operations.h"

enum {
    MAX_CHOICES_TRIED = 2, /* each takes some 30 runs */
    /* From one distance between the two runs to the next. The first is 1 ns. */
    WIDENING_FACTOR = 16,
    /* Traps for each process while every access is recorded: a second or two. */
    ACCESS_BUDGET = 50000,
};

/* Accesses are recorded for this long on either side of a moment: a few round trips. */
#define ACCESS_WINDOW_NS (50 * MICROSECOND)
/* Two runs whose delays differ by no more than this have few accesses that change places. */
#define ACCESS_GAP_NS UINT64_C(256)

struct race_search {
    struct pool *pool;
    struct trial trial; /* with choices of its own */
    size_t choice;      /* the one that is varied */
    bool is_explained;  /* a finding says why the run fails */
};

/* An outcome with no result has been interrupted. */
static struct outcome run_with(struct race_search *search, uint64_t value, enum run_detail detail)
{
    search->trial.choices[search->choice].value = value;
    search->trial.device_steps = detail == DETAIL_TRACE;
    return pool_run(search->pool, &search->trial, detail);
}

static bool fails_with(struct race_search *search, uint64_t value)
{
    struct outcome outcome = run_with(search, value, DETAIL_RESULT);
    bool fails = outcome.cause;

    if (fails)
        search->is_explained = names_a_cause(main_finding(&outcome.trial, outcome.result));
    outcome_free(&outcome);
    return fails;
}

/* NULL unless the run ends as expected. */
static struct operations *operations_with(struct race_search *search, uint64_t value, bool fails)
{
    struct outcome outcome = run_with(search, value, DETAIL_TRACE);
    struct operations *operations = outcome.result && (outcome.cause != NULL) == fails
                                        ? operations_read(outcome_open_trace(&outcome))
                                        : NULL;

    outcome_free(&outcome);
    return operations;
}

static json_t *compare_runs(struct race_search *search, uint64_t passing, uint64_t failing)
{
    struct operations *good = operations_with(search, passing, false);
    struct operations *bad = good ? operations_with(search, failing, true) : NULL;
    json_t *pair = bad ? operations_swapped(bad, good) : NULL;

    operations_free(good);
    operations_free(bad);
    return pair;
}

/* When the varied delay ends, at its last occurrence; NEVER if it has none. */
static uint64_t end_of_delay(const struct race_search *search, const struct outcome *outcome)
{
    struct trace_reader *reader = outcome_open_trace(outcome);
    const struct event *event;
    char name[CHOICE_TEXT_BYTES];
    uint64_t end_ns = NEVER;

    choice_name_write(search->trial.choices[search->choice].name, name);
    while (trace_read(reader, &event) == TRACE_EVENT)
        if (event->kind == EVENT_choice && strcmp(event->text, name) == 0)
            end_ns = event->time_ns + AS(choice, event)->value;
    trace_reader_close(reader);
    return end_ns;
}

static json_t *compare_accesses(struct race_search *search, uint64_t passing, uint64_t failing,
                                uint64_t around_ns)
{
    if (around_ns == NEVER)
        return NULL;
    search->trial.race_budget = ACCESS_BUDGET;
    search->trial.accesses_from_ns = around_ns - MIN(around_ns, ACCESS_WINDOW_NS);
    search->trial.accesses_until_ns = around_ns + ACCESS_WINDOW_NS;

    struct outcome good = run_with(search, passing, DETAIL_TRACE);
    struct outcome bad = run_with(search, failing, DETAIL_TRACE);
    json_t *pair = good.result && !good.cause && bad.cause
                       ? memory_race_between(outcome_open_trace(&bad), outcome_open_trace(&good))
                       : NULL;

    search->trial.race_budget = 0;
    search->trial.accesses_from_ns = search->trial.accesses_until_ns = 0;
    outcome_free(&good);
    outcome_free(&bad);
    return pair;
}

/*
 * Two accesses to memory change places at the end of the delay, or else some time after it, where
 * the runs begin to differ.
 */
static json_t *find_memory_race(struct race_search *search, uint64_t passing, uint64_t failing)
{
    struct outcome outcome = run_with(search, failing, DETAIL_TRACE);
    uint64_t end_ns = outcome.result ? end_of_delay(search, &outcome) : NEVER;
    json_t *pair = compare_accesses(search, passing, failing, end_ns);
    struct operations *good =
        pair || !outcome.result ? NULL : operations_with(search, passing, false);

    if (good) {
        struct operations *bad = operations_read(outcome_open_trace(&outcome));
        uint64_t differ_ns = operations_differ_at(bad, good);

        if (MAX(differ_ns, end_ns) - MIN(differ_ns, end_ns) > ACCESS_WINDOW_NS / 2)
            pair = compare_accesses(search, passing, failing, differ_ns);
        operations_free(bad);
    }
    operations_free(good);
    outcome_free(&outcome);
    return pair;
}

/* A delay between two instructions lets another thread see or change plain memory. */
static json_t *find_thread_race(struct race_search *search, uint64_t failing)
{
    struct operations *bad = operations_with(search, failing, true);
    json_t *pair =
        bad ? operations_around_delay(bad, search->trial.choices[search->choice].name) : NULL;

    for (size_t i = 0; i < json_array_size(pair); i++)
        json_object_set_new(json_array_get(pair, i), "exact", json_false());
    operations_free(bad);
    return pair;
}

/* A delay of 0 would not split an access at all, so that is as good as no bound. */
static void bisect(struct race_search *search, uint64_t *passing, uint64_t *failing, uint64_t gap)
{
    while (*failing - *passing > (*passing ? gap : 1) && !pool_was_interrupted(search->pool)) {
        uint64_t middle = *passing + (*failing - *passing) / 2;

        *(fails_with(search, middle) ? failing : passing) = middle;
    }
}

static json_t *vary_delay(struct race_search *search, uint64_t given_ns)
{
    uint64_t passing = 0, failing = given_ns;
    json_t *pair = NULL;

    bisect(search, &passing, &failing, ACCESS_GAP_NS);
    if (failing == given_ns && !pool_was_interrupted(search->pool))
        fails_with(search, failing); /* for is_explained */
    if (!search->is_explained && !pool_was_interrupted(search->pool))
        pair = find_memory_race(search, passing, failing);
    if (pair)
        return pair;
    bisect(search, &passing, &failing, 1);
    if (search->trial.choices[search->choice].name.point >= POINTS)
        pair = find_thread_race(search, failing);
    /* A delay of 0 has no event, and so its end could not be one of the two. */
    for (uint64_t gap = 1; !pair && !pool_was_interrupted(search->pool); gap *= WIDENING_FACTOR) {
        pair = compare_runs(search, gap < failing ? failing - gap : MIN(passing, 1),
                            MIN(failing + gap - 1, given_ns));
        /* The first step apart only separates two operations of one instant. */
        for (size_t i = 0; i < json_array_size(pair) && gap > WIDENING_FACTOR; i++)
            json_object_set_new(json_array_get(pair, i), "exact", json_false());
        if (gap >= given_ns)
            break;
    }
    return pair;
}

static bool splits_an_access(enum choice kind)
{
    return kind == CHOICE_READ || kind == CHOICE_TEAR || kind == CHOICE_ATOMIC ||
           kind == CHOICE_WRITE;
}

/*
 * Which choices to vary, best first. A shrunk run needs each, and the latest is nearest the
 * failure. But if a device stops in the middle of an access, the others only bring something else
 * into that gap.
 */
static size_t pick_choices(const struct trial *trial, size_t picked[MAX_CHOICES_TRIED])
{
    size_t count = 0;

    for (int splits = 1; splits >= 0; splits--) {
        for (size_t i = trial->choice_count; i-- && count < MAX_CHOICES_TRIED;) {
            enum choice kind = trial->choices[i].name.kind;

            if (splits_an_access(kind) == splits && kind != CHOICE_LINES)
                picked[count++] = i;
        }
    }
    return count;
}

json_t *find_race(struct pool *pool, const struct trial *failing)
{
    struct race_search search = {pool, *failing};
    size_t picked[MAX_CHOICES_TRIED], count = pick_choices(failing, picked);
    size_t bytes = failing->choice_count * sizeof(*failing->choices);
    json_t *pair = NULL;

    if (!count)
        return NULL;
    search.trial.choices = xzalloc(bytes);
    for (size_t tried = 0; !pair && tried < count; tried++) {
        const struct trial_choice *choice = &failing->choices[search.choice = picked[tried]];

        memcpy(search.trial.choices, failing->choices, bytes);
        if (pool_was_interrupted(pool) || fails_with(&search, 0))
            continue;
        pair = choice_kinds[choice->name.kind].is_time ? vary_delay(&search, choice->value)
                                                       : compare_runs(&search, 0, choice->value);
    }
    trial_free(&search.trial);
    return pair;
}

bool races_equal(const json_t *a, const json_t *b)
{
    for (size_t i = 0; i < json_array_size(a); i++) {
        const json_t *ours = json_array_get(a, i), *theirs = json_array_get(b, i);
        const json_t *stack = json_object_get(ours, "stack");

        if (!json_array_size(stack) || !json_equal(stack, json_object_get(theirs, "stack")) ||
            !json_equal(json_object_get(ours, "kind"), json_object_get(theirs, "kind")))
            return false;
    }
    return json_array_size(a);
}
