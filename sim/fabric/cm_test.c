/*
 * The connection manager: connecting, rejecting and disconnecting, with and without lost messages.
 */
#include "sim/fabric/testbed.h"

enum { SERVICE_PORT = 7471, TRIES = 16 };

#define ROUND_TRIP_NS MILLISECOND /* ample, and far below every timer of the CM */
#define ONE_RESEND_NS (5 * SECOND)

struct test_connection {
    struct cm_id *listener, *client, *server;
};

static struct cm_event *next_event(struct testbed *bed, const struct cm_id *id)
{
    for (size_t i = 0; i < bed->cm_event_count; i++) {
        if (bed->cm_events[i].id == id && !bed->cm_events[i].taken) {
            bed->cm_events[i].taken = true;
            return &bed->cm_events[i].event;
        }
    }
    return NULL;
}

static struct cm_event expect(struct testbed *bed, const struct cm_id *id,
                              enum rdma_cm_event_type type, int status)
{
    const struct cm_event *next = next_event(bed, id);
    struct cm_event event = next ? *next : (struct cm_event){0};

    assert_non_null(next);
    assert_int_equal(event.type, type);
    assert_int_equal(event.status, status);
    return event;
}

static void expect_no_more_events(struct testbed *bed)
{
    run_until_idle(bed);
    for (size_t i = 0; i < bed->cm_event_count; i++)
        if (!bed->cm_events[i].taken)
            fail_msg("unexpected %s", rdma_event_str(bed->cm_events[i].event.type));
}

/* The first host listens, and the second resolves a route to `port` on it. */
static struct test_connection resolve(struct testbed *bed, enum ibv_qp_type service, uint16_t port)
{
    enum rdma_port_space space = service == IBV_QPT_UD ? RDMA_PS_UDP : RDMA_PS_TCP;
    struct test_connection c = {cm_create(bed->hosts[0].node, space, service),
                                cm_create(bed->hosts[1].node, space, service)};
    struct in6_addr address = bed->hosts[0].node->ports->ipv4;

    assert_int_equal(cm_bind(c.listener, (struct endpoint){address, SERVICE_PORT}), 0);
    assert_int_equal(cm_listen(c.listener), 0);
    assert_int_equal(cm_resolve_address(c.client, NULL, (struct endpoint){address, port}, 100), 0);
    run_until_idle(bed);
    expect(bed, c.client, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
    assert_int_equal(cm_resolve_route(c.client), 0);
    run_until_idle(bed);
    expect(bed, c.client, RDMA_CM_EVENT_ROUTE_RESOLVED, 0);
    return c;
}

static struct test_connection request(struct testbed *bed, uint64_t wait_ns)
{
    struct test_connection c = resolve(bed, IBV_QPT_RC, SERVICE_PORT);

    assert_int_equal(cm_connect(c.client, &(struct cm_param){0}), 0);
    run_for(bed, wait_ns);
    c.server = expect(bed, c.listener, RDMA_CM_EVENT_CONNECT_REQUEST, 0).request;
    return c;
}

static void accept_and_confirm(struct testbed *bed, struct test_connection c, uint64_t wait_ns)
{
    assert_int_equal(cm_accept(c.server, &(struct cm_param){0}), 0);
    run_for(bed, wait_ns);
    expect(bed, c.client, RDMA_CM_EVENT_CONNECT_RESPONSE, 0);
    assert_int_equal(cm_accept(c.client, NULL), 0);
    run_for(bed, wait_ns);
    expect(bed, c.server, RDMA_CM_EVENT_ESTABLISHED, 0);
}

static struct test_connection establish(struct testbed *bed, uint64_t wait_ns)
{
    struct test_connection c = request(bed, wait_ns);

    accept_and_confirm(bed, c, wait_ns);
    return c;
}

/* As librdmacm does it. */
static void move_to_rts(const struct cm_id *id, struct qp *qp)
{
    for (enum ibv_qp_state next = IBV_QPS_INIT; next <= IBV_QPS_RTS; next++) {
        struct ibv_qp_attr attr = {.qp_state = next};
        unsigned mask = 0;

        assert_int_equal(cm_qp_attr(id, &attr, &mask), 0);
        assert_int_equal(qp_modify(qp, &attr, mask), 0);
    }
}

static void expect_send_to_arrive(struct qp *from, struct qp *to)
{
    uint64_t serial = post_receive(to, 0, 64);

    assert_int_equal(
        execute_wr(from, (struct wr_desc){.opcode = IBV_WR_SEND, .length = 5}, NULL, NULL)
            .wc.status,
        IBV_WC_SUCCESS);

    struct cqe cqe = poll_cqe(to->recv_cq->owner);

    assert_int_equal(cqe.serial, serial);
    assert_int_equal(cqe.wc.byte_len, 5);
}

static void connecting_exchanges_parameters_and_gives_working_qps(void **state)
{
    struct testbed *bed = *state;
    struct test_connection c = resolve(bed, IBV_QPT_RC, SERVICE_PORT);
    struct qp *server = create_qp(&bed->hosts[0], IBV_QPT_RC);
    struct qp *client = create_qp(&bed->hosts[1], IBV_QPT_RC);
    struct cm_param asked = {.qpn = client->qpn,
                             .initiator_depth = 4,
                             .responder_resources = 2,
                             .retry_count = 9,
                             .private_bytes = 2,
                             .private_data = "hi, not sent"};

    assert_int_equal(cm_connect(c.client, &asked), 0);
    run_for(bed, ROUND_TRIP_NS);

    struct cm_event event = expect(bed, c.listener, RDMA_CM_EVENT_CONNECT_REQUEST, 0);

    assert_int_equal(event.param.responder_resources, 4);
    assert_int_equal(event.param.initiator_depth, 2);
    assert_int_equal(event.param.retry_count, 7);
    assert_int_equal(event.param.private_bytes, 56);
    assert_memory_equal(event.param.private_data, (char[56]){"hi"}, 56);
    move_to_rts(event.request, server);
    assert_int_equal(cm_accept(event.request, &(struct cm_param){.qpn = server->qpn}), 0);
    run_for(bed, ROUND_TRIP_NS);
    assert_int_equal(expect(bed, c.client, RDMA_CM_EVENT_CONNECT_RESPONSE, 0).param.private_bytes,
                     196);
    move_to_rts(c.client, client);
    assert_int_equal(cm_accept(c.client, NULL), 0);
    run_for(bed, ROUND_TRIP_NS);
    expect(bed, event.request, RDMA_CM_EVENT_ESTABLISHED, 0);
    expect_send_to_arrive(client, server);
    expect_send_to_arrive(server, client);
    expect_no_more_events(bed);
}

static void the_cm_itself_starts_and_stops_the_qps(void **state)
{
    struct testbed *bed = *state;
    struct test_connection c = resolve(bed, IBV_QPT_RC, SERVICE_PORT);
    struct qp *server = create_qp(&bed->hosts[0], IBV_QPT_RC);
    struct qp *client = create_qp(&bed->hosts[1], IBV_QPT_RC);

    assert_int_equal(cm_connect(c.client, &(struct cm_param){.qpn = client->qpn}), 0);
    run_for(bed, ROUND_TRIP_NS);
    c.server = expect(bed, c.listener, RDMA_CM_EVENT_CONNECT_REQUEST, 0).request;
    assert_int_equal(cm_accept(c.server, &(struct cm_param){.qpn = server->qpn}), 0);
    run_for(bed, ROUND_TRIP_NS);
    expect(bed, c.client, RDMA_CM_EVENT_ESTABLISHED, 0);
    expect(bed, c.server, RDMA_CM_EVENT_ESTABLISHED, 0);
    expect_send_to_arrive(client, server);
    assert_int_equal(cm_disconnect(c.client), 0);
    run_for(bed, ROUND_TRIP_NS);
    expect(bed, c.server, RDMA_CM_EVENT_DISCONNECTED, 0);
    expect(bed, c.client, RDMA_CM_EVENT_DISCONNECTED, 0);
    assert_int_equal(server->attr.qp_state, IBV_QPS_ERR);
    assert_int_equal(client->attr.qp_state, IBV_QPS_ERR);
    expect_no_more_events(bed);
}

static void too_much_private_data_is_refused(void **state)
{
    struct test_connection c = resolve(*state, IBV_QPT_RC, SERVICE_PORT);

    assert_int_equal(cm_connect(c.client, &(struct cm_param){.private_bytes = 57}), -EINVAL);
    assert_int_equal(cm_connect(c.client, &(struct cm_param){.private_bytes = 56}), 0);
}

static void a_port_with_no_listener_rejects(void **state)
{
    struct test_connection c = resolve(*state, IBV_QPT_RC, SERVICE_PORT + 1);

    assert_int_equal(cm_connect(c.client, &(struct cm_param){0}), 0);
    run_for(*state, ROUND_TRIP_NS);
    expect(*state, c.client, RDMA_CM_EVENT_REJECTED, 8);
    expect_no_more_events(*state);
}

static void a_lost_reject_is_resent_with_its_private_data(void **state)
{
    struct testbed *bed = *state;
    struct test_connection c = request(bed, ROUND_TRIP_NS);
    struct cm_param why = {.private_bytes = 4, .private_data = "busy"};

    bed->cm_to_lose[CM_REJ] = 1;
    assert_int_equal(cm_reject(c.server, &why, CM_REJECT_CONSUMER), 0);
    run_for(bed, ROUND_TRIP_NS);
    assert_null(next_event(bed, c.client));
    run_for(bed, ONE_RESEND_NS);

    struct cm_event event = expect(bed, c.client, RDMA_CM_EVENT_REJECTED, 28);

    assert_string_equal((char *)event.param.private_data, "busy");
    expect_no_more_events(bed);
}

static void destroying_a_requested_id_rejects(void **state)
{
    struct test_connection c = request(*state, ROUND_TRIP_NS);

    cm_destroy(c.server);
    run_for(*state, ROUND_TRIP_NS);
    expect(*state, c.client, RDMA_CM_EVENT_REJECTED, 28);
    expect_no_more_events(*state);
}

static void disconnect_both(struct testbed *bed, struct test_connection c)
{
    assert_int_equal(cm_disconnect(c.client), 0);
    run_for(bed, ROUND_TRIP_NS);
    expect(bed, c.server, RDMA_CM_EVENT_DISCONNECTED, 0);
    assert_null(next_event(bed, c.client)); /* until the server's program responds */
    assert_int_equal(cm_disconnect(c.server), 0);
    run_until_idle(bed);
    expect(bed, c.client, RDMA_CM_EVENT_DISCONNECTED, 0);
    expect(bed, c.client, RDMA_CM_EVENT_TIMEWAIT_EXIT, 0);
    expect(bed, c.server, RDMA_CM_EVENT_TIMEWAIT_EXIT, 0);
    expect_no_more_events(bed);
}

static void a_disconnect_reaches_both_ends_once(void **state)
{
    disconnect_both(*state, establish(*state, ROUND_TRIP_NS));
}

static void duplicate_messages_give_no_second_event(void **state)
{
    struct testbed *bed = *state;

    bed->duplicates_packets = true;
    disconnect_both(bed, establish(bed, ROUND_TRIP_NS));
}

static void a_lost_drep_is_resent(void **state)
{
    struct testbed *bed = *state;

    bed->cm_to_lose[CM_DREP] = 1;
    disconnect_both(bed, establish(bed, ROUND_TRIP_NS));
    assert_int_equal(bed->cm_sent[CM_DREQ], 2);
}

static void disconnects_may_cross(void **state)
{
    struct testbed *bed = *state;
    struct test_connection c = establish(bed, ROUND_TRIP_NS);

    assert_int_equal(cm_disconnect(c.client), 0);
    assert_int_equal(cm_disconnect(c.server), 0);
    run_for(bed, ROUND_TRIP_NS);
    expect(bed, c.client, RDMA_CM_EVENT_DISCONNECTED, 0);
    expect(bed, c.server, RDMA_CM_EVENT_DISCONNECTED, 0);
    run_until_idle(bed);
    expect(bed, c.client, RDMA_CM_EVENT_TIMEWAIT_EXIT, 0);
    expect(bed, c.server, RDMA_CM_EVENT_TIMEWAIT_EXIT, 0);
    expect_no_more_events(bed);
}

static void connecting_survives_the_loss_of_each_message(void **state)
{
    struct testbed *bed = *state;

    bed->cm_to_lose[CM_REQ] = bed->cm_to_lose[CM_REP] = bed->cm_to_lose[CM_RTU] = 1;
    /* A REP that is resent before the RTU gets an MRA, and the next comes only after 65 s. */
    establish(bed, 70 * SECOND);
    assert_int_equal(bed->cm_sent[CM_RTU], 2);
    expect_no_more_events(bed);
}

static void a_silent_peer_is_unreachable_after_all_tries(void **state)
{
    struct testbed *bed = *state;
    struct test_connection c = resolve(bed, IBV_QPT_RC, SERVICE_PORT);

    bed->cm_to_lose[CM_REQ] = TRIES;
    assert_int_equal(cm_connect(c.client, &(struct cm_param){0}), 0);
    run_until_idle(bed);
    expect(bed, c.client, RDMA_CM_EVENT_UNREACHABLE, -ETIMEDOUT);
    assert_int_equal(bed->cm_sent[CM_REQ], TRIES);
    assert_in_range(bed->timeline.now_ns, 64 * SECOND, 70 * SECOND);
    expect_no_more_events(bed);
}

static void a_disconnect_that_gets_no_response_times_out(void **state)
{
    struct testbed *bed = *state;
    struct test_connection c = establish(bed, ROUND_TRIP_NS);

    bed->cm_to_lose[CM_DREQ] = TRIES;
    assert_int_equal(cm_disconnect(c.client), 0);
    run_until_idle(bed);
    expect(bed, c.client, RDMA_CM_EVENT_DISCONNECTED, -ETIMEDOUT);
    expect(bed, c.client, RDMA_CM_EVENT_TIMEWAIT_EXIT, 0);
    expect_no_more_events(bed);
}

static void an_mra_keeps_the_client_waiting_for_a_slow_accept(void **state)
{
    struct testbed *bed = *state;

    accept_and_confirm(bed, request(bed, 200 * SECOND), ROUND_TRIP_NS);
    assert_true(bed->cm_sent[CM_MRA]);
    expect_no_more_events(bed);
}

static void a_request_that_meets_a_full_backlog_comes_again(void **state)
{
    struct testbed *bed = *state;
    struct test_connection c = resolve(bed, IBV_QPT_RC, SERVICE_PORT);

    bed->backlog_is_full = true;
    assert_int_equal(cm_connect(c.client, &(struct cm_param){0}), 0);
    run_for(bed, ROUND_TRIP_NS);
    bed->backlog_is_full = false;
    run_for(bed, ONE_RESEND_NS);
    c.server = expect(bed, c.listener, RDMA_CM_EVENT_CONNECT_REQUEST, 0).request;
    accept_and_confirm(bed, c, ROUND_TRIP_NS);
    assert_int_equal(bed->cm_sent[CM_REQ], 2);
    expect_no_more_events(bed);
}

static void sidr_finds_a_ud_service(void **state)
{
    struct testbed *bed = *state;
    struct test_connection c = resolve(bed, IBV_QPT_UD, SERVICE_PORT);

    assert_int_equal(cm_connect(c.client, &(struct cm_param){0}), 0);
    run_for(bed, ROUND_TRIP_NS);
    c.server = expect(bed, c.listener, RDMA_CM_EVENT_CONNECT_REQUEST, 0).request;
    assert_int_equal(cm_accept(c.server, &(struct cm_param){.qpn = 77}), 0);
    run_for(bed, ROUND_TRIP_NS);

    struct cm_event event = expect(bed, c.client, RDMA_CM_EVENT_ESTABLISHED, 0);

    assert_int_equal(event.param.qpn, 77);
    assert_int_equal(event.param.qkey, RDMA_UDP_QKEY);
    assert_memory_equal(&event.ah_attr.grh.dgid, &bed->hosts[0].node->ports->ipv4,
                        sizeof(union ibv_gid));
    expect_no_more_events(bed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TESTBED_TEST_ON("roce", connecting_exchanges_parameters_and_gives_working_qps),
        TESTBED_TEST_ON("ib", connecting_exchanges_parameters_and_gives_working_qps),
        TESTBED_TEST_ON("iwarp", the_cm_itself_starts_and_stops_the_qps),
        TESTBED_TEST(too_much_private_data_is_refused),
        TESTBED_TEST(a_port_with_no_listener_rejects),
        TESTBED_TEST(a_lost_reject_is_resent_with_its_private_data),
        TESTBED_TEST(destroying_a_requested_id_rejects),
        TESTBED_TEST(a_disconnect_reaches_both_ends_once),
        TESTBED_TEST(duplicate_messages_give_no_second_event),
        TESTBED_TEST(a_lost_drep_is_resent),
        TESTBED_TEST(disconnects_may_cross),
        TESTBED_TEST(connecting_survives_the_loss_of_each_message),
        TESTBED_TEST(a_silent_peer_is_unreachable_after_all_tries),
        TESTBED_TEST(a_disconnect_that_gets_no_response_times_out),
        TESTBED_TEST(an_mra_keeps_the_client_waiting_for_a_slow_accept),
        TESTBED_TEST(a_request_that_meets_a_full_backlog_comes_again),
        TESTBED_TEST(sidr_finds_a_ud_service),
    };

    return cmocka_run_group_tests_name("cm", tests, NULL, NULL);
}
