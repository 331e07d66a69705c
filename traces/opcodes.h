/* What each opcode of a send WR means. Code asks this table, and does not list opcodes itself. */
#ifndef TRACES_OPCODES_H
#define TRACES_OPCODES_H

#include <infiniband/verbs.h>
#include <stdbool.h>

/* The operations that rules select with op=. OP_OTHER moves no data: a bind, or an invalidation. */
enum op { OP_SEND, OP_RECV, OP_WRITE, OP_READ, OP_ATOMIC, OP_OTHER };

enum opcode_flag {
    OPCODE_IMMEDIATE = 1 << 0,     /* it carries immediate data */
    OPCODE_INVALIDATES = 1 << 1,   /* it carries an rkey to invalidate */
    OPCODE_CONSUMES_RECV = 1 << 2, /* it takes a receive WR at the responder */
    OPCODE_OUTGOING = 1 << 3,      /* the device reads its SGEs, so it may be inline */
    OPCODE_RD_ATOMIC = 1 << 4,     /* the response fills its SGEs; max_rd_atomic counts it */
    OPCODE_REMOTE = 1 << 5,        /* it has a remote address and an rkey */
    OPCODE_LOCAL = 1 << 6,         /* it sends no packet */
};

struct opcode_info {
    enum op op;
    unsigned flags;
    unsigned qp_types; /* a bit for each enum ibv_qp_type that supports it; see ibv_post_send(3) */
    enum ibv_wc_opcode completion;
    unsigned remote_access; /* the IBV_ACCESS_* that the responder's QP and MR must grant */
};

/* Any number may be asked about. An unknown one is OP_OTHER, on no QP type. */
const struct opcode_info *opcode_info(uint64_t opcode);

static inline enum op opcode_op(uint64_t opcode)
{
    return opcode_info(opcode)->op;
}

static inline bool opcode_has(uint64_t opcode, enum opcode_flag flag)
{
    return opcode_info(opcode)->flags & flag;
}

#endif
