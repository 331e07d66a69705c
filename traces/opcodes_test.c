#include "traces/opcodes.h"

#include "traces/base/basics.h"
#include "traces/base/testing.h"

/* The table in ibv_post_send(3), for the QP types that rdmasim has. */
static void qp_types_are_those_of_the_manual(void **state)
{
    static const struct {
        enum ibv_wr_opcode opcode;
        bool ud, uc, rc;
    } manual[] = {
        {IBV_WR_SEND, true, true, true},
        {IBV_WR_SEND_WITH_IMM, true, true, true},
        {IBV_WR_RDMA_WRITE, false, true, true},
        {IBV_WR_RDMA_WRITE_WITH_IMM, false, true, true},
        {IBV_WR_RDMA_READ, false, false, true},
        {IBV_WR_ATOMIC_CMP_AND_SWP, false, false, true},
        {IBV_WR_ATOMIC_FETCH_AND_ADD, false, false, true},
        {IBV_WR_LOCAL_INV, false, true, true},
        {IBV_WR_BIND_MW, false, true, true},
        {IBV_WR_SEND_WITH_INV, false, true, true},
    };

    for (size_t i = 0; i < COUNT(manual); i++)
        assert_int_equal(opcode_info(manual[i].opcode)->qp_types, manual[i].ud << IBV_QPT_UD |
                                                                      manual[i].uc << IBV_QPT_UC |
                                                                      manual[i].rc << IBV_QPT_RC);
}

#define WR(name) (UINT64_C(1) << IBV_WR_##name)

static uint64_t opcodes_with(enum opcode_flag flag)
{
    uint64_t set = 0;

    for (uint64_t opcode = 0; opcode < 64; opcode++)
        set |= (uint64_t)opcode_has(opcode, flag) << opcode;
    return set;
}

static void each_flag_has_its_opcodes(void **state)
{
    const uint64_t sends = WR(SEND) | WR(SEND_WITH_IMM) | WR(SEND_WITH_INV);
    const uint64_t writes = WR(RDMA_WRITE) | WR(RDMA_WRITE_WITH_IMM) | WR(ATOMIC_WRITE);
    const uint64_t rd_atomics = WR(RDMA_READ) | WR(ATOMIC_CMP_AND_SWP) | WR(ATOMIC_FETCH_AND_ADD);

    assert_int_equal(opcodes_with(OPCODE_IMMEDIATE), WR(SEND_WITH_IMM) | WR(RDMA_WRITE_WITH_IMM));
    assert_int_equal(opcodes_with(OPCODE_INVALIDATES), WR(SEND_WITH_INV) | WR(LOCAL_INV));
    assert_int_equal(opcodes_with(OPCODE_CONSUMES_RECV), sends | WR(RDMA_WRITE_WITH_IMM));
    assert_int_equal(opcodes_with(OPCODE_OUTGOING), sends | writes);
    assert_int_equal(opcodes_with(OPCODE_RD_ATOMIC), rd_atomics);
    assert_int_equal(opcodes_with(OPCODE_REMOTE), writes | rd_atomics);
    assert_int_equal(opcodes_with(OPCODE_LOCAL), WR(LOCAL_INV) | WR(BIND_MW));
}

static void each_opcode_has_its_completion_and_access(void **state)
{
    static const struct {
        enum ibv_wr_opcode opcode;
        enum op op;
        enum ibv_wc_opcode completion;
        unsigned access;
    } cases[] = {
        {IBV_WR_SEND, OP_SEND, IBV_WC_SEND},
        {IBV_WR_SEND_WITH_IMM, OP_SEND, IBV_WC_SEND},
        {IBV_WR_SEND_WITH_INV, OP_SEND, IBV_WC_SEND},
        {IBV_WR_RDMA_WRITE, OP_WRITE, IBV_WC_RDMA_WRITE, IBV_ACCESS_REMOTE_WRITE},
        {IBV_WR_RDMA_WRITE_WITH_IMM, OP_WRITE, IBV_WC_RDMA_WRITE, IBV_ACCESS_REMOTE_WRITE},
        {IBV_WR_ATOMIC_WRITE, OP_WRITE, IBV_WC_ATOMIC_WRITE, IBV_ACCESS_REMOTE_WRITE},
        {IBV_WR_RDMA_READ, OP_READ, IBV_WC_RDMA_READ, IBV_ACCESS_REMOTE_READ},
        {IBV_WR_ATOMIC_CMP_AND_SWP, OP_ATOMIC, IBV_WC_COMP_SWAP, IBV_ACCESS_REMOTE_ATOMIC},
        {IBV_WR_ATOMIC_FETCH_AND_ADD, OP_ATOMIC, IBV_WC_FETCH_ADD, IBV_ACCESS_REMOTE_ATOMIC},
        {IBV_WR_LOCAL_INV, OP_OTHER, IBV_WC_LOCAL_INV},
        {IBV_WR_BIND_MW, OP_OTHER, IBV_WC_BIND_MW},
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        assert_int_equal(opcode_op(cases[i].opcode), cases[i].op);
        assert_int_equal(opcode_info(cases[i].opcode)->completion, cases[i].completion);
        assert_int_equal(opcode_info(cases[i].opcode)->remote_access, cases[i].access);
    }
}

/* The manual allows TSO on UD, but only for a device that offers it, and ours does not. */
static void other_numbers_work_nowhere(void **state)
{
    static const uint64_t others[] = {IBV_WR_TSO, IBV_WR_DRIVER1, IBV_WR_ATOMIC_WRITE + 1,
                                      UINT64_C(1) << 32 | IBV_WR_SEND, UINT64_MAX};

    for (size_t i = 0; i < COUNT(others); i++) {
        assert_int_equal(opcode_op(others[i]), OP_OTHER);
        assert_int_equal(opcode_info(others[i])->qp_types, 0);
        assert_int_equal(opcode_info(others[i])->flags, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(qp_types_are_those_of_the_manual),
        cmocka_unit_test(each_flag_has_its_opcodes),
        cmocka_unit_test(each_opcode_has_its_completion_and_access),
        cmocka_unit_test(other_numbers_work_nowhere),
    };

    return cmocka_run_group_tests_name("opcodes", tests, NULL, NULL);
}
