#include "sim/explore/shrink.h"

enum {
    /* The steps that spend runs on each single choice handle only this many. */
    MAX_SINGLE_CHOICES = 16,
    /* A smaller slice than a quarter seldom fails alone, so trying it would waste runs. */
    MAX_SLICES_TRIED_ALONE = 4,
    /* If merging divides the number of choices by more than this, it is tried first. */
    EARLY_MERGE_FACTOR = 16,
    /* A reader can follow a story of so many choices. With more, other schedules are tried. */
    READABLE_CHOICES = 5,
    /* Each such schedule has at most so many choices. */
    MAX_GUESSED_CHOICES = 3,
};

/* Bounds the series of round delays, so that it cannot overflow. */
#define MAX_ROUND_DELAY_NS (3600 * SECOND)

/* A choice name with this ordinal applies to every occurrence. */
enum { EVERY_OCCURRENCE = 0 };

struct shrinker {
    const struct shrink_config *config;
    struct trial best; /* the simplest trial known to fail */
    uint64_t runs_left;
    bool interrupted;
};

/* Makes candidate `index` of `count`. They are made on demand, since each may be large. */
typedef struct trial candidate_fn(const struct shrinker *shrinker, size_t index, size_t count);

/* A copy that keeps either the choices in [from, to), or all the others. */
static struct trial select_choices(const struct trial *trial, size_t from, size_t to, bool inside)
{
    struct trial copy = *trial;

    copy.choices = NULL;
    copy.choice_count = 0;
    for (size_t i = 0; i < trial->choice_count; i++)
        if ((i >= from && i < to) == inside)
            APPEND(copy.choices, copy.choice_count, trial->choices[i]);
    return copy;
}

static struct trial with_no_choices(const struct trial *trial)
{
    return select_choices(trial, 0, 0, true);
}

static bool can_run(const struct shrinker *shrinker)
{
    return shrinker->runs_left && !shrinker->interrupted;
}

/* Runs the candidates, takes the first that fails, and frees the rest. Returns whether one did. */
static bool try_batch(struct shrinker *shrinker, struct trial *candidates, size_t count)
{
    const struct shrink_config *config = shrinker->config;
    bool *reproduced = xzalloc(count * sizeof(*reproduced));
    size_t first = 0;

    assert(can_run(shrinker) && count <= shrinker->runs_left && count <= config->jobs);
    shrinker->interrupted = !config->run_candidates(config->context, candidates, count, reproduced);
    while (first < count && !reproduced[first])
        first++;
    free(reproduced);
    shrinker->runs_left -= MIN(first + 1, count);
    for (size_t i = 0; i < count; i++)
        free(i == first ? shrinker->best.choices : candidates[i].choices);
    if (first < count)
        shrinker->best = candidates[first];
    return first < count;
}

/* Takes over the candidate. */
static bool try_one(struct shrinker *shrinker, struct trial candidate)
{
    if (can_run(shrinker))
        return try_batch(shrinker, &candidate, 1);
    free(candidate.choices);
    return false;
}

static bool try_each(struct shrinker *shrinker, candidate_fn *make, size_t count)
{
    struct trial *batch = xzalloc(shrinker->config->jobs * sizeof(*batch));
    bool found = false;

    for (size_t next = 0; !found && next < count && can_run(shrinker);) {
        size_t size = MIN(count - next, MIN(shrinker->config->jobs, shrinker->runs_left));

        for (size_t i = 0; i < size; i++)
            batch[i] = make(shrinker, next++, count);
        found = try_batch(shrinker, batch, size);
    }
    free(batch);
    return found;
}

static struct trial only_slice(const struct shrinker *shrinker, size_t index, size_t count)
{
    size_t total = shrinker->best.choice_count;

    return select_choices(&shrinker->best, index * total / count, (index + 1) * total / count,
                          true);
}

static struct trial without_slice(const struct shrinker *shrinker, size_t index, size_t count)
{
    size_t total = shrinker->best.choice_count;

    return select_choices(&shrinker->best, index * total / count, (index + 1) * total / count,
                          false);
}

/* Delta debugging. With two slices, leaving one out is the same as trying the other alone. */
static void remove_choices(struct shrinker *shrinker)
{
    for (size_t slices = 2; shrinker->best.choice_count > 1 && can_run(shrinker);) {
        slices = MIN(slices, shrinker->best.choice_count);
        if (slices <= MAX_SLICES_TRIED_ALONE && try_each(shrinker, only_slice, slices))
            slices = 2;
        else if (slices > 2 && try_each(shrinker, without_slice, slices))
            slices--;
        else if (slices < shrinker->best.choice_count)
            slices *= 2;
        else
            break;
    }
}

static bool is_delay(const struct trial_choice *choice)
{
    return choice_kinds[choice->name.kind].is_time;
}

static void maximise_delay(const struct shrinker *shrinker, struct trial_choice *choice)
{
    if (is_delay(choice))
        choice->value = MAX(choice->value, shrinker->config->max_delay_ns);
}

/*
 * One choice alone, from an even sample. The first half of the candidates give it the longest
 * delay, and the second half apply it to every occurrence.
 */
static struct trial one_stronger_choice(const struct shrinker *shrinker, size_t index, size_t count)
{
    size_t sampled = count / 2, at = index % sampled * shrinker->best.choice_count / sampled;
    struct trial trial = select_choices(&shrinker->best, at, at + 1, true);

    assert(trial.choice_count == 1);
    if (index < sampled)
        maximise_delay(shrinker, trial.choices);
    else
        trial.choices->name.ordinal = EVERY_OCCURRENCE;
    return trial;
}

/* Choices that differ only in their ordinal become one for every occurrence, with the top value. */
static struct trial with_merged_choices(const struct trial *trial)
{
    struct trial merged = with_no_choices(trial);
    struct map positions = {0}; /* by name: the index in `merged`, plus 1 */

    for (size_t i = 0; i < trial->choice_count; i++) {
        struct choice_name general = trial->choices[i].name;

        general.ordinal = EVERY_OCCURRENCE;

        uintptr_t position = (uintptr_t)map_get(&positions, choice_key(general));

        if (position) {
            assert(position <= merged.choice_count);

            struct trial_choice *earlier = &merged.choices[position - 1];

            *earlier = (struct trial_choice){general, MAX(earlier->value, trial->choices[i].value)};
        } else {
            APPEND(merged.choices, merged.choice_count, trial->choices[i]);
            map_put(&positions, choice_key(general), (void *)merged.choice_count);
        }
    }
    map_clear(&positions);
    return merged;
}

/* Tries merging, if that divides the number of choices by more than `factor`. */
static bool try_merging(struct shrinker *shrinker, size_t factor)
{
    struct trial merged = with_merged_choices(&shrinker->best);

    if (merged.choice_count * factor < shrinker->best.choice_count)
        return try_one(shrinker, merged);
    free(merged.choices);
    return false;
}

static bool try_longest_delays(struct shrinker *shrinker)
{
    struct trial trial = trial_copy(&shrinker->best);

    for (size_t i = 0; i < trial.choice_count; i++)
        maximise_delay(shrinker, &trial.choices[i]);
    return try_one(shrinker, trial);
}

/* Many short delays often have the effect of one long delay, or of one at every occurrence. */
static void strengthen_choices(struct shrinker *shrinker)
{
    size_t count = shrinker->best.choice_count;

    if (count < 2 || try_each(shrinker, one_stronger_choice, 2 * MIN(count, MAX_SINGLE_CHOICES)))
        return;
    if (try_merging(shrinker, 1) || try_longest_delays(shrinker))
        remove_choices(shrinker);
}

static void vary_choice(const struct shrinker *shrinker, struct trial_choice *choice, uint64_t key)
{
    uint64_t ordinal = choice->name.ordinal;
    /* Without the earlier delays a loop has gone round less often, so the ordinal may be lower. */
    const uint64_t ordinals[] = {ordinal, ordinal, 1, EVERY_OCCURRENCE,
                                 log_uniform(hash64(key, 0), 1, MAX(ordinal, 1))};

    choice->name.ordinal = ordinals[hash64(key, 1) % COUNT(ordinals)];
    if (is_delay(choice) && hash64(key, 2) % 4)
        choice->value = log_uniform(hash64(key, 3), choice->value, shrinker->config->max_delay_ns);
}

/*
 * A few of the choices, each stronger or at another occurrence. The last choices before a failure
 * are the likeliest to be its cause; the others mostly brought the threads into step by chance.
 */
static struct trial guessed_choices(const struct shrinker *shrinker, size_t index, size_t count)
{
    const struct trial *best = &shrinker->best;
    struct trial trial = with_no_choices(best);
    uint64_t key = hash64(best->choice_count, index);

    for (uint64_t left = 1 + hash64(key, 0) % MAX_GUESSED_CHOICES; left; left--) {
        uint64_t own = hash64(key, left);
        size_t back = own % 4 ? log_uniform(own / 4, 1, best->choice_count)
                              : 1 + own / 4 % best->choice_count;
        struct trial_choice choice = best->choices[best->choice_count - back];

        vary_choice(shrinker, &choice, own);
        APPEND(trial.choices, trial.choice_count, choice);
    }
    return trial;
}

/* Removing choices stalls where each of many has a part in the timing, as among threads. */
static void reduce_choices(struct shrinker *shrinker)
{
    uint64_t kept_back = shrinker->runs_left / 2;

    shrinker->runs_left -= kept_back;
    /* Delta debugging over thousands of choices of one kind would use up the budget. */
    try_merging(shrinker, EARLY_MERGE_FACTOR);
    remove_choices(shrinker);

    bool cut_short = !shrinker->runs_left;

    shrinker->runs_left += kept_back;
    if ((shrinker->best.choice_count > READABLE_CHOICES &&
         try_each(shrinker, guessed_choices, kept_back / 2)) ||
        cut_short)
        remove_choices(shrinker);
    strengthen_choices(shrinker);
}

static struct trial without_rule(const struct shrinker *shrinker, size_t index, size_t count)
{
    struct trial trial = trial_copy(&shrinker->best);

    memmove(&trial.rules[index], &trial.rules[index + 1],
            (--trial.rule_count - index) * sizeof(*trial.rules));
    return trial;
}

/* 1 us, 2 us, 5 us, 10 us and so on. */
static uint64_t round_delay_ns(unsigned step)
{
    static const uint64_t digits[] = {1, 2, 5};
    uint64_t delay_ns = digits[step % COUNT(digits)] * MICROSECOND;

    for (; step >= COUNT(digits); step -= COUNT(digits))
        delay_ns *= 10;
    return delay_ns;
}

/* A binary search over the round delays, up to the first that is not below the present one. */
static void lower_delay(struct shrinker *shrinker, size_t index)
{
    uint64_t present_ns = MIN(shrinker->best.choices[index].value, MAX_ROUND_DELAY_NS);
    unsigned low = 0, high = 1;

    while (round_delay_ns(high - 1) < present_ns)
        high++;
    while (low < high) {
        struct trial trial = trial_copy(&shrinker->best);
        unsigned middle = (low + high) / 2;

        assert(index < trial.choice_count);
        trial.choices[index].value = round_delay_ns(middle);
        if (try_one(shrinker, trial))
            high = middle;
        else
            low = middle + 1;
    }
}

/* The seed makes no choice any more, but it still feeds getrandom() and the p= of rules. */
static void try_without_seed(struct shrinker *shrinker)
{
    struct trial trial = trial_copy(&shrinker->best);

    trial.seed = 0;
    try_one(shrinker, trial);
}

void shrink(struct trial *trial, const struct shrink_config *config)
{
    assert(trial->default_schedule && config->jobs && config->max_runs);

    /* One run is kept back for the last step. */
    struct shrinker shrinker = {config, *trial, .runs_left = config->max_runs - 1};

    if (shrinker.best.choice_count && !try_one(&shrinker, with_no_choices(&shrinker.best)))
        reduce_choices(&shrinker);
    if (shrinker.best.is_aimed && shrinker.best.rule_count > 1)
        try_each(&shrinker, without_rule, shrinker.best.rule_count);
    for (size_t i = 0; i < MIN(shrinker.best.choice_count, MAX_SINGLE_CHOICES); i++)
        if (is_delay(&shrinker.best.choices[i]))
            lower_delay(&shrinker, i);
    shrinker.runs_left++;
    try_without_seed(&shrinker);
    *trial = shrinker.best;
}
