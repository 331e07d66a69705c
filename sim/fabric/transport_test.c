/*
 * Random WRs in both directions of an RC connection, under random loss, delay, reordering and
 * duplication. Each message arrives once, whole and in order, or the QP fails; and each signalled
 * WR completes exactly once. In half of the seeds the devices also have jitter.
 */
#include "sim/fabric/transport.h"

#include "traces/base/testing.h"

enum { SEEDS = 600, REQUESTS = 40, SLOT = 3000, AREA = REQUESTS * SLOT };

/* Each WR has a slot of its own in each area. */
enum {
    SOURCE = 0,
    RECEIVED = AREA,
    WRITTEN = 2 * AREA,
    READ_BACK = 3 * AREA,
    COUNTER = 4 * AREA,
    MEMORY = COUNTER + 8
};

static struct test_side {
    struct test_side *peer;
    struct pd *pd;
    struct cq *cq;
    struct qp *qp;
    struct mr *mr;
    _Alignas(8) uint8_t memory[MEMORY];
    uint8_t writes[MEMORY];
    struct wr_desc sent[REQUESTS];
    unsigned completions[REQUESTS];
    uint64_t posted, next_completion, succeeded;
    uint64_t receives_posted, receives_done, next_message, atomics_posted;
    bool send_failed;
} sides[2];

static struct timeline timeline;
static uint64_t seed, draws, fault_rate, retries_seen;

static uint64_t draw(uint64_t bound)
{
    return hash64(seed, draws++) % bound;
}

static void read_memory(void *memory, uint64_t offset, void *bytes, size_t length)
{
    assert_true(offset + length <= MEMORY);
    memcpy(bytes, ((struct test_side *)memory)->memory + offset, length);
}

static void write_memory(void *memory, uint64_t offset, const void *bytes, size_t length)
{
    struct test_side *side = memory;

    assert_true(offset >= RECEIVED && offset + length <= MEMORY);
    memcpy(side->memory + offset, bytes, length);
    if (offset < COUNTER)
        assert_null(memchr(side->writes + offset, 1, length));
    memset(side->writes + offset, 1, length);
}

static bool takes_receive(const struct wr_desc *wr)
{
    return opcode_has(wr->opcode, OPCODE_CONSUMES_RECV);
}

static void check_writes_placed(const struct test_side *sender, uint64_t up_to)
{
    for (uint64_t id = 0; id <= up_to; id++)
        if (opcode_op(sender->sent[id].opcode) == OP_WRITE)
            assert_int_equal(memcmp(sender->memory + id * SLOT,
                                    sender->peer->memory + WRITTEN + id * SLOT,
                                    sender->sent[id].length),
                             0);
}

static void check_receive(struct test_side *side, const struct ibv_wc *wc)
{
    const struct test_side *sender = side->peer;

    assert_int_equal(wc->wr_id, side->receives_done++);
    if (wc->status != IBV_WC_SUCCESS) {
        assert_int_equal(wc->status, IBV_WC_WR_FLUSH_ERR);
        return;
    }
    while (side->next_message < sender->posted && !takes_receive(&sender->sent[side->next_message]))
        side->next_message++;

    uint64_t id = side->next_message++;

    assert_true(id < sender->posted);
    assert_int_equal(wc->imm_data, id);
    assert_int_equal(wc->byte_len, sender->sent[id].length);
    if (wc->opcode == IBV_WC_RECV)
        assert_int_equal(memcmp(side->memory + RECEIVED + wc->wr_id * SLOT,
                                sender->memory + id * SLOT, wc->byte_len),
                         0);
    check_writes_placed(sender, id);
}

static void check_send(struct test_side *side, const struct ibv_wc *wc)
{
    uint64_t id = wc->wr_id;
    const struct wr_desc *wr = &side->sent[id];
    const uint8_t *read_back = side->memory + READ_BACK + id * SLOT;

    assert_true(id >= side->next_completion && id < side->posted);
    side->next_completion = id + 1;
    side->completions[id]++;
    if (side->send_failed)
        assert_int_equal(wc->status, IBV_WC_WR_FLUSH_ERR);
    if (wc->status != IBV_WC_SUCCESS) {
        assert_true(side->send_failed || wc->status == IBV_WC_RETRY_EXC_ERR);
        side->send_failed = true;
        return;
    }
    side->succeeded = id + 1;
    assert_true(wr->flags & IBV_SEND_SIGNALED);
    /* An ACK does not say that deferred DMA is done; anything else that reaches the peer does. */
    if (fabric_of(side->qp->nic)->has_jitter)
        node_flush_deferred(side->peer->qp->nic->node);
    check_writes_placed(side, id);
    if (takes_receive(wr))
        assert_true(side->peer->next_message > id);
    if (opcode_op(wr->opcode) == OP_READ)
        assert_int_equal(memcmp(read_back, side->peer->memory + id * SLOT, wr->length), 0);
    /* `swap` holds how many additions came before this one. */
    if (opcode_op(wr->opcode) == OP_ATOMIC)
        assert_memory_equal(read_back, &wr->swap, sizeof(uint64_t));
}

static bool check_cqe(struct cq *cq, const struct cqe *cqe)
{
    (cqe->receive ? check_receive : check_send)(cq->owner, &cqe->wc);
    return true;
}

static void disturb(const struct packet *packet, struct packet_verdict *verdict)
{
    verdict->lost = draw(1000) < fault_rate;
    verdict->duplicated = draw(1000) < fault_rate;
    verdict->delay_ns = draw(1000) < fault_rate ? draw(20 * MICROSECOND) : 0;
    verdict->reorder_ns = draw(1000) < fault_rate ? draw(300 * MICROSECOND) : 0;
    if (verdict->lost)
        fabric_changed(fabric_of(packet->path.from->nic));
}

static uint64_t draw_jitter(const struct qp *qp, enum jitter what, uint64_t index, uint32_t variant)
{
    return draw(4) ? 0 : draw(50 * MICROSECOND);
}

static void count_retries(const struct nic *nic, struct event *event)
{
    retries_seen += event->kind == EVENT_retry;
}

static void ignore_qp(struct qp *qp)
{
}

static void refuse_async(struct nic *nic, void *owner, enum ibv_event_type type, unsigned port)
{
    fail_msg("seed %lu: asynchronous event %d", seed, type);
}

static void open_side(struct test_side *side, struct nic *nic)
{
    memset(side, 0, sizeof(*side));
    side->peer = &sides[side == sides];
    for (size_t i = 0; i < AREA; i += sizeof(uint64_t))
        memcpy(side->memory + i, &(uint64_t){draw(UINT64_MAX)}, sizeof(uint64_t));
    assert_int_equal(pd_create(nic, &side->pd), 0);
    assert_int_equal(cq_create(nic, 2 * REQUESTS, &side->cq), 0);
    assert_int_equal(mr_create(side->pd, 0, MEMORY, 0xf, &side->mr), 0);
    side->cq->owner = side->mr->memory = side;

    struct qp_init_attr request = {side->pd, side->cq,   side->cq,
                                   NULL,     IBV_QPT_RC, {REQUESTS, REQUESTS, 2, 1, 0}};

    assert_int_equal(qp_create(&request, &side->qp), 0);
}

static void connect_side(struct test_side *side, enum ibv_mtu mtu, uint32_t psn)
{
    struct ibv_qp_attr attr = {.path_mtu = mtu,
                               .rq_psn = psn,
                               .sq_psn = psn,
                               .dest_qp_num = side->peer->qp->qpn,
                               .qp_access_flags = 0xe,
                               .ah_attr = {.grh.sgid_index = 3, .is_global = 1, .port_num = 1},
                               .max_rd_atomic = (uint8_t)(1 + draw(4)),
                               .max_dest_rd_atomic = 4,
                               .min_rnr_timer = 2,
                               .port_num = 1,
                               .timeout = 6,
                               .retry_cnt = (uint8_t)draw(8),
                               .rnr_retry = 7};
    const unsigned masks[] = {
        [IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
        [IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                        IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
        [IBV_QPS_RTS] = IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                        IBV_QP_MAX_QP_RD_ATOMIC};

    memcpy(&attr.ah_attr.grh.dgid, &qp_port(side->peer->qp)->ipv4, sizeof(struct in6_addr));
    for (attr.qp_state = IBV_QPS_INIT; attr.qp_state <= IBV_QPS_RTS; attr.qp_state++)
        assert_int_equal(qp_modify(side->qp, &attr, IBV_QP_STATE | masks[attr.qp_state]), 0);
}

static struct wr_desc *wr_over(const struct test_side *side, uint64_t address, uint32_t length)
{
    struct wr_desc *wr = xzalloc(sizeof(*wr) + 2 * sizeof(struct ibv_sge));
    uint32_t head = (uint32_t)draw(length + 1);

    *wr = (struct wr_desc){.length = length, .sge_count = 2};
    wr->sges[0] = (struct ibv_sge){address, head, side->mr->lkey};
    wr->sges[1] = (struct ibv_sge){address + head, length - head, side->mr->lkey};
    return wr;
}

static void post_request(struct test_side *side)
{
    static const struct {
        enum ibv_wr_opcode opcode;
        uint64_t local, remote;
    } kinds[] = {{IBV_WR_SEND_WITH_IMM, SOURCE},
                 {IBV_WR_RDMA_WRITE, SOURCE, WRITTEN},
                 {IBV_WR_RDMA_WRITE_WITH_IMM, SOURCE, WRITTEN},
                 {IBV_WR_RDMA_READ, READ_BACK, SOURCE},
                 {IBV_WR_ATOMIC_FETCH_AND_ADD, READ_BACK, COUNTER}};
    uint64_t id = side->posted++, kind = draw(COUNT(kinds));
    bool atomic = kinds[kind].remote == COUNTER;
    uint32_t length = atomic ? 8 : (uint32_t)(draw(4) ? draw(SLOT + 1) : 256 * draw(5));
    struct wr_desc *wr = wr_over(side, kinds[kind].local + id * SLOT, length);

    wr->wr_id = wr->immediate = (uint32_t)id;
    wr->opcode = kinds[kind].opcode;
    wr->flags =
        (draw(3) || id == REQUESTS - 1 ? IBV_SEND_SIGNALED : 0) | (draw(8) ? 0 : IBV_SEND_FENCE);
    wr->remote_addr = kinds[kind].remote + (atomic ? 0 : id * SLOT);
    wr->rkey = side->peer->mr->rkey;
    wr->compare_add = 1;
    wr->swap = side->atomics_posted;
    side->atomics_posted += atomic;
    side->sent[id] = *wr;
    qp_post_send(side->qp, wr, NULL, NULL);
    free(wr);
}

static void post_receive(struct test_side *side)
{
    struct wr_desc *wr = wr_over(side, RECEIVED + side->receives_posted * SLOT, SLOT);

    wr->wr_id = side->receives_posted++;
    qp_post_receive(side->qp, wr, NULL);
    free(wr);
}

static void close_side(struct test_side *side)
{
    uint64_t additions;

    memcpy(&additions, side->peer->memory + COUNTER, sizeof(additions));
    for (size_t id = 0; id < REQUESTS; id++)
        if (side->sent[id].flags & IBV_SEND_SIGNALED)
            assert_int_equal(side->completions[id], 1);
    assert_int_equal(side->send_failed, side->qp->attr.qp_state == IBV_QPS_ERR);
    assert_true(side->send_failed
                    ? additions <= side->atomics_posted
                    : additions == side->atomics_posted && side->succeeded == REQUESTS);
    assert_int_equal(qp_destroy(side->qp), 0);
    assert_int_equal(mr_destroy(side->mr), 0);
    assert_int_equal(cq_destroy(side->cq), 0);
    assert_int_equal(pd_destroy(side->pd), 0);
}

/* Returns whether both QPs came through. */
static bool run_seed(void)
{
    static const struct fabric_hooks hooks = {.read = read_memory,
                                              .write = write_memory,
                                              .post_cqe = check_cqe,
                                              .qp_changed = ignore_qp,
                                              .async = refuse_async,
                                              .wire = disturb,
                                              .jitter = draw_jitter,
                                              .record = count_retries};
    struct host_setup setups[2];

    setup_from_profile(&setups[0], "roce", NULL);
    setups[1] = setups[0];

    struct fabric *fabric = fabric_create(&hooks, &timeline, setups, 2);
    enum ibv_mtu mtu = (enum ibv_mtu)(IBV_MTU_256 + draw(3));
    uint32_t psn = PSN_MASK - (uint32_t)draw(200); /* so that it wraps */

    fabric->has_jitter = seed / 4 % 2;
    fabric->max_burst_packets = (uint32_t)draw(4);
    for (int i = 0; i < 2; i++)
        open_side(&sides[i], fabric->nodes[i].nics);
    for (int i = 0; i < 2; i++)
        connect_side(&sides[i], mtu, psn);
    for (unsigned left = 4 * REQUESTS; left;) {
        struct test_side *side = &sides[draw(2)];
        bool sending = draw(2);

        if ((sending ? side->posted : side->receives_posted) == REQUESTS)
            continue;
        (sending ? post_request : post_receive)(side);
        left--;
        timeline_run(&timeline, timeline.now_ns + (draw(4) ? 0 : draw(30 * MICROSECOND)));
    }
    for (unsigned steps = 0; timeline_step(&timeline); steps++)
        assert_true(steps < 1000000);

    bool survived = !sides[0].send_failed && !sides[1].send_failed;

    close_side(&sides[0]);
    close_side(&sides[1]);
    fabric_destroy(fabric);
    return survived;
}

static void rc_delivers_once_whole_and_in_order_or_fails(void **state)
{
    static const uint64_t fault_rates[] = {0, 10, 50, 250}; /* in thousandths */
    unsigned survivors[COUNT(fault_rates)] = {0}, each = SEEDS / COUNT(fault_rates);

    for (seed = 0; seed < SEEDS; seed++) {
        fault_rate = fault_rates[seed % COUNT(fault_rates)];
        survivors[seed % COUNT(fault_rates)] += run_seed();
    }
    assert_int_equal(survivors[0], each);
    assert_in_range(survivors[1], each / 2, each - 1);
    assert_in_range(survivors[2], each / 10, each - 1);
    assert_in_range(survivors[3], 0, each / 2);
    assert_true(retries_seen > SEEDS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rc_delivers_once_whole_and_in_order_or_fails)};

    return cmocka_run_group_tests_name("transport", tests, NULL, NULL);
}
