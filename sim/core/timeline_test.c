#include "sim/core/timeline.h"

#include "traces/base/testing.h"

enum { TIMERS = 200 };

static struct timeline timeline;
static struct timer timers[TIMERS];
static const struct timer *last;
static size_t fired;

static void check_order(struct timer *timer)
{
    assert_int_equal(timeline.now_ns, timer->due_ns);
    assert_true(!last || last->due_ns < timer->due_ns ||
                (last->due_ns == timer->due_ns && last->order < timer->order));
    last = timer;
    fired++;
}

static void timers_fire_in_order_of_time_and_arming(void **state)
{
    size_t armed = 0, foreground = 0;

    for (size_t i = 0; i < TIMERS; i++)
        timers[i] = (struct timer){.fire = check_order, .background = i % 3 == 0};
    for (uint64_t i = 0; i < 5000; i++) {
        struct timer *timer = &timers[hash64(1, i) % TIMERS];

        if (i % 4)
            timer_arm(&timeline, timer, hash64(2, i) % 50);
        else
            timer_cancel(&timeline, timer);
    }
    for (size_t i = 0; i < TIMERS; i++) {
        armed += timer_armed(&timers[i]);
        foreground += timer_armed(&timers[i]) && !timers[i].background;
    }
    assert_int_equal(timeline.foreground, foreground);
    timeline_run(&timeline, 1000);
    assert_int_equal(fired, armed);
    assert_int_equal(timeline.now_ns, 1000);
    assert_int_equal(timeline_next(&timeline), NEVER);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(timers_fire_in_order_of_time_and_arming)};

    return cmocka_run_group_tests_name("timeline", tests, NULL, NULL);
}
