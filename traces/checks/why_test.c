/* Failed calls and WRs get the right reason, with its numbers. */
#include "traces/checks/fixture.h"

static const struct finding *expect_cause(struct fixture *f, enum check kind, const char *part)
{
    const struct finding *finding = finding_of(f, kind);

    assert_ptr_equal(fail_run(f), finding);
    assert_explains(finding, part);
    return finding;
}

static void a_missing_attribute_is_named(void **state)
{
    struct fixture *f = simulated(state);

    call(f, 1,
         EVENT(ibv_modify_qp, NULL, .error = EINVAL, .qpn = qpn_of(1), .state = IBV_QPS_INIT,
               .mask = IBV_QP_STATE | IBV_QP_PORT, .port = 1));
    expect_cause(f, CHECK_MISSING_ATTRIBUTE, "lacks IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX.");
}

static void a_device_limit_is_named(void **state)
{
    struct fixture *f = simulated(state);

    call(f, 1, EVENT(ibv_create_cq, NULL, .error = EINVAL, .asked = 257));
    expect_cause(f, CHECK_DEVICE_LIMIT, "cqe is 257, and rxe0 has a max_cqe of 256.");
}

static void the_memlock_limit_counts_earlier_mrs(void **state)
{
    struct fixture *f = simulated(state);

    call(f, 1, EVENT(memlock, NULL, .bytes = 8192));
    call(f, 1, EVENT(ibv_reg_mr, NULL, .error = ENOMEM, .addr = 0x20001, .length = 4096));
    expect_cause(f, CHECK_MEMLOCK_LIMIT, "8192 bytes, on top of 4096 already");
}

static void a_busy_cq_names_its_user(void **state)
{
    struct fixture *f = simulated(state);

    call(f, 1, EVENT(ibv_destroy_cq, NULL, .error = EBUSY, .cq = CQ));
    expect_cause(f, CHECK_OBJECT_BUSY, "still used by qp 1 (0x11).");
}

static void a_large_path_mtu_replaces_its_warning(void **state)
{
    struct fixture *f = simulated(state);

    connect_qp(f, 1, 4096, FIRST_PSN);
    connect_qp(f, 2, PORT_MTU, FIRST_PSN);
    assert_int_equal(finding_of(f, CHECK_PATH_MTU_TOO_LARGE)->severity, SEVERITY_WARNING);
    post_signalled(f, IBV_WR_RDMA_WRITE, 2048);
    fail_first_send(f, IBV_WC_RETRY_EXC_ERR);
    assert_int_equal(expect_cause(f, CHECK_PATH_MTU_TOO_LARGE, "dropped 8 times")->count, 1);
}

static void a_psn_mismatch_gives_both_psns(void **state)
{
    struct fixture *f = simulated(state);

    connect_qp(f, 1, PORT_MTU, FIRST_PSN + 1);
    connect_qp(f, 2, PORT_MTU, FIRST_PSN);
    post_signalled(f, IBV_WR_RDMA_WRITE, 8);
    fail_first_send(f, IBV_WC_RETRY_EXC_ERR);
    expect_cause(f, CHECK_PSN_MISMATCH,
                 "sq_psn is 0x65 here, and host2's qp 1 (0x12) has rq_psn 0x64");
}

static void a_destroyed_peer_explains_a_timeout(void **state)
{
    struct fixture *f = connected(state);
    uint64_t destroyed = call(f, 2, EVENT(ibv_destroy_qp, NULL, .qpn = qpn_of(2)));

    post_signalled(f, IBV_WR_SEND, 8);
    fail_first_send(f, IBV_WC_RETRY_EXC_ERR);
    assert_int_equal(
        related_event(expect_cause(f, CHECK_PEER_GONE, "been destroyed"), "peer destroyed"),
        destroyed);
}

static void a_late_receive_is_timed(void **state)
{
    struct fixture *f = connected(state);

    post_signalled(f, IBV_WR_SEND, 8);
    fail_first_send(f, IBV_WC_RNR_RETRY_EXC_ERR);
    POST_RECV(f, .length = 8);
    expect_cause(f, CHECK_RECEIVER_NOT_READY, "posted 1 us too late");
}

static void both_ends_of_a_short_receive_are_one_finding(void **state)
{
    struct fixture *f = connected(state);

    POST_RECV(f, .length = 8);
    post_signalled(f, IBV_WR_SEND, 9);
    feed(f, 2,
         EVENT(work_failed, NULL, .qpn = qpn_of(2), .receive = 1, .index = 1,
               .status = IBV_WC_LOC_LEN_ERR));
    fail_first_send(f, IBV_WC_REM_INV_REQ_ERR);
    assert_explains(expect_cause(f, CHECK_RECEIVE_TOO_SMALL, "has room for 8."),
                    "The sender's SEND");
    assert_int_equal(finding_count(f), 1);
}

static void a_write_past_the_mr_is_measured(void **state)
{
    struct fixture *f = connected(state);

    POST_SEND(f, .opcode = IBV_WR_RDMA_WRITE, .length = 16, .remote_addr = MR_ADDR + MR_BYTES - 13,
              .rkey = rkey_of(2));
    fail_first_send(f, IBV_WC_REM_ACCESS_ERR);
    expect_cause(f, CHECK_OUT_OF_RANGE, "run 3 bytes past the end");
}

static void a_read_needs_remote_read(void **state)
{
    struct fixture *f = connected(state);

    post_signalled(f, IBV_WR_RDMA_READ, 8);
    fail_first_send(f, IBV_WC_REM_ACCESS_ERR);
    assert_explains(expect_cause(f, CHECK_MISSING_ACCESS, "lacks IBV_ACCESS_REMOTE_READ."),
                    "with IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE.");
}

static void a_real_device_is_explained_from_its_cqes(void **state)
{
    struct fixture *f = open_with(state, (struct checks_config){.enabled = true});

    connect_both(f);
    call(f, 2, EVENT(ibv_dereg_mr, NULL, .lkey = lkey_of(2)));
    post_signalled(f, IBV_WR_RDMA_WRITE, 8);
    post_signalled(f, IBV_WR_RDMA_WRITE, 8);
    POLL(f, 1, .status = IBV_WC_REM_ACCESS_ERR);
    POLL(f, 1, .status = IBV_WC_WR_FLUSH_ERR);
    assert_int_equal(expect_cause(f, CHECK_STALE_KEY, "deregistered before")->flushed, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CHECKS_TEST(a_missing_attribute_is_named),
        CHECKS_TEST(a_device_limit_is_named),
        CHECKS_TEST(the_memlock_limit_counts_earlier_mrs),
        CHECKS_TEST(a_busy_cq_names_its_user),
        CHECKS_TEST(a_large_path_mtu_replaces_its_warning),
        CHECKS_TEST(a_psn_mismatch_gives_both_psns),
        CHECKS_TEST(a_destroyed_peer_explains_a_timeout),
        CHECKS_TEST(a_late_receive_is_timed),
        CHECKS_TEST(both_ends_of_a_short_receive_are_one_finding),
        CHECKS_TEST(a_write_past_the_mr_is_measured),
        CHECKS_TEST(a_read_needs_remote_read),
        CHECKS_TEST(a_real_device_is_explained_from_its_cqes),
    };

    return cmocka_run_group_tests_name("checks: why", tests, NULL, NULL);
}
