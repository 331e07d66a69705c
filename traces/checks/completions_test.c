/* Which post a CQE, a failure or a fault belongs to, when WRs share one wr_id. */
#include "traces/checks/fixture.h"

enum { WR_ID = 7, SRQ = 1, SRQ_QPN = 0x99 };

static uint64_t post(struct fixture *f, uint64_t serial, uint64_t flags)
{
    return POST_SEND(f, .opcode = IBV_WR_SEND, .length = 8, .wr_id = WR_ID, .serial = serial,
                     .flags = flags);
}

static void a_send_cqe_goes_by_serial(void **state)
{
    struct fixture *f = connected(state);

    post(f, 1, IBV_SEND_SIGNALED); /* its CQE is lost */

    uint64_t second = post(f, 2, IBV_SEND_SIGNALED);

    post(f, 3, IBV_SEND_SIGNALED);
    POLL(f, 1, .wr_id = WR_ID, .serial = 2);
    assert_int_equal(f->done_count, 2);
    assert_int_equal(f->done[1].posted.event, second);
}

static void a_repeated_cqe_completes_no_other_wr(void **state)
{
    struct fixture *f = connected(state);

    post(f, 1, IBV_SEND_SIGNALED);
    post(f, 2, IBV_SEND_SIGNALED);
    POLL(f, 1, .wr_id = WR_ID, .serial = 1);
    POLL(f, 1, .wr_id = WR_ID, .serial = 1);
    assert_int_equal(f->done_count, 1);
}

static void without_a_serial_the_first_signalled_wr_completes(void **state)
{
    struct fixture *f = connected(state);

    post(f, 1, 0);

    uint64_t second = post(f, 2, IBV_SEND_SIGNALED);

    post(f, 3, IBV_SEND_SIGNALED);
    POLL(f, 1, .wr_id = WR_ID);
    assert_int_equal(f->done_count, 2);
    assert_int_equal(f->done[1].posted.event, second);
}

static void a_flushed_receive_is_not_taken_for_a_send(void **state)
{
    struct fixture *f = connected(state);

    post(f, 1, IBV_SEND_SIGNALED);
    call(f, 1, EVENT(ibv_post_recv, NULL, .qpn = qpn_of(1), .wr_id = WR_ID, .serial = 2));
    POLL(f, 1, .wr_id = WR_ID, .serial = 2, .status = IBV_WC_WR_FLUSH_ERR,
         .opcode = UNKNOWN_OPCODE);
    assert_int_equal(f->done_count, 1);
    assert_true(f->done[0].receive);
}

static void a_bind_has_a_serial_too(void **state)
{
    struct fixture *f = connected(state);

    call(f, 1,
         EVENT(ibv_bind_mw, NULL, .qpn = qpn_of(1), .wr_id = WR_ID, .flags = IBV_SEND_SIGNALED,
               .serial = 1));
    post(f, 2, IBV_SEND_SIGNALED);
    POLL(f, 1, .wr_id = WR_ID, .serial = 2);
    assert_int_equal(f->done_count, 2);
}

static void a_failure_on_an_srq_goes_by_serial(void **state)
{
    struct fixture *f = connected(state);
    uint64_t last = 0;

    call(f, 2, EVENT(ibv_create_srq, NULL, .srq = SRQ, .max_wr = QUEUE_SIZE, .pd = PD));
    call(f, 2,
         EVENT(ibv_create_qp, NULL, .qpn = SRQ_QPN, .type = IBV_QPT_RC, .pd = PD, .send_cq = CQ,
               .recv_cq = CQ, .srq = SRQ));
    for (uint64_t serial = 1; serial <= 2; serial++)
        last = call(f, 2,
                    EVENT(ibv_post_srq_recv, NULL, .srq = SRQ, .wr_id = WR_ID, .length = 8,
                          .addr = MR_ADDR, .lkey = serial == 1 ? lkey_of(2) : 1, .serial = serial));
    feed(f, 2,
         EVENT(work_failed, NULL, .qpn = SRQ_QPN, .receive = 1, .wr_id = WR_ID,
               .status = IBV_WC_LOC_PROT_ERR, .serial = 2));
    assert_int_equal(related_event(finding_of(f, CHECK_WRONG_KEY), "posted"), last);
}

static void a_fault_goes_by_serial(void **state)
{
    struct fixture *f = connected(state);

    post(f, 1, IBV_SEND_SIGNALED);

    uint64_t second = post(f, 2, IBV_SEND_SIGNALED);

    feed(f, 1,
         EVENT(fault, "corrupt", .rule = 1, .qpn = qpn_of(1), .wr_id = WR_ID, .hits = HITS_DATA,
               .serial = 2));
    assert_int_equal(related_event(finding_of(f, CHECK_INJECTED_FAULT), "posted"), second);
}

static void a_fault_without_a_serial_goes_by_wr_id(void **state)
{
    struct fixture *f = connected(state);

    post_signalled(f, IBV_WR_SEND, 8);

    uint64_t second = post(f, 0, IBV_SEND_SIGNALED);

    feed(f, 1,
         EVENT(fault, "corrupt", .rule = 1, .qpn = qpn_of(1), .wr_id = WR_ID, .hits = HITS_DATA));
    assert_int_equal(related_event(finding_of(f, CHECK_INJECTED_FAULT), "posted"), second);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CHECKS_TEST(a_send_cqe_goes_by_serial),
        CHECKS_TEST(a_repeated_cqe_completes_no_other_wr),
        CHECKS_TEST(without_a_serial_the_first_signalled_wr_completes),
        CHECKS_TEST(a_flushed_receive_is_not_taken_for_a_send),
        CHECKS_TEST(a_bind_has_a_serial_too),
        CHECKS_TEST(a_failure_on_an_srq_goes_by_serial),
        CHECKS_TEST(a_fault_goes_by_serial),
        CHECKS_TEST(a_fault_without_a_serial_goes_by_wr_id),
    };

    return cmocka_run_group_tests_name("checks: completions", tests, NULL, NULL);
}
