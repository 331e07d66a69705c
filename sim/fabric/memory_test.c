/*
 * Memory windows: what a bind grants to a peer, and what ends it. The MR below has no remote
 * access.
 */
#include "sim/fabric/testbed.h"

enum { MW_OFFSET = 1000, MW_BYTES = 100, MW_IOVA = TEST_IOVA + MW_OFFSET };

/* The MWs are on the first host, and the second writes through them. */
struct test_qps {
    struct qp *owner, *peer;
};

static void connect_qp(struct qp *qp, const struct qp *peer)
{
    static const unsigned masks[] = {
        [IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
        [IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                        IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
        [IBV_QPS_RTS] = IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                        IBV_QP_MAX_QP_RD_ATOMIC};
    struct ibv_qp_attr attr = {.path_mtu = IBV_MTU_1024,
                               .dest_qp_num = peer->qpn,
                               .qp_access_flags = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ,
                               .ah_attr = ah_attr_to(&qp_port(peer)->ipv4),
                               .max_rd_atomic = 1,
                               .max_dest_rd_atomic = 1,
                               .port_num = 1,
                               .timeout = 14};

    for (attr.qp_state = IBV_QPS_INIT; attr.qp_state <= IBV_QPS_RTS; attr.qp_state++)
        assert_int_equal(qp_modify(qp, &attr, IBV_QP_STATE | masks[attr.qp_state]), 0);
}

/* A refused access fails both QPs, so each needs a new pair. */
static struct test_qps connect_pair(struct testbed *bed)
{
    struct test_qps qps = {create_qp(&bed->hosts[0], IBV_QPT_RC),
                           create_qp(&bed->hosts[1], IBV_QPT_RC)};

    connect_qp(qps.owner, qps.peer);
    connect_qp(qps.peer, qps.owner);
    return qps;
}

static struct mr *create_mw(const struct testbed *bed, enum ibv_mw_type type)
{
    struct mr *mw = NULL;

    assert_int_equal(mw_create(bed->hosts[0].pd, type, &mw), 0);
    return mw;
}

static struct wr_desc bind_wr(const struct testbed *bed, const struct mr *mw)
{
    return (struct wr_desc){.opcode = IBV_WR_BIND_MW,
                            .mw_rkey = mw->rkey,
                            .rkey = ibv_inc_rkey(mw->rkey),
                            .mr_lkey = bed->hosts[0].mr->lkey,
                            .remote_addr = MW_IOVA,
                            .length = MW_BYTES,
                            .access = IBV_ACCESS_REMOTE_WRITE};
}

static enum ibv_wc_status status_of(struct qp *qp, struct wr_desc wr)
{
    return execute_wr(qp, wr, NULL, NULL).wc.status;
}

/* Returns the new rkey. */
static uint32_t bind_mw(struct qp *qp, struct wr_desc wr)
{
    struct ibv_wc wc = execute_wr(qp, wr, NULL, NULL).wc;

    assert_int_equal(wc.status, IBV_WC_SUCCESS);
    assert_int_equal(wc.opcode, IBV_WC_BIND_MW);
    return wr.rkey;
}

static struct wr_desc write_wr(uint32_t rkey, uint64_t addr, uint64_t length)
{
    return (struct wr_desc){
        .opcode = IBV_WR_RDMA_WRITE, .rkey = rkey, .remote_addr = addr, .length = length};
}

static void expect_refusal(struct testbed *bed, struct qp *qp, struct wr_desc wr, const char *why)
{
    bed->hosts[0].qp_failure = "";
    assert_int_equal(status_of(qp, wr), IBV_WC_REM_ACCESS_ERR);
    assert_string_equal(bed->hosts[0].qp_failure, why);
}

static void an_mw_grants_its_range_and_its_access_alone(void **state)
{
    struct testbed *bed = *state;
    struct test_qps qps = connect_pair(bed);
    struct mr *mw = create_mw(bed, IBV_MW_TYPE_1);
    uint8_t expected[TEST_MEMORY_BYTES] = {0};

    memset(bed->hosts[1].memory, 'x', TEST_MEMORY_BYTES);
    expect_refusal(bed, connect_pair(bed).peer, write_wr(mw->rkey, MW_IOVA, 1),
                   "the rkey is not valid");

    uint32_t rkey = bind_mw(qps.owner, bind_wr(bed, mw));
    struct wr_desc read = write_wr(rkey, MW_IOVA, 1);

    read.opcode = IBV_WR_RDMA_READ;
    assert_int_equal(status_of(qps.peer, write_wr(rkey, MW_IOVA, MW_BYTES)), IBV_WC_SUCCESS);
    expect_refusal(bed, connect_pair(bed).peer, write_wr(rkey, MW_IOVA - 1, 1),
                   "the range lies outside the key's memory");
    expect_refusal(bed, connect_pair(bed).peer, write_wr(rkey, MW_IOVA + 1, MW_BYTES),
                   "the range lies outside the key's memory");
    expect_refusal(bed, connect_pair(bed).peer, read, "the key does not grant this access");
    memset(expected + MW_OFFSET, 'x', MW_BYTES);
    assert_memory_equal(bed->hosts[0].memory, expected, TEST_MEMORY_BYTES);
    assert_int_equal(mr_destroy(mw), 0);
}

static void a_zero_based_mw_is_addressed_by_offset(void **state)
{
    struct testbed *bed = *state;
    struct test_qps qps = connect_pair(bed);
    struct mr *mw = create_mw(bed, IBV_MW_TYPE_2);
    struct wr_desc wr = bind_wr(bed, mw);

    wr.access |= IBV_ACCESS_ZERO_BASED;
    bed->hosts[1].memory[0] = 'x';
    assert_int_equal(status_of(qps.peer, write_wr(bind_mw(qps.owner, wr), 7, 1)), IBV_WC_SUCCESS);
    assert_int_equal(bed->hosts[0].memory[MW_OFFSET + 7], 'x');
    assert_int_equal(mr_destroy(mw), 0);
}

static void rebinding_a_type_1_mw_ends_its_old_rkey(void **state)
{
    struct testbed *bed = *state;
    struct test_qps qps = connect_pair(bed);
    struct mr *mw = create_mw(bed, IBV_MW_TYPE_1);
    uint32_t old = bind_mw(qps.owner, bind_wr(bed, mw));
    uint32_t new = bind_mw(qps.owner, bind_wr(bed, mw));
    struct wr_desc unbind = bind_wr(bed, mw);

    assert_int_equal(status_of(connect_pair(bed).peer, write_wr(new, MW_IOVA, 1)), IBV_WC_SUCCESS);
    expect_refusal(bed, connect_pair(bed).peer, write_wr(old, MW_IOVA, 1), "the rkey is not valid");
    assert_int_equal(mr_destroy(bed->hosts[0].mr), -EBUSY);
    unbind.length = 0;
    expect_refusal(bed, qps.peer, write_wr(bind_mw(qps.owner, unbind), MW_IOVA, 1),
                   "the rkey is not valid");
    assert_int_equal(bed->hosts[0].mr->bound_mws, 0);
    assert_int_equal(mr_destroy(mw), 0);
}

static void a_type_2_mw_serves_one_qp_and_is_bound_once(void **state)
{
    struct testbed *bed = *state;
    struct test_qps qps = connect_pair(bed);
    struct mr *mw = create_mw(bed, IBV_MW_TYPE_2);
    uint32_t rkey = bind_mw(qps.owner, bind_wr(bed, mw));

    expect_refusal(bed, connect_pair(bed).peer, write_wr(rkey, MW_IOVA, 1),
                   "the window is bound to another QP");
    assert_int_equal(status_of(qps.peer, write_wr(rkey, MW_IOVA, 1)), IBV_WC_SUCCESS);
    assert_int_equal(status_of(qps.owner, bind_wr(bed, mw)), IBV_WC_MW_BIND_ERR);
    assert_int_equal(bed->failed_serial, bed->serial);
    assert_int_equal(mr_destroy(mw), 0);
}

static void a_local_invalidation_ends_only_a_type_2_mw(void **state)
{
    struct testbed *bed = *state;
    struct test_qps qps = connect_pair(bed);
    struct mr *type_1 = create_mw(bed, IBV_MW_TYPE_1), *type_2 = create_mw(bed, IBV_MW_TYPE_2);
    struct wr_desc invalidate = {.opcode = IBV_WR_LOCAL_INV,
                                 .immediate = bind_mw(qps.owner, bind_wr(bed, type_2))};

    assert_int_equal(status_of(qps.owner, invalidate), IBV_WC_SUCCESS);
    expect_refusal(bed, qps.peer, write_wr(invalidate.immediate, MW_IOVA, 1),
                   "the rkey is not valid");
    qps = connect_pair(bed);
    bind_mw(qps.owner, bind_wr(bed, type_2));
    invalidate.immediate = bind_mw(qps.owner, bind_wr(bed, type_1));
    assert_int_equal(status_of(qps.owner, invalidate), IBV_WC_MW_BIND_ERR);
    assert_int_equal(mr_destroy(type_1), 0);
    assert_int_equal(mr_destroy(type_2), 0);
}

static void a_send_with_invalidate_ends_an_mw_and_reports_its_rkey(void **state)
{
    struct testbed *bed = *state;
    struct test_qps qps = connect_pair(bed);
    struct mr *mw = create_mw(bed, IBV_MW_TYPE_2);
    uint32_t rkey = bind_mw(qps.owner, bind_wr(bed, mw));

    post_receive(qps.owner, 0, 8);
    assert_int_equal(
        status_of(qps.peer, (struct wr_desc){.opcode = IBV_WR_SEND_WITH_INV, .immediate = rkey}),
        IBV_WC_SUCCESS);

    struct ibv_wc wc = poll_cqe(&bed->hosts[0]).wc;

    assert_int_equal(wc.wc_flags, IBV_WC_WITH_INV);
    assert_int_equal(wc.invalidated_rkey, rkey);
    expect_refusal(bed, qps.peer, write_wr(rkey, MW_IOVA, 1), "the rkey is not valid");
    assert_int_equal(mr_destroy(mw), 0);
}

static void a_bind_needs_an_mr_that_allows_it(void **state)
{
    static const unsigned too_little[] = {IBV_ACCESS_LOCAL_WRITE, IBV_ACCESS_MW_BIND};
    struct testbed *bed = *state;
    struct mr *mw = create_mw(bed, IBV_MW_TYPE_1), *mr = NULL;
    struct wr_desc wr = bind_wr(bed, mw);

    wr.length = TEST_MEMORY_BYTES - MW_OFFSET + 1;
    assert_int_equal(status_of(connect_pair(bed).owner, wr), IBV_WC_MW_BIND_ERR);
    wr.length--;
    bind_mw(connect_pair(bed).owner, wr);
    for (size_t i = 0; i < COUNT(too_little); i++) {
        assert_int_equal(
            mr_create(bed->hosts[0].pd, TEST_IOVA, TEST_MEMORY_BYTES, too_little[i], &mr), 0);
        wr = bind_wr(bed, mw);
        wr.mr_lkey = mr->lkey;
        assert_int_equal(status_of(connect_pair(bed).owner, wr), IBV_WC_MW_BIND_ERR);
        assert_int_equal(mr_destroy(mr), 0);
    }
    assert_int_equal(mr_destroy(mw), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TESTBED_TEST(an_mw_grants_its_range_and_its_access_alone),
        TESTBED_TEST(a_zero_based_mw_is_addressed_by_offset),
        TESTBED_TEST(rebinding_a_type_1_mw_ends_its_old_rkey),
        TESTBED_TEST(a_type_2_mw_serves_one_qp_and_is_bound_once),
        TESTBED_TEST(a_local_invalidation_ends_only_a_type_2_mw),
        TESTBED_TEST(a_send_with_invalidate_ends_an_mw_and_reports_its_rkey),
        TESTBED_TEST(a_bind_needs_an_mr_that_allows_it),
    };

    return cmocka_run_group_tests_name("memory", tests, NULL, NULL);
}
