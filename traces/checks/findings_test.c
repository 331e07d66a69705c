/* Which finding is taken for the cause, and how findings are merged and suppressed. */
#include "traces/checks/fixture.h"

static void refuse_cq(struct fixture *f)
{
    call(f, 1, EVENT(ibv_create_cq, NULL, .error = EINVAL, .asked = 1000));
}

static void use_freed_ah(struct fixture *f)
{
    call(f, 1, EVENT(freed_use, NULL, .type = OBJ_AH));
}

static void a_failed_call_stays_a_note_if_the_run_passes(void **state)
{
    struct fixture *f = simulated(state);

    refuse_cq(f);
    assert_false(checks_conclude(f->checks));
    assert_null(checks_cause(f->checks));
    assert_int_equal(finding_of(f, CHECK_DEVICE_LIMIT)->severity, SEVERITY_NOTE);
}

static void the_cause_is_promoted_and_comes_first(void **state)
{
    struct fixture *f = simulated(state);
    size_t count;

    call(f, 2, EVENT(crash, NULL, .signal = 6));
    refuse_cq(f);

    const struct finding *cause = fail_run(f);

    assert_ptr_equal(cause, finding_of(f, CHECK_DEVICE_LIMIT));
    assert_ptr_equal(cause, checks_findings(f->checks, &count)[0]);
    assert_int_equal(cause->severity, SEVERITY_ERROR);
    assert_true(cause->promoted);
}

static void a_call_that_was_retried_is_no_cause(void **state)
{
    struct fixture *f = simulated(state);

    refuse_cq(f);
    call(f, 1, EVENT(ibv_create_cq, NULL, .cq = CQ + 1, .cqe = 100));
    assert_null(fail_run(f));
}

static void what_follows_the_failure_is_no_cause(void **state)
{
    struct fixture *f = simulated(state);

    feed(f, 2, EVENT(host_ended, NULL, .exit = 1));
    refuse_cq(f);
    assert_null(fail_run(f));
}

static void an_error_beats_a_later_failure(void **state)
{
    struct fixture *f = simulated(state);

    use_freed_ah(f);
    refuse_cq(f);
    assert_ptr_equal(fail_run(f), finding_of(f, CHECK_USE_AFTER_DESTROY));
}

static void a_failure_beats_a_later_error(void **state)
{
    struct fixture *f = simulated(state);

    refuse_cq(f);
    use_freed_ah(f);
    assert_ptr_equal(fail_run(f), finding_of(f, CHECK_DEVICE_LIMIT));
}

static void an_injected_fault_takes_the_blame(void **state)
{
    struct fixture *f = connected(state);

    post_signalled(f, IBV_WR_RDMA_WRITE, 8);
    feed(f, 2, EVENT(fault, "link-down", .rule = 1, .hits = HITS_PATH));
    fail_first_send(f, IBV_WC_RETRY_EXC_ERR);
    assert_ptr_equal(fail_run(f), finding_of(f, CHECK_INJECTED_FAULT));
    assert_explains(finding_of(f, CHECK_INJECTED_FAULT),
                    "effect of the injected link-down (rule 1)");
    assert_int_equal(finding_count(f), 1);
}

static void one_call_site_gives_one_finding(void **state)
{
    struct fixture *f = simulated(state);
    struct event *event = EVENT(freed_use, NULL, .type = OBJ_AH);

    call(f, 1, event);
    call(f, 1, event); /* it keeps the stack that the first call gave it */
    assert_int_equal(finding_of(f, CHECK_USE_AFTER_DESTROY)->count, 2);
    use_freed_ah(f);
    assert_int_equal(finding_count(f), 2);
}

static void a_suppression_hides_only_what_it_matches(void **state)
{
    static const struct suppression suppressions[] = {{CHECK_USE_AFTER_DESTROY, "*"},
                                                      {CHECKS, "no_such_frame"}};
    struct fixture *f =
        open_with(state, (struct checks_config){.enabled = true,
                                                .simulated = true,
                                                .suppressions = suppressions,
                                                .suppression_count = COUNT(suppressions)});

    use_freed_ah(f);
    refuse_cq(f);
    assert_ptr_equal(fail_run(f), finding_of(f, CHECK_DEVICE_LIMIT));
    assert_true(finding_of(f, CHECK_USE_AFTER_DESTROY)->suppressed);
}

static void two_instances_share_nothing(void **state)
{
    void *other_state;
    struct fixture *f = simulated(state), *other = simulated(&other_state);

    use_freed_ah(other);
    assert_true(checks_conclude(other->checks));
    tear_down(&other_state);
    assert_false(checks_conclude(f->checks));
    assert_int_equal(finding_count(f), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CHECKS_TEST(a_failed_call_stays_a_note_if_the_run_passes),
        CHECKS_TEST(the_cause_is_promoted_and_comes_first),
        CHECKS_TEST(a_call_that_was_retried_is_no_cause),
        CHECKS_TEST(what_follows_the_failure_is_no_cause),
        CHECKS_TEST(an_error_beats_a_later_failure),
        CHECKS_TEST(a_failure_beats_a_later_error),
        CHECKS_TEST(an_injected_fault_takes_the_blame),
        CHECKS_TEST(one_call_site_gives_one_finding),
        CHECKS_TEST(a_suppression_hides_only_what_it_matches),
        CHECKS_TEST(two_instances_share_nothing),
    };

    return cmocka_run_group_tests_name("checks: findings", tests, NULL, NULL);
}
