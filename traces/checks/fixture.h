/*
 * For the unit tests: builds a stream of events, and finds what the checks made of it.
 *
 * Host N has one process, one RoCE device, a PD, a CQ, the QP qpn_of(N), and an MR of MR_BYTES at
 * MR_ADDR with the keys lkey_of(N) and rkey_of(N). Every call gets a stack of its own.
 */
#ifndef TRACES_CHECKS_FIXTURE_H
#define TRACES_CHECKS_FIXTURE_H

#include <infiniband/verbs.h>

#include "traces/base/testing.h"
#include "traces/checks/checks.h"

enum { CONTEXT = 3, PD = 1, CQ = 1, QUEUE_SIZE = 4, PORT_MTU = 1024, FIRST_PSN = 100 };
enum { MR_ADDR = 0x10000, MR_BYTES = 4096, MAX_DONE = 16 };

struct fixture {
    struct checks *checks;
    struct stacks stacks;
    uint64_t event_count;
    struct completed_wr done[MAX_DONE];
    size_t done_count;
};

static inline uint64_t qpn_of(uint32_t host)
{
    return 0x10 + host;
}

static inline uint64_t lkey_of(uint32_t host)
{
    return 0x1000 + host;
}

static inline uint64_t rkey_of(uint32_t host)
{
    return 0x2000 + host;
}

static inline const char *gid_of(uint32_t host)
{
    return host == 1 ? "::ffff:10.0.0.1" : "::ffff:10.0.0.2";
}

/* An event of a host's device or kernel. Returns its number, as the other helpers do. */
static inline uint64_t feed(struct fixture *f, uint32_t host, struct event *event)
{
    event->host = host;
    event->time_ns = ++f->event_count * MICROSECOND;
    checks_add_event(f->checks, event, f->event_count);
    return f->event_count;
}

/* An event of the host's program. */
static inline uint64_t call(struct fixture *f, uint32_t host, struct event *event)
{
    uint64_t frame = f->event_count + 1;

    event->process = host;
    event->thread = event->thread ?: 1;
    event->context = CONTEXT;
    event->stack = event->stack ?: stacks_add(&f->stacks, &frame, 1);
    return feed(f, host, event);
}

static inline void keep_done(const struct completed_wr *wr, void *data)
{
    struct fixture *f = data;

    assert_true(f->done_count < MAX_DONE);
    f->done[f->done_count++] = *wr;
}

static inline void add_host(struct fixture *f, uint32_t host)
{
    feed(f, host,
         EVENT(device, "rxe0", .link = LINK_ROCE, .ports = 1, .max_qp = 8, .max_qp_wr = 64,
               .max_sge = 4, .max_cq = 8, .max_cqe = 256, .max_mr = 8, .max_mr_size = UINT64_MAX,
               .vectors = 1));
    feed(f, host, EVENT(port, NULL, .port = 1, .up = 1, .mtu = PORT_MTU, .max_msg_sz = 1 << 30));
    feed(f, host, EVENT(gid, gid_of(host), .port = 1, .version = 2, .reaches = REACH_YES));
    feed(f, host, EVENT(pkey, NULL, .port = 1, .pkey = 0xffff));
    call(f, host, EVENT(ibv_open_device, "rxe0"));
    call(f, host, EVENT(ibv_alloc_pd, NULL, .pd = PD));
    call(f, host,
         EVENT(ibv_reg_mr, NULL, .pd = PD, .addr = MR_ADDR, .iova = MR_ADDR, .length = MR_BYTES,
               .lkey = lkey_of(host), .rkey = rkey_of(host),
               .access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE));
    call(f, host, EVENT(ibv_create_cq, NULL, .cq = CQ, .cqe = 16, .channel = UINT64_MAX));
    call(f, host,
         EVENT(ibv_create_qp, NULL, .qpn = qpn_of(host), .type = IBV_QPT_RC, .pd = PD,
               .send_cq = CQ, .recv_cq = CQ, .max_send_wr = QUEUE_SIZE, .max_recv_wr = QUEUE_SIZE,
               .max_send_sge = 1, .max_recv_sge = 1, .srq = UINT64_MAX));
}

/* Takes the host's QP to RTS, connected to that of the other of hosts 1 and 2. */
static inline void connect_qp(struct fixture *f, uint32_t host, uint64_t mtu, uint64_t sq_psn)
{
    uint32_t peer = 3 - host;

    call(f, host,
         EVENT(ibv_modify_qp, NULL, .qpn = qpn_of(host), .state = IBV_QPS_INIT,
               .mask = IBV_QP_STATE | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS, .port = 1,
               .access = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ));
    call(f, host,
         EVENT(ibv_modify_qp, gid_of(peer), .qpn = qpn_of(host), .state = IBV_QPS_RTR,
               .mask = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN,
               .ah_port = 1, .mtu = mtu, .dest_qpn = qpn_of(peer), .rq_psn = FIRST_PSN));
    call(f, host,
         EVENT(ibv_modify_qp, NULL, .qpn = qpn_of(host), .state = IBV_QPS_RTS,
               .mask = IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                       IBV_QP_RNR_RETRY,
               .sq_psn = sq_psn, .timeout = 14, .retry_cnt = 7, .rnr_retry = 6));
}

static inline void connect_both(struct fixture *f)
{
    connect_qp(f, 1, PORT_MTU, FIRST_PSN);
    connect_qp(f, 2, PORT_MTU, FIRST_PSN);
}

/* Opens the checks with two hosts, whose QPs are in RESET. tear_down() frees the fixture. */
static inline struct fixture *open_with(void **state, struct checks_config config)
{
    struct fixture *f = *state = NEW(struct fixture);

    config.all_hosts = true;
    config.stacks = &f->stacks;
    config.on_wr_done = keep_done;
    config.data = f;
    f->checks = checks_new(config);
    add_host(f, 1);
    add_host(f, 2);
    return f;
}

static inline struct fixture *simulated(void **state)
{
    return open_with(state, (struct checks_config){.enabled = true, .simulated = true});
}

static inline struct fixture *connected(void **state)
{
    struct fixture *f = simulated(state);

    connect_both(f);
    return f;
}

static inline int tear_down(void **state)
{
    struct fixture *f = *state;

    checks_free(f->checks);
    stacks_free(&f->stacks);
    free(f);
    return 0;
}

#define CHECKS_TEST(name) cmocka_unit_test_teardown(name, tear_down)

/* These take designated initialisers for the other fields. Host 1 sends, and host 2 receives. */
#define POST_SEND(f, ...)                                                                  \
    call(f, 1,                                                                             \
         EVENT(ibv_post_send, NULL, .qpn = qpn_of(1), .addr = MR_ADDR, .lkey = lkey_of(1), \
               __VA_ARGS__))
#define POST_RECV(f, ...)                                                                  \
    call(f, 2,                                                                             \
         EVENT(ibv_post_recv, NULL, .qpn = qpn_of(2), .addr = MR_ADDR, .lkey = lkey_of(2), \
               __VA_ARGS__))
#define POLL(f, host, ...) \
    call(f, host, EVENT(ibv_poll_cq, NULL, .cq = CQ, .qpn = qpn_of(host), __VA_ARGS__))

static inline uint64_t post_signalled(struct fixture *f, uint64_t opcode, uint64_t length)
{
    return POST_SEND(f, .opcode = opcode, .length = length, .flags = IBV_SEND_SIGNALED,
                     .remote_addr = MR_ADDR, .rkey = rkey_of(2));
}

/* Host 1's device fails the first send WR. */
static inline void fail_first_send(struct fixture *f, enum ibv_wc_status status)
{
    feed(f, 1, EVENT(work_failed, NULL, .qpn = qpn_of(1), .index = 1, .status = status));
}

/* Host 1's command fails. Returns the cause that the checks then give, or NULL. */
static inline const struct finding *fail_run(struct fixture *f)
{
    feed(f, 1, EVENT(host_ended, NULL, .exit = 1));
    assert_true(checks_conclude(f->checks));
    return checks_cause(f->checks);
}

static inline size_t finding_count(const struct fixture *f)
{
    size_t count;

    checks_findings(f->checks, &count);
    return count;
}

/* The one finding of a kind. */
static inline const struct finding *finding_of(const struct fixture *f, enum check kind)
{
    size_t count, matches = 0;
    struct finding *const *all = checks_findings(f->checks, &count);
    const struct finding *found = NULL;

    for (size_t i = 0; i < count; i++) {
        if (all[i]->kind == kind) {
            found = all[i];
            matches++;
        }
    }
    if (matches != 1) {
        checks_print(f->checks, stderr, true);
        fail_msg("%zu findings are %s", matches, check_kinds[kind].name);
        abort(); /* fail_msg() does not return, but is not declared so */
    }
    return found;
}

static inline void assert_explains(const struct finding *finding, const char *part)
{
    if (!finding->why || !strstr(finding->why, part))
        fail_msg("'%s' is not in: %s", part, finding->why ?: "");
}

/* The number of the event at the related location with that label, or 0. */
static inline uint64_t related_event(const struct finding *finding, const char *label)
{
    for (size_t i = 0; i < finding->related_count; i++)
        if (strcmp(finding->related[i].label, label) == 0)
            return finding->related[i].at.event;
    return 0;
}

#endif
