#include "shim/strategy/strategy.h"

#include "traces/base/basics.h"
#include "traces/base/testing.h"

enum { SEEDS = 300, SITES = 64, MAX_STRIDE = 64 };

#define MAX_DELAY_NS (50 * MILLISECOND)

static struct strategy_state state_for(uint64_t seed)
{
    return (struct strategy_state){.strategy = strategy_for_seed(seed),
                                   .max_delay_ns = MAX_DELAY_NS};
}

static uint64_t site_number(uint64_t index)
{
    return hash64(1, index);
}

static void seed_0_picks_nothing(void **unused)
{
    struct strategy_state state = state_for(0);

    for (enum choice kind = 0; kind < CHOICES; kind++)
        assert_false(strategy_varies(&state, kind));
    for (uint64_t i = 0; i < SITES; i++)
        for (unsigned point = 0; point < POINTS; point++)
            for (enum side side = 0; side < SIDES; side++)
                assert_int_equal(strategy_pick_point(&state.strategy, side, point, site_number(i),
                                                     1 + i % 3, false),
                                 PICK_NONE);
    assert_false(strategy_has_priorities(&state.strategy));
}

/* STYLE_SINGLE picks only some visits of a site, so this tries many. */
static bool covers(const struct strategy *strategy, uint64_t site)
{
    for (uint64_t visit = 1; visit <= (strategy->style == STYLE_SINGLE ? 2000 : 1); visit++)
        if (strategy_picks(strategy, site, visit))
            return true;
    return false;
}

static void the_seeds_of_a_sweep_cover_each_site_once(void **unused)
{
    unsigned styles = 0;

    for (uint64_t first = 1; first < SEEDS / 10; first++) {
        struct strategy sweep[MAX_STRIDE] = {strategy_for_seed(first)};
        uint32_t count = 1;

        if (sweep[0].phase || sweep[0].style == STYLE_NOISE || sweep[0].style == STYLE_PRIORITY ||
            sweep[0].style == STYLE_SHUFFLE)
            continue;
        for (uint64_t seed = first + 1; seed < SEEDS && count < MAX_STRIDE; seed++)
            if (strategy_for_seed(seed).sweep == sweep[0].sweep)
                sweep[count++] = strategy_for_seed(seed);
        assert_int_equal(count, sweep[0].stride);
        for (uint64_t i = 0; i < SITES; i++) {
            unsigned times = 0;

            for (uint32_t member = 0; member < count; member++)
                times += covers(&sweep[member], site_number(i));
            assert_int_equal(times, 1);
        }
        styles |= 1 << sweep[0].style;
    }
    assert_int_equal(styles,
                     1 << STYLE_FIRST | 1 << STYLE_STEADY | 1 << STYLE_FADING | 1 << STYLE_SINGLE);
}

static void values_stay_between_1_and_max(void **unused)
{
    static const uint64_t limits[] = {1, 2, 3, 127, 128, 2001, MILLISECOND, 3600 * SECOND};

    for (uint64_t seed = 1; seed < SEEDS; seed++) {
        struct strategy_state state = state_for(seed);

        for (size_t i = 0; i < COUNT(limits); i++) {
            for (enum choice kind = 0; kind < CHOICES; kind++) {
                unsigned point = kind % 2 ? POINT_pthread_mutex_lock : 0;
                uint64_t visit = UINT64_C(1) << hash64(seed, kind) % 24;

                assert_in_range(
                    strategy_value(&state, kind, point, hash64(i, kind), visit, limits[i]), 1,
                    limits[i]);
            }
            assert_in_range(strategy_start_delay(&state.strategy, (uint32_t)i, limits[i]), 1,
                            limits[i]);
        }
    }
}

static uint64_t longest_delay_after(uint64_t spent_ns)
{
    uint64_t longest_ns = 0;

    for (uint64_t seed = 1; seed < SEEDS; seed++) {
        struct strategy_state state = state_for(seed);

        state.spent_ns = spent_ns;

        uint64_t delay_ns =
            strategy_value(&state, CHOICE_BEFORE, 0, site_number(seed), 1, MAX_DELAY_NS);

        assert_in_range(delay_ns, 1, strategy_delay_limit(&state));
        longest_ns = MAX(longest_ns, delay_ns);
    }
    return longest_ns;
}

static void delays_shrink_as_the_allowance_is_spent(void **unused)
{
    uint64_t previous_ns = longest_delay_after(0);
    unsigned drops = 0;

    assert_int_equal(previous_ns, MAX_DELAY_NS);
    assert_int_equal(longest_delay_after(MAX_DELAY_NS), MAX_DELAY_NS);
    for (uint64_t delays = 1; delays < 32; delays++) {
        uint64_t longest_ns = longest_delay_after(delays * MAX_DELAY_NS);

        assert_in_range(longest_ns, 1, previous_ns);
        drops += longest_ns < previous_ns;
        previous_ns = longest_ns;
    }
    assert_int_equal(drops, 2); /* to short, and then to very short */
}

static void the_allowance_leaves_counts_alone(void **unused)
{
    struct strategy_state fresh = state_for(1), spent = fresh;

    spent.spent_ns = 100 * MAX_DELAY_NS;
    for (uint64_t i = 0; i < SITES; i++)
        assert_int_equal(strategy_value(&spent, CHOICE_NEXT, 0, site_number(i), 1, SECOND),
                         strategy_value(&fresh, CHOICE_NEXT, 0, site_number(i), 1, SECOND));
}

static void devices_only_varies_devices_and_no_thread(void **unused)
{
    unsigned found = 0;

    for (uint64_t seed = 1; seed < SEEDS; seed++) {
        struct strategy_state state = state_for(seed);

        /* These two leave out kinds of their own. */
        if (state.strategy.style == STYLE_NOISE || state.strategy.style == STYLE_SHUFFLE)
            continue;
        found += state.strategy.devices_only;
        for (enum choice kind = 0; kind < CHOICES; kind++) {
            if (choice_kinds[kind].owner == OF_THREAD)
                assert_int_equal(strategy_varies(&state, kind), !state.strategy.devices_only);
            if (choice_kinds[kind].owner == OF_QP)
                assert_true(strategy_varies(&state, kind));
        }
    }
    assert_in_range(found, 1, SEEDS / 2);
}

static void packets_are_lost_only_if_the_run_allows_it(void **unused)
{
    for (uint64_t seed = 1; seed < SEEDS; seed++) {
        struct strategy_state state = state_for(seed);

        state.loses_packets = seed % 2;

        bool loses = state.loses_packets && state.strategy.style != STYLE_SHUFFLE;

        assert_int_equal(strategy_varies(&state, CHOICE_LOSS), loses);
        assert_int_equal(strategy_varies(&state, CHOICE_FLAP), loses);
    }
}

static void delayed_threads_rank_last_and_seeds_order_the_rest(void **unused)
{
    unsigned orders = 0;

    for (uint64_t seed = 1; seed < SEEDS; seed++) {
        struct strategy strategy = strategy_for_seed(seed);

        if (!strategy_has_priorities(&strategy))
            continue;
        for (uint32_t thread = 1; thread < 8; thread++) {
            assert_true(strategy_rank(&strategy, thread, 0) < strategy_rank(&strategy, 0, 1));
            assert_true(strategy_rank(&strategy, thread, 1) < strategy_rank(&strategy, 0, 2));
        }
        orders |= strategy_rank(&strategy, 1, 0) < strategy_rank(&strategy, 2, 0) ? 1 : 2;
    }
    assert_int_equal(orders, 3);
}

static void only_a_lock_is_staggered_and_only_beside_another_delay(void **unused)
{
    unsigned staggered = 0;

    for (uint64_t seed = 1; seed < SEEDS; seed++) {
        struct strategy strategy = strategy_for_seed(seed);

        for (unsigned point = 0; point < POINTS; point++) {
            uint64_t site = site_number(point);

            assert_int_not_equal(strategy_pick_point(&strategy, SIDE_AFTER, point, site, 1, false),
                                 PICK_STAGGERED);
            if (strategy_pick_point(&strategy, SIDE_AFTER, point, site, 1, true) != PICK_STAGGERED)
                continue;
            assert_true(is_lock_point(point));
            staggered++;
        }
    }
    assert_int_not_equal(staggered, 0);
}

static void a_hold_takes_one_chance_of_its_own_host(void **unused)
{
    struct strategy_state state = {strategy_hold(1, 2, 3, MILLISECOND, false), MAX_DELAY_NS};

    for (unsigned chance = 0; chance < 10; chance++) {
        assert_false(strategy_takes(&state, 1));
        assert_int_equal(strategy_takes(&state, 2), chance == 3);
    }
    assert_int_equal(strategy_value(&state, CHOICE_BEFORE, 0, 1, 1, SECOND), MILLISECOND);
    assert_false(strategy_varies(&state, CHOICE_FETCH));
}

static void whatever_tears_a_read_also_draws_its_lines(void **unused)
{
    unsigned tearing = 0;

    for (uint64_t seed = 1; seed < SEEDS; seed++) {
        struct strategy_state state = {strategy_shuffle(seed), MAX_DELAY_NS};

        tearing += strategy_varies(&state, CHOICE_TEAR);
        assert_int_equal(strategy_varies(&state, CHOICE_LINES),
                         strategy_varies(&state, CHOICE_TEAR));
    }
    assert_in_range(tearing, 1, SEEDS - 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(seed_0_picks_nothing),
        cmocka_unit_test(a_hold_takes_one_chance_of_its_own_host),
        cmocka_unit_test(whatever_tears_a_read_also_draws_its_lines),
        cmocka_unit_test(the_seeds_of_a_sweep_cover_each_site_once),
        cmocka_unit_test(values_stay_between_1_and_max),
        cmocka_unit_test(delays_shrink_as_the_allowance_is_spent),
        cmocka_unit_test(the_allowance_leaves_counts_alone),
        cmocka_unit_test(devices_only_varies_devices_and_no_thread),
        cmocka_unit_test(packets_are_lost_only_if_the_run_allows_it),
        cmocka_unit_test(delayed_threads_rank_last_and_seeds_order_the_rest),
        cmocka_unit_test(only_a_lock_is_staggered_and_only_beside_another_delay),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
