/* UD QPs: delivery with a GRH, silent drops, length errors and multicast. */
#include <arpa/inet.h>
#include <netinet/ip.h>

#include "sim/fabric/testbed.h"

enum { PORT_MTU = 1024 };

static struct qp *create_ud_qp(const struct test_host *host)
{
    static const unsigned masks[] = {[IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY,
                                     [IBV_QPS_RTS] = IBV_QP_SQ_PSN};
    struct qp *qp = create_qp(host, IBV_QPT_UD);
    struct ibv_qp_attr attr = {.qkey = TEST_QKEY, .port_num = 1};

    for (attr.qp_state = IBV_QPS_INIT; attr.qp_state <= IBV_QPS_RTS; attr.qp_state++)
        assert_int_equal(qp_modify(qp, &attr, IBV_QP_STATE | masks[attr.qp_state]), 0);
    return qp;
}

static struct wr_desc datagram_to(uint32_t qpn, uint64_t length)
{
    return (struct wr_desc){
        .opcode = IBV_WR_SEND, .remote_qpn = qpn, .qkey = TEST_QKEY, .length = length};
}

static enum ibv_wc_status send_to(struct qp *from, const struct in6_addr *address,
                                  struct wr_desc wr, const struct wr_faults *faults)
{
    struct ibv_ah_attr attr = ah_attr_to(address);
    struct ah *ah = NULL;

    assert_int_equal(ah_create(from->pd, &attr, &ah), 0);

    struct cqe cqe = execute_wr(from, wr, ah, faults);

    ah_destroy(ah);
    return cqe.wc.status;
}

static void a_datagram_arrives_behind_its_grh(void **state)
{
    struct testbed *bed = *state;
    struct qp *from = create_ud_qp(&bed->hosts[0]), *to = create_ud_qp(&bed->hosts[1]);
    struct wr_desc wr = datagram_to(to->qpn, 6);
    uint64_t serial = post_receive(to, 0, GRH_BYTES + 6);
    struct iphdr ip;

    strcpy((char *)bed->hosts[0].memory, "hello");
    wr.opcode = IBV_WR_SEND_WITH_IMM;
    wr.immediate = 42;
    assert_int_equal(send_to(from, &qp_port(to)->ipv4, wr, NULL), IBV_WC_SUCCESS);

    struct cqe cqe = poll_cqe(&bed->hosts[1]);

    assert_true(cqe.receive);
    assert_int_equal(cqe.serial, serial);
    assert_int_equal(cqe.wc.status, IBV_WC_SUCCESS);
    assert_int_equal(cqe.wc.byte_len, GRH_BYTES + 6);
    assert_int_equal(cqe.wc.src_qp, from->qpn);
    assert_int_equal(cqe.wc.wc_flags, IBV_WC_GRH | IBV_WC_WITH_IMM);
    assert_int_equal(cqe.wc.imm_data, 42);
    assert_string_equal((char *)bed->hosts[1].memory + GRH_BYTES, "hello");
    memcpy(&ip, bed->hosts[1].memory + GRH_BYTES - sizeof(ip), sizeof(ip));
    assert_int_equal(ip.saddr, inet_addr("198.18.0.1"));
    assert_int_equal(ip.daddr, inet_addr("198.18.0.2"));
}

static void a_datagram_with_no_receive_is_dropped_for_good(void **state)
{
    struct testbed *bed = *state;
    struct qp *from = create_ud_qp(&bed->hosts[0]), *to = create_ud_qp(&bed->hosts[1]);

    assert_int_equal(send_to(from, &qp_port(to)->ipv4, datagram_to(to->qpn, 8), NULL),
                     IBV_WC_SUCCESS);
    assert_string_equal(bed->last_loss, "no receive was posted");
    post_receive(to, 0, 100);
    run_until_idle(bed);
    assert_int_equal(unpolled(&bed->hosts[1]), 0);
}

static void the_qkey_must_match_unless_it_is_the_qps_own(void **state)
{
    struct testbed *bed = *state;
    struct qp *from = create_ud_qp(&bed->hosts[0]), *to = create_ud_qp(&bed->hosts[1]);
    struct wr_desc wr = datagram_to(to->qpn, 8);

    post_receive(to, 0, 100);
    wr.qkey = TEST_QKEY + 1;
    assert_int_equal(send_to(from, &qp_port(to)->ipv4, wr, NULL), IBV_WC_SUCCESS);
    assert_int_equal(unpolled(&bed->hosts[1]), 0);
    wr.qkey |= 0x80000000;
    assert_int_equal(send_to(from, &qp_port(to)->ipv4, wr, NULL), IBV_WC_SUCCESS);
    assert_int_equal(poll_cqe(&bed->hosts[1]).wc.status, IBV_WC_SUCCESS);
}

static void a_receive_without_room_for_the_grh_fails_the_qp(void **state)
{
    struct testbed *bed = *state;
    struct qp *from = create_ud_qp(&bed->hosts[0]), *to = create_ud_qp(&bed->hosts[1]);
    uint64_t serial = post_receive(to, 0, GRH_BYTES + 7);

    post_receive(to, 100, 100);
    assert_int_equal(send_to(from, &qp_port(to)->ipv4, datagram_to(to->qpn, 8), NULL),
                     IBV_WC_SUCCESS);
    assert_int_equal(poll_cqe(&bed->hosts[1]).wc.status, IBV_WC_LOC_LEN_ERR);
    assert_int_equal(poll_cqe(&bed->hosts[1]).wc.status, IBV_WC_WR_FLUSH_ERR);
    assert_int_equal(bed->failed_serial, serial);
    assert_int_equal(to->attr.qp_state, IBV_QPS_ERR);
}

static void a_datagram_over_the_mtu_stops_only_the_send_queue(void **state)
{
    struct testbed *bed = *state;
    struct qp *a = create_ud_qp(&bed->hosts[0]), *b = create_ud_qp(&bed->hosts[1]);

    post_receive(a, 0, GRH_BYTES + PORT_MTU);
    assert_int_equal(send_to(a, &qp_port(b)->ipv4, datagram_to(b->qpn, PORT_MTU + 1), NULL),
                     IBV_WC_LOC_LEN_ERR);
    assert_int_equal(a->attr.qp_state, IBV_QPS_SQE);
    assert_int_equal(send_to(a, &qp_port(b)->ipv4, datagram_to(b->qpn, 1), NULL),
                     IBV_WC_WR_FLUSH_ERR);
    assert_int_equal(send_to(b, &qp_port(a)->ipv4, datagram_to(a->qpn, PORT_MTU), NULL),
                     IBV_WC_SUCCESS);
    assert_int_equal(poll_cqe(&bed->hosts[0]).wc.byte_len, GRH_BYTES + PORT_MTU);
}

static void only_sends_with_an_ah_are_allowed(void **state)
{
    struct testbed *bed = *state;
    struct qp *a = create_ud_qp(&bed->hosts[0]), *b = create_ud_qp(&bed->hosts[1]);
    struct wr_desc wr = datagram_to(b->qpn, 8);

    wr.opcode = IBV_WR_RDMA_WRITE;
    assert_int_equal(send_to(a, &qp_port(b)->ipv4, wr, NULL), IBV_WC_LOC_QP_OP_ERR);
    assert_int_equal(execute_wr(b, datagram_to(a->qpn, 8), NULL, NULL).wc.status,
                     IBV_WC_LOC_QP_OP_ERR);
}

static void a_data_fault_fires_with_the_serial_of_the_send(void **state)
{
    struct testbed *bed = *state;
    struct qp *from = create_ud_qp(&bed->hosts[0]), *to = create_ud_qp(&bed->hosts[1]);
    struct rule rule = {.fault = FAULT_CORRUPT_BUFFER};
    struct wr_faults faults = {.rules[FAULT_CORRUPT_BUFFER] = &rule};

    post_receive(to, 0, 100);
    assert_int_equal(send_to(from, &qp_port(to)->ipv4, datagram_to(to->qpn, 2), &faults),
                     IBV_WC_SUCCESS);
    assert_memory_equal(bed->hosts[1].memory + GRH_BYTES, "\xff", 2);
    assert_int_equal(bed->fired_serial, bed->serial);
}

static void a_multicast_reaches_each_attached_qp_once(void **state)
{
    struct testbed *bed = *state;
    struct in6_addr group = mapped_address(inet_addr("239.1.2.3"));
    struct qp *qps[TEST_HOSTS];

    for (size_t i = 0; i < TEST_HOSTS; i++) {
        qps[i] = create_ud_qp(&bed->hosts[i]);
        post_receive(qps[i], 100, 100);
        post_receive(qps[i], 200, 100);
    }
    assert_int_equal(qp_attach(qps[1], &group, 0), 0);
    assert_int_equal(qp_attach(qps[1], &group, 0), 0);
    assert_int_equal(qp_attach(qps[2], &group, 0), 0);
    assert_int_equal(send_to(qps[0], &group, datagram_to(MULTICAST_QPN, 8), NULL), IBV_WC_SUCCESS);
    assert_int_equal(unpolled(&bed->hosts[0]), 0);
    assert_int_equal(unpolled(&bed->hosts[1]), 1);
    assert_int_equal(unpolled(&bed->hosts[2]), 1);

    assert_int_equal(qp_destroy(qps[2]), -EBUSY);
    assert_int_equal(qp_detach(qps[1], &group), 0);
    assert_int_equal(qp_detach(qps[1], &group), -EINVAL);
    assert_int_equal(send_to(qps[0], &group, datagram_to(MULTICAST_QPN, 8), NULL), IBV_WC_SUCCESS);
    assert_int_equal(unpolled(&bed->hosts[1]), 1);
    assert_int_equal(unpolled(&bed->hosts[2]), 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TESTBED_TEST(a_datagram_arrives_behind_its_grh),
        TESTBED_TEST(a_datagram_with_no_receive_is_dropped_for_good),
        TESTBED_TEST(the_qkey_must_match_unless_it_is_the_qps_own),
        TESTBED_TEST(a_receive_without_room_for_the_grh_fails_the_qp),
        TESTBED_TEST(a_datagram_over_the_mtu_stops_only_the_send_queue),
        TESTBED_TEST(only_sends_with_an_ah_are_allowed),
        TESTBED_TEST(a_data_fault_fires_with_the_serial_of_the_send),
        TESTBED_TEST(a_multicast_reaches_each_attached_qp_once),
    };

    return cmocka_run_group_tests_name("datagram", tests, NULL, NULL);
}
