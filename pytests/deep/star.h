/*
 * One-sided operations in a star. host1 is the hub, and every other host is a spoke with a TCP
 * connection and RC QPs to it. Each host has one MR, `memory`, which is open to its peers.
 */
#ifndef PYTESTS_DEEP_STAR_H
#define PYTESTS_DEEP_STAR_H

#include <infiniband/verbs.h>
#include <netdb.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef FIXED
enum { IS_FIXED = true };
#else
enum { IS_FIXED = false };
#endif

enum { STAR_WORDS = 2048, STAR_DEPTH = 64, MAX_SPOKES = 2, MAX_LINKS = 2, STAR_GID_INDEX = 3 };

#define REQUIRE(condition) ((condition) ? (void)0 : (perror(#condition), exit(1)))
#define INVARIANT(condition) ((condition) ? (void)0 : (puts("broken: " #condition), abort()))

struct star_address {
    union ibv_gid gid;
    uint64_t memory, qpn, rkey;
};

/* The hub has one for each spoke, and a spoke has one for the hub. */
static struct peer {
    int socket;
    struct ibv_qp *qps[MAX_LINKS];
    struct star_address address;
} peers[MAX_SPOKES];

static _Alignas(4096) volatile uint64_t memory[STAR_WORDS];
static struct ibv_mr *star_mr;
static struct ibv_cq *star_cq;

static inline void tell(const struct peer *peer)
{
    REQUIRE(write(peer->socket, "", 1) == 1);
}

static inline void hear(const struct peer *peer)
{
    REQUIRE(read(peer->socket, &(char){0}, 1) == 1);
}

static inline struct ibv_qp *star_link(struct peer *peer)
{
    struct ibv_qp *qp = ibv_create_qp(
        star_mr->pd, &(struct ibv_qp_init_attr){.send_cq = star_cq,
                                                .recv_cq = star_cq,
                                                .cap = {STAR_DEPTH, 1, 1, 1, sizeof(uint64_t)},
                                                .qp_type = IBV_QPT_RC});
    struct star_address own = {.memory = (uintptr_t)memory, .rkey = star_mr->rkey};

    REQUIRE(qp && !ibv_query_gid(qp->context, 1, STAR_GID_INDEX, &own.gid));
    own.qpn = qp->qp_num;
    REQUIRE(write(peer->socket, &own, sizeof(own)) == sizeof(own));
    REQUIRE(recv(peer->socket, &peer->address, sizeof(own), MSG_WAITALL) == sizeof(own));

    const int masks[] = {[IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
                         [IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                                         IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
                                         IBV_QP_MIN_RNR_TIMER,
                         [IBV_QPS_RTS] = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                                         IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC};
    struct ibv_qp_attr attr = {
        .path_mtu = IBV_MTU_1024,
        .dest_qp_num = (uint32_t)peer->address.qpn,
        .qp_access_flags =
            IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC,
        .ah_attr = {.grh = {peer->address.gid, .sgid_index = STAR_GID_INDEX, .hop_limit = 8},
                    .is_global = 1,
                    .port_num = 1},
        .max_rd_atomic = 8,
        .max_dest_rd_atomic = 8,
        .port_num = 1,
        .timeout = 14,
        .retry_cnt = 6};

    for (attr.qp_state = IBV_QPS_INIT; attr.qp_state <= IBV_QPS_RTS; attr.qp_state++)
        REQUIRE(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | masks[attr.qp_state]));
    tell(peer);
    hear(peer);
    return qp;
}

/* `hub` is the hub's name, or NULL on the hub itself. */
static inline void star_join(const char *hub, int spokes, int links)
{
    struct ibv_device **devices = ibv_get_device_list(NULL);
    struct ibv_context *context = devices && *devices ? ibv_open_device(*devices) : NULL;
    struct addrinfo hints = {AI_PASSIVE, AF_INET, SOCK_STREAM}, *address;
    int own = socket(AF_INET, SOCK_STREAM, 0);

    REQUIRE(context && !getaddrinfo(hub, "7600", &hints, &address));
    REQUIRE(star_cq = ibv_create_cq(context, MAX_SPOKES * MAX_LINKS * STAR_DEPTH, NULL, NULL, 0));
    REQUIRE(star_mr = ibv_reg_mr(ibv_alloc_pd(context), (void *)memory, sizeof(memory),
                                 IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
                                     IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC));
    REQUIRE(hub || (!bind(own, address->ai_addr, address->ai_addrlen) && !listen(own, spokes)));
    for (int tries = 1000; hub && connect(own, address->ai_addr, address->ai_addrlen); tries--) {
        REQUIRE(tries && !close(own));
        usleep(1000);
        own = socket(AF_INET, SOCK_STREAM, 0);
    }
    for (struct peer *peer = peers; peer < peers + (hub ? 1 : spokes); peer++) {
        peer->socket = hub ? own : accept(own, NULL, NULL);
        for (int i = 0; i < links; i++)
            peer->qps[i] = star_link(peer);
    }
    freeaddrinfo(address);
    ibv_free_device_list(devices);
}

/* Returns when every host has called it. */
static inline void star_meet(const char *hub, int spokes)
{
    if (hub) {
        tell(peers);
        hear(peers);
    }
    for (int i = 0; !hub && i < 2 * spokes; i++)
        (i < spokes ? hear : tell)(&peers[i % spokes]);
}

/* Locations are indexes of `memory`. A length of 0 is one word. Every WR is signalled. */
struct transfer {
    enum ibv_wr_opcode opcode;
    size_t local, remote, bytes;
    uint64_t compare_add, swap;
    unsigned flags, link;
};

static inline void start(const struct peer *peer, struct transfer it)
{
    uint64_t remote = peer->address.memory + it.remote * sizeof(*memory);
    struct ibv_sge sge = {(uintptr_t)&memory[it.local], (uint32_t)(it.bytes ?: sizeof(*memory)),
                          star_mr->lkey};
    struct ibv_send_wr *bad, wr = {.sg_list = &sge,
                                   .num_sge = 1,
                                   .opcode = it.opcode,
                                   .send_flags = it.flags | IBV_SEND_SIGNALED,
                                   .wr.rdma = {remote, (uint32_t)peer->address.rkey}};

    if (it.opcode == IBV_WR_ATOMIC_CMP_AND_SWP || it.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
        wr.wr.atomic = (__typeof__(wr.wr.atomic)){remote, it.compare_add, it.swap,
                                                  (uint32_t)peer->address.rkey};
    REQUIRE(!ibv_post_send(peer->qps[it.link], &wr, &bad));
}

static inline void finish(int count)
{
    for (struct ibv_wc wc; count;) {
        int polled = ibv_poll_cq(star_cq, 1, &wc);

        REQUIRE(!polled || (polled == 1 && wc.status == IBV_WC_SUCCESS));
        count -= polled;
    }
}

/* Returns the first local word, once the WR has completed. */
static inline uint64_t perform(const struct peer *peer, struct transfer it)
{
    start(peer, it);
    finish(1);
    return memory[it.local];
}

static inline void set_words(size_t at, size_t count, uint64_t value)
{
    for (size_t i = at; i < at + count; i++)
        memory[i] = value;
}

static inline bool words_are(size_t at, size_t count, uint64_t value)
{
    while (count && memory[at + count - 1] == value)
        count--;
    return !count;
}

#endif
