/* The shrinker against a fake program, which fails if certain delays are long enough. */
#include "sim/explore/shrink.h"

#include "traces/base/testing.h"

enum { CHOICE_COUNT = 400, MAX_CAUSES = 3, SEED = 7 };

#define FIRST_DELAY_NS (7 * MILLISECOND)
#define MAX_DELAY_NS (100 * MILLISECOND)

struct fake {
    struct trial_choice causes[MAX_CAUSES]; /* it fails if each is forced to at least its value */
    size_t cause_count;
    bool needs_seed;
    uint64_t interrupt_after; /* this many runs; 0: never */
    uint64_t runs;
    size_t largest_batch;
};

/* The delay of a QP's first request. Each index has a QP of its own, so these never merge. */
static struct choice_name delay_name(size_t index)
{
    return (struct choice_name){CHOICE_FETCH, 1, (uint32_t)index + 1, 0, 1};
}

static bool is_forced(const struct trial *trial, const struct trial_choice *cause)
{
    for (size_t i = 0; i < trial->choice_count; i++) {
        const struct trial_choice *choice = &trial->choices[i];

        if (choice->name.who == cause->name.who && choice->value >= cause->value &&
            (!choice->name.ordinal || choice->name.ordinal == cause->name.ordinal))
            return true;
    }
    return false;
}

static bool fails(const struct fake *fake, const struct trial *trial)
{
    for (size_t i = 0; i < fake->cause_count; i++)
        if (!is_forced(trial, &fake->causes[i]))
            return false;
    return trial->seed || !fake->needs_seed;
}

static bool is_interrupted(const struct fake *fake)
{
    return fake->interrupt_after && fake->runs >= fake->interrupt_after;
}

static bool run_fake(void *context, const struct trial *candidates, size_t count, bool *reproduced)
{
    struct fake *fake = context;

    assert_false(is_interrupted(fake));
    for (size_t i = 0; i < count; i++)
        reproduced[i] = fails(fake, &candidates[i]);
    fake->runs += count;
    fake->largest_batch = MAX(fake->largest_batch, count);
    return !is_interrupted(fake);
}

/* A fake with one cause in each of `count` equal parts of the choices. */
static struct fake fake_with_causes(size_t count, uint64_t variant, uint64_t least_ns)
{
    struct fake fake = {.cause_count = count};

    for (size_t i = 0; i < count; i++) {
        size_t part = CHOICE_COUNT / count;

        fake.causes[i] =
            (struct trial_choice){delay_name(i * part + hash64(variant, i) % part), least_ns};
    }
    return fake;
}

/* Whatever else happens, the result must still fail. */
static void shrink_against(struct fake *fake, struct trial *trial, size_t jobs, uint64_t max_runs)
{
    assert_true(fails(fake, trial));
    shrink(trial, &(struct shrink_config){run_fake, fake, jobs, max_runs, MAX_DELAY_NS});
    assert_true(fails(fake, trial));
    assert_in_range(fake->largest_batch, 1, jobs);
}

static struct trial trial_with_every_choice(void)
{
    struct trial trial = {.seed = SEED, .default_schedule = true};

    for (size_t i = 0; i < CHOICE_COUNT; i++)
        APPEND(trial.choices, trial.choice_count,
               (struct trial_choice){delay_name(i), FIRST_DELAY_NS});
    return trial;
}

static struct trial shrunk(struct fake *fake, size_t jobs, uint64_t max_runs)
{
    struct trial trial = trial_with_every_choice();

    shrink_against(fake, &trial, jobs, max_runs);
    return trial;
}

static void finds_a_cause_of_up_to_three_choices(void **state)
{
    for (size_t count = 0; count <= MAX_CAUSES; count++) {
        for (uint64_t variant = 0; variant < 20; variant++) {
            struct fake fake = fake_with_causes(count, variant, MICROSECOND);
            struct trial trial = shrunk(&fake, 1, DEFAULT_SHRINK_RUNS);

            assert_int_equal(trial.choice_count, count);
            for (size_t i = 0; i < count; i++)
                assert_int_equal(choice_key(trial.choices[i].name),
                                 choice_key(fake.causes[i].name));
            free(trial.choices);
        }
    }
}

/* With every choice it fails by chance. Without them, two long delays near the end are needed. */
static bool run_fragile(void *context, const struct trial *candidates, size_t count,
                        bool *reproduced)
{
    const struct trial_choice causes[] = {{delay_name(CHOICE_COUNT - 1), 2 * FIRST_DELAY_NS},
                                          {delay_name(CHOICE_COUNT - 2), 2 * FIRST_DELAY_NS}};

    for (size_t i = 0; i < count; i++)
        reproduced[i] =
            candidates[i].choice_count == CHOICE_COUNT ||
            (is_forced(&candidates[i], &causes[0]) && is_forced(&candidates[i], &causes[1]));
    return true;
}

static void finds_another_schedule_where_no_choice_can_be_removed(void **state)
{
    struct trial trial = trial_with_every_choice();

    shrink(&trial, &(struct shrink_config){run_fragile, NULL, 1, 4 * (uint64_t)DEFAULT_SHRINK_RUNS,
                                           MAX_DELAY_NS});
    assert_int_equal(trial.choice_count, 2);
    free(trial.choices);
}

static void lowers_each_delay_to_the_least_round_value(void **state)
{
    static const uint64_t cases[][2] = {{1, MICROSECOND},
                                        {37 * MICROSECOND, 50 * MICROSECOND},
                                        {200 * MICROSECOND, 200 * MICROSECOND},
                                        {2 * MILLISECOND + 1, 5 * MILLISECOND}};

    for (size_t i = 0; i < COUNT(cases); i++) {
        struct fake fake = fake_with_causes(2, i, cases[i][0]);
        struct trial trial = shrunk(&fake, 1, DEFAULT_SHRINK_RUNS);

        assert_int_equal(trial.choice_count, 2);
        assert_int_equal(trial.choices[0].value, cases[i][1]);
        assert_int_equal(trial.choices[1].value, cases[i][1]);
        free(trial.choices);
    }
}

static void merges_delays_of_one_qp(void **state)
{
    struct fake fake = {.cause_count = MAX_CAUSES};
    struct trial trial = {.seed = SEED, .default_schedule = true};

    for (size_t i = 0; i < MAX_CAUSES; i++) {
        fake.causes[i] = (struct trial_choice){delay_name(0), MILLISECOND};
        fake.causes[i].name.ordinal = i + 1;
        APPEND(trial.choices, trial.choice_count, fake.causes[i]);
    }
    shrink_against(&fake, &trial, 1, DEFAULT_SHRINK_RUNS);
    assert_int_equal(trial.choice_count, 1);
    assert_int_equal(trial.choices->name.ordinal, 0);
    free(trial.choices);
}

static void keeps_the_seed_only_if_it_is_needed(void **state)
{
    for (int needed = 0; needed <= 1; needed++) {
        struct fake fake = fake_with_causes(1, 0, MICROSECOND);

        fake.needs_seed = needed;

        struct trial trial = shrunk(&fake, 1, DEFAULT_SHRINK_RUNS);

        assert_int_equal(trial.seed, needed ? SEED : 0);
        free(trial.choices);
    }
}

/* Three causes need more runs than any of these budgets, so each is used up exactly. */
static void stays_within_its_budget(void **state)
{
    for (uint64_t budget = 1; budget <= 40; budget++) {
        struct fake fake = fake_with_causes(3, budget, MICROSECOND);

        free(shrunk(&fake, 1, budget).choices);
        assert_int_equal(fake.runs, budget);
    }
}

static void gives_the_same_result_for_any_number_of_jobs(void **state)
{
    static const uint64_t budgets[] = {5, 17, 40, 90, DEFAULT_SHRINK_RUNS};
    static const size_t job_counts[] = {2, 3, 8, 256};

    for (size_t b = 0; b < COUNT(budgets); b++) {
        const struct fake program = fake_with_causes(3, b, 37 * MICROSECOND);
        struct fake fake = program;
        struct trial expected = shrunk(&fake, 1, budgets[b]);

        for (size_t j = 0; j < COUNT(job_counts); j++) {
            fake = program;

            struct trial trial = shrunk(&fake, job_counts[j], budgets[b]);

            assert_true(fake.largest_batch > 1);
            assert_int_equal(trial.choice_count, expected.choice_count);
            for (size_t i = 0; i < trial.choice_count; i++) {
                assert_int_equal(choice_key(trial.choices[i].name),
                                 choice_key(expected.choices[i].name));
                assert_int_equal(trial.choices[i].value, expected.choices[i].value);
            }
            free(trial.choices);
        }
        free(expected.choices);
    }
}

static void stops_when_interrupted(void **state)
{
    for (uint64_t runs = 1; runs <= 30; runs++) {
        struct fake fake = fake_with_causes(3, runs, MICROSECOND);

        fake.interrupt_after = runs;
        free(shrunk(&fake, 1, DEFAULT_SHRINK_RUNS).choices);
        assert_int_equal(fake.runs, runs);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_a_cause_of_up_to_three_choices),
        cmocka_unit_test(finds_another_schedule_where_no_choice_can_be_removed),
        cmocka_unit_test(lowers_each_delay_to_the_least_round_value),
        cmocka_unit_test(merges_delays_of_one_qp),
        cmocka_unit_test(keeps_the_seed_only_if_it_is_needed),
        cmocka_unit_test(stays_within_its_budget),
        cmocka_unit_test(gives_the_same_result_for_any_number_of_jobs),
        cmocka_unit_test(stops_when_interrupted),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
