/* What the simulator reports becomes a finding. The checks are off in all of these. */
#include "traces/checks/fixture.h"

static struct fixture *checks_off(void **state)
{
    return open_with(state, (struct checks_config){.simulated = true});
}

static void other_events_give_nothing(void **state)
{
    struct fixture *f = checks_off(state);

    call(f, 1, EVENT(freed_use, NULL, .type = OBJ_AH));
    assert_false(checks_conclude(f->checks));
    assert_int_equal(finding_count(f), 0);
}

static void unsupported_is_a_warning_for_each_text(void **state)
{
    struct fixture *f = checks_off(state);
    struct event *event = EVENT(unsupported, "io_uring", .error = ENOSYS);
    uint64_t number = call(f, 2, event);
    const struct finding *finding = finding_of(f, CHECK_UNSUPPORTED);

    assert_string_equal(finding->what,
                        "The simulator does not support io_uring; the program got ENOSYS");
    assert_int_equal(finding->at.host, 2);
    assert_int_equal(related_event(finding, "called"), number);
    event->text = "userfaultfd"; /* from the same stack */
    call(f, 2, event);
    assert_false(checks_conclude(f->checks));
    assert_int_equal(finding_count(f), 2);
}

static void a_stray_write_fails_the_run(void **state)
{
    struct fixture *f = checks_off(state);

    feed(f, 2, EVENT(stray_write, NULL));
    assert_true(checks_conclude(f->checks));
    assert_int_equal(finding_of(f, CHECK_STRAY_WRITE)->at.host, 2);
}

static void each_unfired_rule_says_why(void **state)
{
    static const char *const reasons[] = {
        [UNFIRED_NO_MATCH] = "The rule 'packet-loss' never fired: nothing matched its selectors",
        [UNFIRED_TOO_LATE] = "ended before its time",
        [UNFIRED_NO_TARGET] = "at its time there was nothing",
        [UNFIRED_NO_EFFECT] = "3 requests, but none got as far",
        [UNFIRED_NOT_SELECTED] = "matched 3 times",
        "does not know",
    };
    struct fixture *f = checks_off(state);
    size_t count;

    for (size_t why = 0; why < COUNT(reasons); why++) {
        feed(f, 0, EVENT(rule_unfired, "packet-loss", .rule = why + 1, .why = why, .matches = 3));

        struct finding *const *all = checks_findings(f->checks, &count);

        assert_int_equal(count, why + 1);
        assert_int_equal(all[why]->kind, CHECK_UNFIRED_RULE);
        assert_int_equal(all[why]->at.event, 0);
        assert_non_null(strstr(all[why]->what, reasons[why]));
    }
    assert_true(checks_conclude(f->checks));
}

static void a_hang_is_still_described(void **state)
{
    struct fixture *f = checks_off(state);

    call(f, 1, EVENT(waiting, "sleeps in read", .how = WAITING_OTHERWISE));
    feed(f, 0, EVENT(stalled, "Nothing can happen", .proved = 1));
    assert_true(checks_conclude(f->checks));
    assert_explains(finding_of(f, CHECK_HANG), "host1 thread 1 sleeps in read");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CHECKS_TEST(other_events_give_nothing),
        CHECKS_TEST(unsupported_is_a_warning_for_each_text),
        CHECKS_TEST(a_stray_write_fails_the_run),
        CHECKS_TEST(each_unfired_rule_says_why),
        CHECKS_TEST(a_hang_is_still_described),
    };

    return cmocka_run_group_tests_name("checks: run", tests, NULL, NULL);
}
