/*
 * What the scenarios' programs share: the set-up that every RDMA program has, in plain verbs.
 *
 * usage: PROGRAM buggy|fixed [SERVER [ARGUMENT]]
 * With no server, or "-", a program runs its serve(); otherwise its call().
 */
#ifndef SCENARIOS_COMMON_H
#define SCENARIOS_COMMON_H

#include <errno.h>
#include <poll.h>
#include <rdma/rdma_cma.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    BUFFER_BYTES = 256 << 10,
    REMOTE_ACCESS = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC,
    FULL_ACCESS = IBV_ACCESS_LOCAL_WRITE | REMOTE_ACCESS,
    QKEY = 0x1111,
    GRH_BYTES = 40,
};

extern bool fixed;
extern const char *server, *argument;

void serve(void);
void call(void);

_Noreturn void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
#define MUST(condition) ((condition) ? (void)0 : fail("%s: %s", #condition, strerror(errno)))
long milliseconds(void);

/* side.c: a TCP connection between the two, made on first use. */
void swap(const void *own, void *theirs, size_t bytes);
void meet(void); /* returns when both have called it */
int side_socket(void);

/* A program changes what it needs to before the call that reads it. */
extern struct choices {
    enum ibv_qp_type type;
    struct ibv_qp_cap cap;
    int cq_entries;
    bool one_cq, with_channel;
    struct ibv_srq *srq;
    int access;
    int gid_index;    /* open_device() finds the IPv4 RoCE v2 one */
    enum ibv_mtu mtu; /* 0: the smaller of the two ports' */
    bool global;
    uint16_t pkey_index;
    uint32_t psn;
    uint8_t timeout, retries, rnr_retries, read_depth;
} want;

struct card {
    union ibv_gid gid;
    uint64_t addr;
    uint32_t qpn, psn, rkey, mtu;
    uint16_t lid;
};

/* The program's one end. */
extern struct ibv_context *context;
extern struct ibv_port_attr port;
extern struct ibv_pd *pd;
extern struct ibv_comp_channel *channel;
extern struct ibv_cq *send_cq, *recv_cq;
extern struct ibv_qp *qp;
extern struct ibv_mr *mr;
extern uint64_t *buffer;
extern struct card peer;

/* verbs.c */
void open_device(void);
int find_gid(void);
void make_queues(void); /* the PD, the CQs and the buffer */
struct ibv_qp_init_attr qp_wanted(void);
void make_qp(void);  /* all of the above as needed, and a QP in INIT */
void reset_qp(void); /* back to INIT */
void swap_cards(void);
struct ibv_ah_attr peer_address(void);
void start_qp(void);   /* to RTS */
void connect_qp(void); /* make_qp() if need be, swap_cards(), start_qp() and meet() */

/* work.c: signalled requests, on the buffer from its word `at`, which is also their id. */
struct request {
    struct ibv_send_wr wr;
    struct ibv_sge sge;
};

void prepare(struct request *request, enum ibv_wr_opcode opcode, size_t at, uint32_t bytes);
void submit(struct request *request);
void post(enum ibv_wr_opcode opcode, size_t at, uint32_t bytes);
void post_receive(size_t at, uint32_t bytes);
bool try_poll(struct ibv_cq *cq, struct ibv_wc *wc);
struct ibv_wc await_any(struct ibv_cq *cq);
void print_status(const struct ibv_wc *wc);
struct ibv_wc await(struct ibv_cq *cq); /* it fails on an error completion */
bool readable(int fd, int ms);
void set_nonblocking(int fd);

/* cm.c */
extern struct rdma_event_channel *cm_channel;
extern struct rdma_cm_id *id, *listener;

void cm_listen(void);
void cm_resolve(void); /* a new id, with a route to the server */
void cm_make_qp(void);
struct rdma_conn_param cm_param(void);
struct rdma_cm_event *cm_next(void);
struct rdma_cm_event *cm_expect(enum rdma_cm_event_type type);
void cm_await(enum rdma_cm_event_type type); /* and acknowledges it */
void cm_begin(void);                         /* on either side: up to an id with a QP */
void cm_connect(void);                       /* and on to ESTABLISHED */

#endif
