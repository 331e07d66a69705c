#include "traces/opcodes.h"

#include "traces/base/basics.h"

enum {
    RC = 1 << IBV_QPT_RC,
    RC_UC = RC | 1 << IBV_QPT_UC,
    RC_UC_UD = RC_UC | 1 << IBV_QPT_UD,

    SEND = OPCODE_OUTGOING | OPCODE_CONSUMES_RECV,
    WRITE = OPCODE_OUTGOING | OPCODE_REMOTE,
    RD_ATOMIC = OPCODE_RD_ATOMIC | OPCODE_REMOTE,
};

/* clang-format off */
static const struct opcode_info table[] = {
    [IBV_WR_SEND] = {OP_SEND, SEND, RC_UC_UD, IBV_WC_SEND},
    [IBV_WR_SEND_WITH_IMM] = {OP_SEND, SEND | OPCODE_IMMEDIATE, RC_UC_UD, IBV_WC_SEND},
    [IBV_WR_SEND_WITH_INV] = {OP_SEND, SEND | OPCODE_INVALIDATES, RC_UC, IBV_WC_SEND},
    [IBV_WR_RDMA_WRITE] = {OP_WRITE, WRITE, RC_UC, IBV_WC_RDMA_WRITE, IBV_ACCESS_REMOTE_WRITE},
    [IBV_WR_RDMA_WRITE_WITH_IMM] = {OP_WRITE, WRITE | OPCODE_IMMEDIATE | OPCODE_CONSUMES_RECV,
                                    RC_UC, IBV_WC_RDMA_WRITE, IBV_ACCESS_REMOTE_WRITE},
    [IBV_WR_ATOMIC_WRITE] = {OP_WRITE, WRITE, RC, IBV_WC_ATOMIC_WRITE, IBV_ACCESS_REMOTE_WRITE},
    [IBV_WR_RDMA_READ] = {OP_READ, RD_ATOMIC, RC, IBV_WC_RDMA_READ, IBV_ACCESS_REMOTE_READ},
    [IBV_WR_ATOMIC_CMP_AND_SWP] = {OP_ATOMIC, RD_ATOMIC, RC, IBV_WC_COMP_SWAP,
                                   IBV_ACCESS_REMOTE_ATOMIC},
    [IBV_WR_ATOMIC_FETCH_AND_ADD] = {OP_ATOMIC, RD_ATOMIC, RC, IBV_WC_FETCH_ADD,
                                     IBV_ACCESS_REMOTE_ATOMIC},
    [IBV_WR_LOCAL_INV] = {OP_OTHER, OPCODE_LOCAL | OPCODE_INVALIDATES, RC_UC, IBV_WC_LOCAL_INV},
    [IBV_WR_BIND_MW] = {OP_OTHER, OPCODE_LOCAL, RC_UC, IBV_WC_BIND_MW},
};
/* clang-format on */

const struct opcode_info *opcode_info(uint64_t opcode)
{
    static const struct opcode_info unknown = {OP_OTHER};

    return opcode < COUNT(table) && table[opcode].qp_types ? &table[opcode] : &unknown;
}
