/* Bugs that may happen to work are reported, and correct use is not. */
#include "traces/checks/fixture.h"

static void a_correct_exchange_has_no_findings(void **state)
{
    struct fixture *f = connected(state);

    POST_RECV(f, .length = 8);
    post_signalled(f, IBV_WR_SEND, 8);
    POLL(f, 1, .opcode = IBV_WC_SEND);
    POLL(f, 2, .opcode = IBV_WC_RECV);
    for (uint32_t host = 1; host <= 2; host++) {
        call(f, host, EVENT(ibv_dereg_mr, NULL, .lkey = lkey_of(host)));
        call(f, host, EVENT(ibv_destroy_qp, NULL, .qpn = qpn_of(host)));
        call(f, host, EVENT(ibv_destroy_cq, NULL, .cq = CQ));
        call(f, host, EVENT(process_exit, NULL));
    }
    assert_false(checks_conclude(f->checks));
    assert_int_equal(finding_count(f), 0);
}

static void a_changed_send_buffer_is_an_error(void **state)
{
    struct fixture *f = connected(state);
    uint64_t posted = post_signalled(f, IBV_WR_SEND, 8);
    uint64_t written =
        call(f, 1, EVENT(buffer_touched, NULL, .writing = 1, .qpn = qpn_of(1), .index = 1));

    assert_false(checks_have_error(f->checks));
    feed(f, 1, EVENT(buffer_changed, NULL, .qpn = qpn_of(1), .index = 1));
    assert_true(checks_conclude(f->checks));

    const struct finding *finding = finding_of(f, CHECK_SEND_BUFFER_CHANGED);

    assert_int_equal(finding->count, 1);
    assert_int_equal(related_event(finding, "posted"), posted);
    assert_int_equal(related_event(finding, "written"), written);
}

static void a_changed_counter_is_only_a_warning(void **state)
{
    struct fixture *f = connected(state);

    post_signalled(f, IBV_WR_RDMA_WRITE, 8);
    feed(f, 1, EVENT(buffer_changed, NULL, .qpn = qpn_of(1), .index = 1));
    assert_false(checks_conclude(f->checks));
    assert_int_equal(finding_of(f, CHECK_SEND_BUFFER_CHANGED)->severity, SEVERITY_WARNING);
}

static void a_post_from_unmapped_memory_is_an_error(void **state)
{
    struct fixture *f = connected(state);

    call(f, 1, EVENT(unmapped, NULL, .addr = MR_ADDR, .length = MR_BYTES));
    assert_int_equal(finding_of(f, CHECK_STALE_REGISTRATION)->severity, SEVERITY_NOTE);
    post_signalled(f, IBV_WR_SEND, 8);
    assert_int_equal(finding_of(f, CHECK_STALE_REGISTRATION)->severity, SEVERITY_ERROR);
}

static void a_use_after_destroy_names_the_destroy(void **state)
{
    struct fixture *f = connected(state);
    uint64_t destroyed = call(f, 1, EVENT(ibv_destroy_qp, NULL, .qpn = qpn_of(1)));

    call(f, 1, EVENT(freed_use, NULL, .type = OBJ_QP, .object = qpn_of(1)));
    assert_true(checks_conclude(f->checks));
    assert_int_equal(related_event(finding_of(f, CHECK_USE_AFTER_DESTROY), "destroyed"), destroyed);
}

static void a_queue_of_unsignalled_sends_only_fills(void **state)
{
    struct fixture *f = connected(state);

    for (int i = 0; i < QUEUE_SIZE; i++)
        POST_SEND(f, .opcode = IBV_WR_SEND, .length = 8);
    assert_int_equal(finding_count(f), 0);
    POST_SEND(f, .opcode = IBV_WR_SEND, .length = 8, .error = ENOMEM);
    assert_explains(finding_of(f, CHECK_SEND_QUEUE_ONLY_FILLS), "None is signalled");
}

static void a_leak_lists_the_objects(void **state)
{
    struct fixture *f = connected(state);

    call(f, 1, EVENT(process_exit, NULL));
    assert_false(checks_conclude(f->checks));
    assert_non_null(strstr(finding_of(f, CHECK_LEAK)->what, "1 QP, 1 CQ"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CHECKS_TEST(a_correct_exchange_has_no_findings),
        CHECKS_TEST(a_changed_send_buffer_is_an_error),
        CHECKS_TEST(a_changed_counter_is_only_a_warning),
        CHECKS_TEST(a_post_from_unmapped_memory_is_an_error),
        CHECKS_TEST(a_use_after_destroy_names_the_destroy),
        CHECKS_TEST(a_queue_of_unsignalled_sends_only_fills),
        CHECKS_TEST(a_leak_lists_the_objects),
    };

    return cmocka_run_group_tests_name("checks: misuse", tests, NULL, NULL);
}
