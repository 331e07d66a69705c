/*
 * For the unit tests: a fabric of a few hosts, each with a PD, a CQ and registered memory. Its
 * hooks keep what the fabric reports, and lose or duplicate the packets that a test picks.
 */
#ifndef SIM_FABRIC_TESTBED_H
#define SIM_FABRIC_TESTBED_H

#include "sim/fabric/cm.h"
#include "sim/fabric/transport.h"
#include "traces/base/testing.h"

enum {
    TEST_HOSTS = 3,
    TEST_MEMORY_BYTES = 8192,
    TEST_IOVA = 0x10000,
    TEST_QUEUE_SIZE = 16,
    TEST_GID_INDEX = 3, /* RoCE v2 over IPv4, in the roce profile */
    TEST_QKEY = 0x1234,
    TEST_MAX_STEPS = 10000,
};

struct test_host {
    struct node *node;
    struct pd *pd;
    struct cq *cq;
    struct mr *mr; /* all of `memory`, with local write and MW bind access alone */
    uint8_t memory[TEST_MEMORY_BYTES];
    struct cqe cqes[TEST_QUEUE_SIZE];
    size_t cqe_count, cqes_polled;
    const char *qp_failure; /* why the last of its QPs failed */
};

struct test_cm_event {
    struct cm_id *id;
    struct cm_event event;
    bool taken;
};

struct testbed {
    struct timeline timeline;
    struct fabric *fabric;
    struct test_host hosts[TEST_HOSTS];
    uint64_t serial; /* of the last WR */

    /* By kind of CM message: how many were sent, and how many more are to be lost. */
    unsigned cm_sent[CM_SIDR_REP + 1], cm_to_lose[CM_SIDR_REP + 1];
    bool duplicates_packets, backlog_is_full;

    struct test_cm_event cm_events[TEST_QUEUE_SIZE];
    size_t cm_event_count;
    const char *last_loss;  /* why the last packet was lost */
    uint64_t failed_serial; /* of the last work_failed event */
    uint64_t fired_serial;  /* of the last fault that fired */
};

static inline void testbed_read(void *memory, uint64_t offset, void *bytes, size_t length)
{
    assert_true(offset + length <= TEST_MEMORY_BYTES);
    memcpy(bytes, (uint8_t *)memory + offset, length);
}

static inline void testbed_write(void *memory, uint64_t offset, const void *bytes, size_t length)
{
    assert_true(offset + length <= TEST_MEMORY_BYTES);
    memcpy((uint8_t *)memory + offset, bytes, length);
}

static inline bool testbed_post_cqe(struct cq *cq, const struct cqe *cqe)
{
    struct test_host *host = cq->owner;

    assert_true(host->cqe_count - host->cqes_polled < TEST_QUEUE_SIZE);
    host->cqes[host->cqe_count++ % TEST_QUEUE_SIZE] = *cqe;
    return true;
}

static inline void testbed_qp_changed(struct qp *qp)
{
}

static inline void testbed_async(struct nic *nic, void *owner, enum ibv_event_type type,
                                 unsigned port)
{
}

static inline bool testbed_cm_event(struct cm_id *id, const struct cm_event *event)
{
    struct testbed *bed = id->node->fabric->owner;

    if (event->request && bed->backlog_is_full)
        return false;
    assert_true(bed->cm_event_count < COUNT(bed->cm_events));
    bed->cm_events[bed->cm_event_count++] = (struct test_cm_event){id, *event};
    return true;
}

static inline void testbed_wire(const struct packet *packet, struct packet_verdict *verdict)
{
    struct testbed *bed = fabric_of(packet->path.from->nic)->owner;

    verdict->duplicated = bed->duplicates_packets;
    if (packet->kind != PACKET_CM)
        return;

    enum cm_kind kind = ((const struct cm_message *)packet->data)->kind;

    bed->cm_sent[kind]++;
    verdict->lost = bed->cm_to_lose[kind];
    bed->cm_to_lose[kind] -= verdict->lost;
}

static inline void testbed_record(const struct nic *nic, struct event *event)
{
    struct testbed *bed = fabric_of(nic)->owner;

    if (event->kind == EVENT_packet_lost)
        bed->last_loss = event->text;
    else if (event->kind == EVENT_qp_failed)
        bed->hosts[nic->node->number - 1].qp_failure = event->text;
    else if (event->kind == EVENT_work_failed)
        bed->failed_serial = AS(work_failed, event)->serial;
}

static inline void testbed_fired(const struct nic *nic, const struct rule *rule, uint32_t qpn,
                                 uint64_t wr_id, uint64_t serial)
{
    ((struct testbed *)fabric_of(nic)->owner)->fired_serial = serial;
}

/* A cmocka set-up. `*state` comes in as the name of a profile, or as NULL for roce. */
static inline int testbed_new(void **state)
{
    static const struct fabric_hooks hooks = {.read = testbed_read,
                                              .write = testbed_write,
                                              .post_cqe = testbed_post_cqe,
                                              .qp_changed = testbed_qp_changed,
                                              .async = testbed_async,
                                              .cm_event = testbed_cm_event,
                                              .wire = testbed_wire,
                                              .record = testbed_record,
                                              .fired = testbed_fired};
    struct testbed *bed = NEW(struct testbed);
    struct host_setup setups[TEST_HOSTS];

    for (size_t i = 0; i < TEST_HOSTS; i++)
        assert_true(setup_from_profile(&setups[i], *state ?: "roce", NULL));
    bed->fabric = fabric_create(&hooks, &bed->timeline, setups, TEST_HOSTS);
    bed->fabric->owner = *state = bed;
    for (size_t i = 0; i < TEST_HOSTS; i++) {
        struct test_host *host = &bed->hosts[i];

        host->node = &bed->fabric->nodes[i];
        assert_int_equal(pd_create(host->node->nics, &host->pd), 0);
        assert_int_equal(cq_create(host->node->nics, TEST_QUEUE_SIZE, &host->cq), 0);
        assert_int_equal(mr_create(host->pd, TEST_IOVA, TEST_MEMORY_BYTES,
                                   IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND, &host->mr),
                         0);
        host->cq->owner = host;
        host->mr->memory = host->memory;
    }
    return 0;
}

static inline void run_for(struct testbed *bed, uint64_t span_ns)
{
    timeline_run(&bed->timeline, bed->timeline.now_ns + span_ns);
}

static inline void run_until_idle(struct testbed *bed)
{
    for (unsigned steps = 0; timeline_step(&bed->timeline); steps++)
        assert_true(steps < TEST_MAX_STEPS);
}

/* A cmocka tear-down. It destroys the CM ids and QPs; a test destroys what else it has created. */
static inline int testbed_free(void **state)
{
    struct testbed *bed = *state;

    for (struct test_host *host = bed->hosts; host < bed->hosts + TEST_HOSTS; host++) {
        TAILQ_FOREACH_SAFE (id, &host->node->cm_ids, link)
            cm_destroy(id);
        TAILQ_FOREACH_SAFE (qp, &host->node->nics->all_qps, on_nic) {
            qp_detach_all(qp);
            assert_int_equal(qp_destroy(qp), 0);
        }
        assert_int_equal(mr_destroy(host->mr), 0);
        assert_int_equal(cq_destroy(host->cq), 0);
        assert_int_equal(pd_destroy(host->pd), 0);
    }
    run_until_idle(bed);
    fabric_destroy(bed->fabric);
    free(bed->timeline.heap);
    free(bed);
    return 0;
}

#define TESTBED_TEST(test) cmocka_unit_test_setup_teardown(test, testbed_new, testbed_free)
#define TESTBED_TEST_ON(profile, test)                                 \
    {                                                                  \
#test " on " profile, test, testbed_new, testbed_free, profile \
    }

static inline struct ibv_ah_attr ah_attr_to(const struct in6_addr *address)
{
    struct ibv_ah_attr attr = {
        .grh = {.sgid_index = TEST_GID_INDEX, .hop_limit = 1}, .is_global = 1, .port_num = 1};

    memcpy(&attr.grh.dgid, address, sizeof(*address));
    return attr;
}

static inline struct qp *create_qp(const struct test_host *host, enum ibv_qp_type type)
{
    struct qp_init_attr init = {.pd = host->pd,
                                .send_cq = host->cq,
                                .recv_cq = host->cq,
                                .type = type,
                                .cap = {TEST_QUEUE_SIZE, TEST_QUEUE_SIZE, 1, 1},
                                .signal_all = true};
    struct qp *qp = NULL;

    assert_int_equal(qp_create(&init, &qp), 0);
    return qp;
}

/* Gives the WR the next serial and, unless its opcode is local, one SGE at `offset`. */
static inline struct wr_desc *build_wr(const struct qp *qp, struct wr_desc fields, uint64_t offset)
{
    const struct test_host *host = qp->send_cq->owner;
    struct testbed *bed = fabric_of(qp->nic)->owner;
    struct wr_desc *wr = xzalloc(sizeof(*wr) + sizeof(struct ibv_sge));

    *wr = fields;
    wr->serial = ++bed->serial;
    wr->sge_count = !opcode_has(wr->opcode, OPCODE_LOCAL);
    wr->sges[0] = (struct ibv_sge){TEST_IOVA + offset, (uint32_t)wr->length, host->mr->lkey};
    return wr;
}

/* Returns the WR's serial. */
static inline uint64_t post_receive(struct qp *qp, uint64_t offset, uint64_t length)
{
    struct wr_desc *wr = build_wr(qp, (struct wr_desc){.length = length}, offset);
    uint64_t serial = wr->serial;

    qp_post_receive(qp, wr, NULL);
    free(wr);
    return serial;
}

static inline size_t unpolled(const struct test_host *host)
{
    return host->cqe_count - host->cqes_polled;
}

static inline struct cqe poll_cqe(struct test_host *host)
{
    assert_true(unpolled(host));
    return host->cqes[host->cqes_polled++ % TEST_QUEUE_SIZE];
}

/* Posts a WR whose data is at the start of the host's memory, and runs until it has completed. */
static inline struct cqe execute_wr(struct qp *qp, struct wr_desc fields, const struct ah *ah,
                                    const struct wr_faults *faults)
{
    struct wr_desc *wr = build_wr(qp, fields, 0);
    uint64_t serial = wr->serial;

    qp_post_send(qp, wr, ah, faults);
    free(wr);
    run_until_idle(fabric_of(qp->nic)->owner);

    struct cqe cqe = poll_cqe(qp->send_cq->owner);

    assert_false(cqe.receive);
    assert_int_equal(cqe.serial, serial);
    return cqe;
}

#endif
