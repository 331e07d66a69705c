/*
 * The queues of a ConnectX card, as rdma-core's mlx5 provider sizes them, and its retry timer. The
 * simulated card follows these rules, and the checks explain by them.
 *
 * A send queue is a ring of max_qp_wr blocks of 64 bytes. Every WQE gets the room of the largest
 * that the QP can post, so the limits on WRs, SGEs and inline data depend on each other.
 */
#ifndef TRACES_CONNECTX_H
#define TRACES_CONNECTX_H

#include <infiniband/verbs.h>
#include <stdbool.h>

enum {
    MELLANOX_VENDOR = 0x02c9,
    STRICT_PART = 0,             /* the roce and ib profiles report this, which no card has */
    CONNECTX_QP_WRS = 1 << 15,   /* the max_qp_wr that the cards report */
    CONNECTX_SGES = 30,          /* their max_sge, which the provider does not enforce */
    CONNECTX_SRQ_SGES = 31,      /* their max_srq_sge */
    CONNECTX_INLINE_BYTES = 1004 /* on a QP that can only SEND */
};

/* What the program asks of ibv_create_qp(3) or ibv_create_qp_ex(3). */
struct qp_wish {
    uint64_t type;
    uint64_t send_ops; /* IBV_QP_EX_WITH_*; 0: all that the type has */
    bool has_srq;
    struct ibv_qp_cap cap;
};

/* Whether the mlx5 driver serves the device that has these IDs in ibv_query_device(3). */
bool is_connectx(uint64_t vendor, uint64_t part);

uint64_t connectx_missing_send_ops(const struct qp_wish *wish); /* those that the card lacks */
uint32_t connectx_wqe_bytes(const struct qp_wish *wish);        /* of each send WQE */

/* The most that each member of `cap` may be, if the others stay as they are. */
struct ibv_qp_cap connectx_max_cap(const struct qp_wish *wish, uint64_t max_qp_wr);

/* What the provider gives, for a wish that is within those limits. */
struct ibv_qp_cap connectx_granted_cap(const struct qp_wish *wish);
uint32_t connectx_granted_srq_sges(uint32_t wanted);

/* The waits for an ACK on RoCE; see sim/fabric/ack_timeout.c. NEVER: there is no such short one. */
uint64_t connectx_short_wait_ns(unsigned index);
uint64_t connectx_long_wait_ns(unsigned timeout);

#endif
