/* Situations in which the profiles differ, or in which Linux has a rule. usage: card CASE [N...] */
#include <arpa/inet.h>
#include <errno.h>
#include <poll.h>
#include <rdma/rdma_cma.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "loopback.h"
#include "traces/base/basics.h"

#define OWN "198.18.0.1"
#define SHOW(name, value) printf(name "=%ld\n", (long)(value))

enum { ALL = RIGHTS | IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_MW_BIND, BAD = 0x777700, PORT = 7100 };

static uint64_t words[512];
static char **arguments;
static struct ibv_qp_attr wanted = {
    .port_num = 1,
    .qp_access_flags = ALL & ~IBV_ACCESS_MW_BIND,
    .path_mtu = IBV_MTU_1024,
    .timeout = 14,
    .retry_cnt = 7,
    .rnr_retry = 7,
    .max_rd_atomic = 1,
    .max_dest_rd_atomic = 1,
    .ah_attr = {.is_global = 1, .port_num = 1, .grh = {.sgid_index = 1, .hop_limit = 1}}};

static struct ibv_qp *new_qp(enum ibv_qp_type type, uint32_t depth, struct ibv_srq *srq)
{
    return ibv_create_qp(
        pd, &(struct ibv_qp_init_attr){NULL, cq, cq, srq, {depth, 8, 1, 1, 16}, type, 1});
}

static int move_to(struct ibv_qp *qp, enum ibv_qp_state state, int mask)
{
    wanted.qp_state = state;
    return ibv_modify_qp(qp, &wanted, IBV_QP_STATE | mask);
}

static void connect_to(struct ibv_qp *qp, const struct ibv_qp *peer)
{
    wanted.dest_qp_num = peer->qp_num;
    MUST(!ibv_query_gid(pd->context, 1, 1, &wanted.ah_attr.grh.dgid));
    MUST(!move_to(qp, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
    MUST(!move_to(qp, IBV_QPS_RTR,
                  IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                      IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER));
    MUST(!move_to(qp, IBV_QPS_RTS,
                  IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                      IBV_QP_MAX_QP_RD_ATOMIC));
}

static struct ibv_qp *a, *b;

static void new_pair(struct ibv_srq *srq_of_b)
{
    MUST((a = new_qp(IBV_QPT_RC, 8, NULL)) && (b = new_qp(IBV_QPT_RC, 8, srq_of_b)));
    connect_to(a, b);
    connect_to(b, a);
}

static int submit(struct ibv_qp *qp, struct ibv_send_wr wr, uint32_t length, uint32_t lkey)
{
    struct ibv_send_wr *bad;

    wr.sg_list = &(struct ibv_sge){(uintptr_t)words, length, lkey};
    wr.num_sge = length != 0;
    return ibv_post_send(qp, &wr, &bad);
}

static struct ibv_send_wr rdma(enum ibv_wr_opcode opcode, unsigned flags, uint32_t rkey)
{
    return (struct ibv_send_wr){
        .opcode = opcode, .send_flags = flags, .wr.rdma = {(uintptr_t)&words[256], rkey}};
}

static struct ibv_send_wr atomic(enum ibv_wr_opcode opcode, uint64_t first, uint64_t swap,
                                 uint32_t rkey)
{
    return (struct ibv_send_wr){.opcode = opcode,
                                .wr.atomic = {(uintptr_t)&words[256], first, swap, rkey}};
}

/* The errno of the post, negated; or the status of the next completion. */
static int outcome(struct ibv_qp *qp, struct ibv_send_wr wr, uint32_t length, uint32_t lkey)
{
    return -submit(qp, wr, length, lkey) ?: (int)next_completion().status;
}

static long milliseconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* Its arguments are the timeout and the retry count. */
static void silence(void)
{
    struct pollfd failure = {-1, POLLIN};
    struct ibv_comp_channel *channel = ibv_create_comp_channel(pd->context);

    wanted.timeout = (uint8_t)strtoul(arguments[0], NULL, 10);
    wanted.retry_cnt = (uint8_t)strtoul(arguments[1], NULL, 10);
    MUST(channel && (cq = ibv_create_cq(pd->context, 4, NULL, channel, 0)) &&
         !ibv_req_notify_cq(cq, 0));
    failure.fd = channel->fd;
    new_pair(NULL);
    MUST(!move_to(b, IBV_QPS_ERR, 0));

    long start = milliseconds();

    post(a, IBV_WR_RDMA_WRITE, (uintptr_t)words, 8, (uintptr_t)&words[1]);
    MUST(poll(&failure, 1, -1) == 1);
    SHOW("ms", milliseconds() - start);
    SHOW("status", next_completion().status);
}

static void bad_lkey(void)
{
    new_pair(NULL);
    SHOW("atomic",
         outcome(a, atomic(IBV_WR_ATOMIC_FETCH_AND_ADD, 1, 0, mr->rkey), 8, mr->lkey ^ BAD));
    SHOW("word", words[256]);
    new_pair(NULL);
    SHOW("read", outcome(a, rdma(IBV_WR_RDMA_READ, 0, mr->rkey), 8, mr->lkey ^ BAD));
    new_pair(NULL);
    SHOW("both", outcome(a, rdma(IBV_WR_RDMA_READ, 0, mr->rkey ^ BAD), 8, mr->lkey ^ BAD));
}

/* Its argument is the length. */
static void write_with_immediate(void)
{
    new_pair(NULL);
    post_receive(b, (uintptr_t)words, 0);
    MUST(!submit(a, rdma(IBV_WR_RDMA_WRITE_WITH_IMM, 0, mr->rkey ^ BAD),
                 strtoul(arguments[0], NULL, 10), mr->lkey));
    for (int i = 0; i < 2; i++) {
        struct ibv_wc wc = next_completion();

        printf("%s=%d\n", wc.qp_num == a->qp_num ? "sender" : "receiver", wc.status);
        if (wc.qp_num == a->qp_num && i)
            exit(arguments[1] != NULL);
    }
}

static int post_to_srq(struct ibv_srq *srq)
{
    struct ibv_recv_wr *bad;

    return ibv_post_srq_recv(srq, &(struct ibv_recv_wr){0}, &bad);
}

static void srq_slots(void)
{
    struct ibv_srq *srq = ibv_create_srq(pd, &(struct ibv_srq_init_attr){.attr = {1, 1}});

    MUST(srq && !post_to_srq(srq));
    new_pair(srq);
    post(a, IBV_WR_SEND, 0, 0, 0);
    usleep(1000);
    SHOW("unpolled", post_to_srq(srq));
    next_completion();
    next_completion();
    SHOW("polled", post_to_srq(srq));
    post(a, IBV_WR_SEND, 0, 0, 0);
    usleep(1000);
    MUST(!ibv_destroy_qp(b));
    SHOW("discarded", post_to_srq(srq));
}

static void windows(void)
{
    struct ibv_mw *mw = ibv_alloc_mw(pd, IBV_MW_TYPE_2);

    MUST(mw);
    new_pair(NULL);

    struct ibv_send_wr bind = {
        .opcode = IBV_WR_BIND_MW,
        .bind_mw = {mw, ibv_inc_rkey(mw->rkey), {mr, (uintptr_t)words, 8, IBV_ACCESS_REMOTE_READ}}};
    struct ibv_qp *binder = a;

    MUST(!outcome(a, bind, 0, 0));
    SHOW("dereg", ibv_dereg_mr(mr));
    if (arguments[0])
        SHOW("destroy", ibv_destroy_qp(binder));
    new_pair(NULL);
    SHOW("invalidate", outcome(a,
                               (struct ibv_send_wr){.opcode = IBV_WR_LOCAL_INV,
                                                    .invalidate_rkey = bind.bind_mw.rkey},
                               0, 0));
}

static void beyond_the_card(void)
{
    struct ibv_srq *srq = ibv_create_srq(pd, &(struct ibv_srq_init_attr){.attr = {15, 1}});

    SHOW("deep", new_qp(IBV_QPT_RC, 8193, NULL) ? 0 : errno);
    SHOW("resize", ibv_modify_srq(srq, &(struct ibv_srq_attr){.max_wr = 63}, IBV_SRQ_MAX_WR));
    new_pair(NULL);
    SHOW("sqd", move_to(b, IBV_QPS_SQD, 0));
    SHOW("atomic write", outcome(a, rdma(IBV_WR_ATOMIC_WRITE, 0, mr->rkey), 8, mr->lkey));
    SHOW("inline read", outcome(a, rdma(IBV_WR_RDMA_READ, IBV_SEND_INLINE, mr->rkey), 8, mr->lkey));
    a = new_qp(IBV_QPT_RC, 8192, NULL);
    MUST(!move_to(a, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS) &&
         !move_to(a, IBV_QPS_ERR, 0));
    SHOW("drain", outcome(a, rdma(IBV_WR_RDMA_WRITE, 0, 0), 0, 0));
}

static void lenient(void)
{
    struct ibv_comp_channel *channel = ibv_create_comp_channel(pd->context);
    struct ibv_qp_attr attr;

    MUST(channel && (cq = ibv_create_cq(pd->context, 8, NULL, channel, 0)));
    SHOW("one key", mr->lkey == mr->rkey);
    wanted.max_rd_atomic = 0;
    wanted.max_dest_rd_atomic = 5;
    new_pair(NULL);
    MUST(!ibv_query_qp(a, &attr, IBV_QP_STATE, &(struct ibv_qp_init_attr){0}));
    printf("depths=%d %d\n", attr.max_rd_atomic, attr.max_dest_rd_atomic);
    post_receive(b, (uintptr_t)words, 0);
    MUST(!move_to(b, IBV_QPS_ERR, 0) && !ibv_req_notify_cq(cq, 0));
    SHOW("late arming", poll(&(struct pollfd){channel->fd, POLLIN}, 1, 10));
    SHOW("syndrome", next_completion().vendor_err);
}

static void kernel_checks(void)
{
    wanted.qkey = 0x80000001;
    SHOW("qkey", move_to(new_qp(IBV_QPT_UD, 1, NULL), IBV_QPS_INIT,
                         IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY));
    new_pair(NULL);
    wanted.alt_ah_attr = wanted.ah_attr;
    wanted.alt_port_num = 1;
    SHOW("alternate path", move_to(a, IBV_QPS_RTS, IBV_QP_ALT_PATH));
    SHOW("huge", ibv_reg_mr(pd, words, 8, IBV_ACCESS_HUGETLB) ? 0 : errno);
}

static void atomics(void)
{
    words[256] = 0x1122;
    new_pair(NULL);
    MUST(!outcome(a, atomic(IBV_WR_ATOMIC_FETCH_AND_ADD, 5, 0xdead, mr->rkey), 8, mr->lkey));
    MUST(!outcome(a, atomic(IBV_WR_ATOMIC_CMP_AND_SWP, 0x1127, 9, mr->rkey), 8, mr->lkey));
    for (size_t i = 0; i < 2000; i++)
        ((uint8_t *)words)[i] = (uint8_t)(i % 251);
    MUST(!outcome(a, rdma(IBV_WR_RDMA_WRITE, 0, mr->rkey), 2000, mr->lkey));
}

static struct rdma_cm_event last;

static struct rdma_cm_id *new_id(void)
{
    struct rdma_event_channel *channel = rdma_create_event_channel();
    struct rdma_cm_id *id;

    MUST(channel && !rdma_create_id(channel, &id, NULL, RDMA_PS_TCP));
    return id;
}

/* -1 if none comes within two seconds. */
static int next_event(struct rdma_cm_id *id)
{
    struct rdma_cm_event *event;

    if (poll(&(struct pollfd){id->channel->fd, POLLIN}, 1, 2000) < 1)
        return -1;
    MUST(!rdma_get_cm_event(id->channel, &event));
    last = *event;
    rdma_ack_cm_event(event);
    return last.event;
}

#define ADDRESS(ip, port) \
    ((struct sockaddr *)&(struct sockaddr_in){AF_INET, htons(port), {inet_addr(ip)}})
#define ERROR_OF(call) ((call) ? errno : 0)

static struct rdma_cm_id *listener_at(const char *ip)
{
    struct rdma_cm_id *id = new_id();

    MUST(!rdma_bind_addr(id, ADDRESS(ip, PORT)) && !rdma_listen(id, 8));
    return id;
}

static struct rdma_cm_id *resolved(const char *ip)
{
    struct rdma_cm_id *id = new_id();

    MUST(!rdma_resolve_addr(id, NULL, ADDRESS(ip, PORT), 1000) &&
         next_event(id) == RDMA_CM_EVENT_ADDR_RESOLVED);
    return id;
}

static struct rdma_cm_id *connecting(uint32_t qpn)
{
    struct rdma_cm_id *id = resolved(OWN);

    MUST(!rdma_resolve_route(id, 1000) && next_event(id) == RDMA_CM_EVENT_ROUTE_RESOLVED);
    MUST(!rdma_connect(id, &(struct rdma_conn_param){"hello", 5, .qp_num = qpn}));
    return id;
}

static void accept_as(struct rdma_cm_id *server, uint32_t qpn)
{
    MUST(next_event(server) == RDMA_CM_EVENT_CONNECT_REQUEST);
    MUST(!rdma_accept(last.id, &(struct rdma_conn_param){.qp_num = qpn}));
}

static struct rdma_cm_id *established(struct rdma_cm_id *server)
{
    struct rdma_cm_id *id = connecting(77);
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_RTR};
    int mask;

    accept_as(server, 88);
    MUST(next_event(id) == RDMA_CM_EVENT_CONNECT_RESPONSE && !rdma_init_qp_attr(id, &attr, &mask));
    SHOW("client expects", attr.rq_psn);
    SHOW("flow label", attr.ah_attr.grh.flow_label);
    MUST(!rdma_establish(id) && next_event(server) == RDMA_CM_EVENT_ESTABLISHED);
    return id;
}

static void stale_request(void)
{
    struct rdma_cm_id *server = listener_at(OWN), *first = established(server);

    SHOW("second", next_event(connecting(77)) == RDMA_CM_EVENT_REJECTED ? last.status : 0);
    SHOW("first ended", next_event(first) == RDMA_CM_EVENT_DISCONNECTED);
    MUST(!rdma_disconnect(first) && next_event(server) == RDMA_CM_EVENT_DISCONNECTED);
    connecting(77);
    SHOW("third heard", next_event(server) == RDMA_CM_EVENT_CONNECT_REQUEST);
}

static void stale_reply(void)
{
    struct rdma_cm_id *server = listener_at(OWN);

    established(server);
    connecting(78);
    accept_as(server, 88);
    SHOW("second", next_event(server) == RDMA_CM_EVENT_REJECTED ? last.status : 0);
    SHOW("first ended", next_event(server) == RDMA_CM_EVENT_DISCONNECTED);
}

static void addresses(void)
{
    struct rdma_cm_id *server = listener_at("127.0.0.1");
    struct sockaddr_in6 link_local = {AF_INET6};

    inet_pton(AF_INET6, "fe80::52:ff:fe00:1", &link_local.sin6_addr);
    SHOW("loopback route", ERROR_OF(rdma_resolve_route(resolved("127.0.0.1"), 1000)));
    connecting(77);
    SHOW("loopback listener", next_event(server) == RDMA_CM_EVENT_CONNECT_REQUEST);
    SHOW("second listen", ERROR_OF(rdma_listen(server, 8)));
    SHOW("low port", ERROR_OF(rdma_bind_addr(new_id(), ADDRESS(OWN, 860))));
    SHOW("no scope", ERROR_OF(rdma_bind_addr(new_id(), (struct sockaddr *)&link_local)));
    SHOW("no route",
         ERROR_OF(rdma_resolve_addr(new_id(), NULL, ADDRESS("203.0.113.1", PORT), 1000)));
    SHOW("late reuse", ERROR_OF(rdma_set_option(resolved(OWN), RDMA_OPTION_ID,
                                                RDMA_OPTION_ID_REUSEADDR, &(int){1}, sizeof(int))));
}

#define CASE(name)  \
    {               \
#name, name \
    }

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {CASE(silence),       CASE(bad_lkey),      CASE(write_with_immediate),
                 CASE(srq_slots),     CASE(windows),       CASE(beyond_the_card),
                 CASE(lenient),       CASE(kernel_checks), CASE(atomics),
                 CASE(stale_request), CASE(stale_reply),   CASE(addresses)};

    open_device(64, words, sizeof(words));
    MUST(argc > 1 && !ibv_dereg_mr(mr) && (mr = ibv_reg_mr(pd, words, sizeof(words), ALL)));
    arguments = argv + 2;
    for (size_t i = 0; i < COUNT(cases); i++) {
        if (strcmp(argv[1], cases[i].name) == 0) {
            cases[i].run();
            return 0;
        }
    }
    errx(2, "there is no case %s", argv[1]);
}
