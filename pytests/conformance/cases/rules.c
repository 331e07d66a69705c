/* Cases with no measured answer. The tests hold them against the manual pages and the rules. */
#include "probe.h"

#include <rdma/rdma_cma.h>
#include <sys/mman.h>

static uint8_t *map(size_t length)
{
    void *memory = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    MUST(memory != MAP_FAILED);
    return memory;
}

static void connect_to_mapping(struct end *a, struct end *b)
{
    connect_pair(a, b, IBV_QPT_RC);
    b->buf = memset(map(BUF_SIZE), 'o', BUF_SIZE);
    b->mr = register_buffer(dev.pd, b, FULL_ACCESS);
}

static void transfer(struct end *a, struct end *b, enum ibv_wr_opcode opcode, uint32_t length)
{
    issue(a, b, opcode, 1, length);
    must_complete(a->send_cq);
}

static void rule_pages_outlive_mapping(void)
{
    struct end a, b;

    connect_to_mapping(&a, &b);
    MUST(munmap(b.buf + 4096, 4096) == 0);
    MUST(madvise(b.buf + 8192, 4096, MADV_DONTNEED) == 0);
    MUST(mprotect(b.buf, 4096, PROT_READ) == 0);
    transfer(&a, &b, IBV_WR_RDMA_READ, BUF_SIZE);
    show_bool("old_bytes_read", a.buf[0] == 'o' && memcmp(a.buf, a.buf + 1, BUF_SIZE - 1) == 0);
    memset(a.buf, 'n', BUF_SIZE);
    transfer(&a, &b, IBV_WR_RDMA_WRITE, BUF_SIZE);
    show_bool("protected_page_written", b.buf[0] == 'n');
    show_bool("discarded_page_untouched", b.buf[8192] == 0);
    memset(a.buf, 0, BUF_SIZE);
    transfer(&a, &b, IBV_WR_RDMA_READ, BUF_SIZE);
    show_bool("new_bytes_read", a.buf[4096] == 'n' && a.buf[8192] == 'n');
}

static void rule_pages_follow_mremap(void)
{
    struct end a, b;

    connect_to_mapping(&a, &b);

    uint8_t *moved =
        mremap(b.buf, BUF_SIZE, BUF_SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, map(BUF_SIZE));

    MUST(moved != MAP_FAILED);
    transfer(&a, &b, IBV_WR_RDMA_WRITE, BUF_SIZE);
    show_same("written_at_new_address", a.buf, moved, BUF_SIZE);
}

static void rule_memlock(void)
{
    enum { PART = 40 << 10 };
    uint8_t *memory = map(PART);
    struct ibv_mr *first = ibv_reg_mr(dev.pd, memory, PART, 0);

    show_pointer("first", first);
    SHOW_CREATED("second", ibv_reg_mr(dev.pd, memory, PART, 0));
    MUST(first && ibv_dereg_mr(first) == 0);
    SHOW_CREATED("after_dereg", ibv_reg_mr(dev.pd, memory, PART, 0));
}

/* The write sends what the read brought only if it waits for it. */
static void rule_fence(void)
{
    for (unsigned flags = 0; flags <= IBV_SEND_FENCE; flags += IBV_SEND_FENCE) {
        struct end a, b;
        struct request r[2];

        connect_pair(&a, &b, IBV_QPT_RC);
        prepare(&r[0], &a, &b, IBV_WR_RDMA_READ, 1, 64);
        prepare(&r[1], &a, &b, IBV_WR_RDMA_WRITE, 2, 64);
        r[0].wr.next = &r[1].wr;
        r[1].wr.wr.rdma.remote_addr += 4096;
        r[1].wr.send_flags |= flags;
        MUST(post(&a, &r[0]) == 0);
        must_complete(a.send_cq);
        must_complete(a.send_cq);
        show_same(flags ? "fenced" : "unfenced", b.buf, b.buf + 4096, 64);
    }
}

static void rule_read_depth(void)
{
    for (uint8_t depth = 1; depth <= 4; depth += 3) {
        struct end a, b;
        struct ibv_wc wc = {0};

        create_pair(&a, &b, defaults(IBV_QPT_RC));
        a.cfg.max_rd_atomic = depth;
        b.cfg.max_dest_rd_atomic = 1;
        start_pair(&a, &b);
        for (int id = 1; id <= 4; id++)
            issue(&a, &b, IBV_WR_RDMA_READ, id, BUF_SIZE);
        for (int i = 0; i < 4 && wc.status == IBV_WC_SUCCESS; i++)
            MUST(wait_wc(a.send_cq, &wc, WAIT_MS));
        show(depth == 1 ? "within" : "beyond", "%s", status_name(wc.status));
    }
}

static void rule_send_queue_drain(void)
{
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_SQD, .en_sqd_async_notify = 1};
    struct end a, b;

    connect_pair(&a, &b, IBV_QPT_RC);
    MUST(ibv_modify_qp(a.qp, &attr, IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY) == 0);
    show_async(1);
    issue(&a, &b, IBV_WR_RDMA_WRITE, 1, 8);
    show_cq("held", a.send_cq, 0);
    attr.qp_state = IBV_QPS_RTS;
    MUST(ibv_modify_qp(a.qp, &attr, IBV_QP_STATE) == 0);
    show_cq("resumed", a.send_cq, 1);
}

static void rule_keys(void)
{
    struct end e;

    create_end(&e, "a", defaults(IBV_QPT_RC));

    struct ibv_mr first = *e.mr;

    MUST(ibv_dereg_mr(e.mr) == 0);
    e.mr = register_buffer(dev.pd, &e, FULL_ACCESS);
    show_bool("lkey_is_rkey", first.lkey == first.rkey);
    show_bool("key_reused", e.mr->lkey == first.lkey || e.mr->rkey == first.rkey);

    struct ibv_qp_init_attr init = qp_init_attr(&e);

    init.cap.max_send_wr = 10;
    MUST(ibv_create_qp(dev.pd, &init));
    show("granted", "%u", init.cap.max_send_wr);
}

/* The responder is in the partition at index 1, and the requester in that at 0 and then 1. */
static void rule_partitions(void)
{
    for (uint16_t index = 0; index <= 1; index++) {
        struct config cfg = defaults(IBV_QPT_RC);
        struct end a, b;

        cfg.timeout = 10;
        create_pair(&a, &b, cfg);
        bring_to(&a, IBV_QPS_INIT);
        bring_to(&b, IBV_QPS_INIT);
        MUST(ibv_modify_qp(a.qp, &(struct ibv_qp_attr){.pkey_index = index}, IBV_QP_PKEY_INDEX) ==
             0);
        MUST(ibv_modify_qp(b.qp, &(struct ibv_qp_attr){.pkey_index = 1}, IBV_QP_PKEY_INDEX) == 0);
        start_pair(&a, &b);
        issue(&a, &b, IBV_WR_RDMA_WRITE, 1, 8);
        show_cq(index ? "same" : "other", a.send_cq, 1);
    }
}

/* For faults to strike: one request of each kind, and what the buffers hold then and 100 ms later.
 */
static void rule_each_operation(void)
{
    static const enum ibv_wr_opcode opcodes[] = {IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ};

    for (size_t i = 0; i < COUNT(opcodes); i++) {
        struct config cfg = defaults(IBV_QPT_RC);
        struct end a, b;

        scope("%s", wr_opcode_name(opcodes[i]));
        cfg.timeout = 0; /* wait for ever */
        create_pair(&a, &b, cfg);
        start_pair(&a, &b);
        give_recv(&b, 1, 3000);
        issue(&a, &b, opcodes[i], 2, 3000);
        issue(&a, &b, IBV_WR_RDMA_WRITE, 3, 0);
        show_sends(&a, 2);
        show_same("at_once", a.buf, b.buf, 3000);
        pause_ms(100);
        show_same("later", a.buf, b.buf, 3000);
        if (opcodes[i] == IBV_WR_SEND)
            show_recvs(&b, 0);
        show_state(&a);
    }
}

/* Nothing will ever post the receive. */
static void rule_endless_rnr(void)
{
    struct end a, b;
    struct ibv_wc wc;

    connect_pair(&a, &b, IBV_QPT_RC);
    issue(&a, &b, IBV_WR_SEND, 1, 8);
    while (!ibv_poll_cq(a.send_cq, 1, &wc))
        continue;
}

static void rule_poll_until_deadline(void)
{
    struct end e;
    struct ibv_wc wc;

    create_end(&e, "a", defaults(IBV_QPT_RC));
    for (time_t end = time(NULL) + 60; time(NULL) < end;)
        MUST(ibv_poll_cq(e.send_cq, 1, &wc) == 0);
    for (int i = 0; i < 5000000; i++)
        MUST(ibv_poll_cq(e.send_cq, 1, &wc) == 0);
    show("gave_up", "yes");
}

static struct rdma_cm_id *next_event(const char *key, struct rdma_event_channel *channel)
{
    struct rdma_cm_event *event;

    MUST(rdma_get_cm_event(channel, &event) == 0);

    struct rdma_cm_id *id = event->id;

    show(key, "%s status:%d", rdma_event_str(event->event) + strlen("RDMA_CM_EVENT_"),
         event->status);
    MUST(rdma_ack_cm_event(event) == 0);
    return id;
}

static struct rdma_cm_id *new_id(void)
{
    struct rdma_event_channel *channel = rdma_create_event_channel();
    struct rdma_cm_id *id;

    MUST(channel && rdma_create_id(channel, &id, NULL, RDMA_PS_TCP) == 0);
    return id;
}

static void give_qp(struct rdma_cm_id *id)
{
    struct ibv_qp_init_attr init = {.cap = defaults(IBV_QPT_RC).cap, .qp_type = IBV_QPT_RC};

    MUST(rdma_create_qp(id, NULL, &init) == 0);
}

/* Goes as far as the client's request being on its way. */
static struct rdma_cm_id *request_connection(struct rdma_cm_id *listener)
{
    struct sockaddr_in address = {AF_INET, htons(7000), dev.ip};
    struct rdma_cm_id *client = new_id();

    MUST(rdma_bind_addr(listener, (struct sockaddr *)&address) == 0 &&
         rdma_listen(listener, 1) == 0);
    MUST(rdma_resolve_addr(client, NULL, (struct sockaddr *)&address, WAIT_MS) == 0);
    next_event("address", client->channel);
    MUST(rdma_resolve_route(client, WAIT_MS) == 0);
    next_event("route", client->channel);
    give_qp(client);
    MUST(rdma_connect(client, NULL) == 0);
    return client;
}

static void rule_cm_life(void)
{
    struct rdma_cm_id *listener = new_id(), *client = request_connection(listener);
    struct rdma_cm_id *server = next_event("request", listener->channel);
    struct rdma_event_channel *other = rdma_create_event_channel();

    give_qp(server);
    MUST(rdma_accept(server, NULL) == 0);
    next_event("client", client->channel);
    MUST(readable(listener->channel->fd, WAIT_MS));
    show_rc("migrate", rdma_migrate_id(server, other));
    show_bool("old_channel_readable", readable(listener->channel->fd, 0));
    next_event("migrated", other);
    MUST(rdma_disconnect(client) == 0);
    next_event("server_told", other);
    MUST(rdma_disconnect(server) == 0);
    next_event("client_told", client->channel);
    next_event("last", client->channel);
}

/* The server never answers, so only timers and faults can end the wait. */
static void rule_cm_unanswered(void)
{
    struct rdma_cm_id *client = request_connection(new_id());
    time_t began = time(NULL);

    next_event("outcome", client->channel);
    show("seconds", "%ld", time(NULL) - began);
    SHOW_CREATED("alloc_pd", ibv_alloc_pd(dev.ctx));
}

const struct probe_case rule_cases[] = {
    CASE(rule_pages_outlive_mapping),
    CASE(rule_pages_follow_mremap),
    CASE(rule_memlock),
    CASE(rule_fence),
    CASE(rule_read_depth),
    CASE(rule_send_queue_drain),
    CASE(rule_keys),
    CASE(rule_partitions),
    CASE(rule_each_operation),
    CASE(rule_endless_rnr),
    CASE(rule_poll_until_deadline),
    CASE(rule_cm_life),
    CASE(rule_cm_unanswered),
    END_OF_CASES,
};
