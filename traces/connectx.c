#include "traces/connectx.h"

#include "traces/base/basics.h"

enum {
    BLOCK_BYTES = 64,
    MAX_SEND_WQE_BYTES = 1024,
    MAX_RECEIVE_SGES = 32,

    /* The segments of a WQE */
    SGE_BYTES = 16,
    INLINE_HEADER_BYTES = 4,
    CONTROL_BYTES = 16,
    REMOTE_ADDRESS_BYTES = 16,
    OPERAND_BYTES = 16,
    BIND_BYTES = 176,
    DATAGRAM_BYTES = 48,

    WINDOW_OPS = IBV_QP_EX_WITH_BIND_MW | IBV_QP_EX_WITH_LOCAL_INV,
    ATOMIC_OPS = IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD,
    WRITE_OPS = IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM,
    UD_OPS = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM,
    UC_OPS = UD_OPS | IBV_QP_EX_WITH_SEND_WITH_INV | WRITE_OPS | WINDOW_OPS,
    RC_OPS = UC_OPS | IBV_QP_EX_WITH_RDMA_READ | ATOMIC_OPS,
};

bool is_connectx(uint64_t vendor, uint64_t part)
{
    /* From Connect-IB on, and the BlueFields. Lower and other numbers are mlx4's and mthca's. */
    return vendor == MELLANOX_VENDOR &&
           ((part >= 0x1011 && part <= 0x10ff) || (part >= 0xa2d0 && part <= 0xa2ff));
}

static uint64_t power_of_two_above(uint64_t value)
{
    return value <= 1 ? 1 : UINT64_C(2) << (63 - __builtin_clzll(value - 1));
}

static uint64_t supported_ops(const struct qp_wish *wish)
{
    return wish->type == IBV_QPT_UD ? UD_OPS : (wish->type == IBV_QPT_UC ? UC_OPS : RC_OPS);
}

uint64_t connectx_missing_send_ops(const struct qp_wish *wish)
{
    return wish->send_ops & ~supported_ops(wish);
}

/* What comes before the SGEs or the inline data, in the longest operation. */
static uint32_t header_bytes(const struct qp_wish *wish)
{
    uint64_t ops = wish->send_ops ?: supported_ops(wish);

    if (wish->type == IBV_QPT_UD)
        return CONTROL_BYTES + DATAGRAM_BYTES;
    if (ops & WINDOW_OPS)
        return CONTROL_BYTES + BIND_BYTES;
    if (ops & ATOMIC_OPS)
        return CONTROL_BYTES + REMOTE_ADDRESS_BYTES + OPERAND_BYTES;
    return CONTROL_BYTES +
           (ops & (WRITE_OPS | IBV_QP_EX_WITH_RDMA_READ) ? REMOTE_ADDRESS_BYTES : 0);
}

uint32_t connectx_wqe_bytes(const struct qp_wish *wish)
{
    uint64_t inline_bytes = wish->cap.max_inline_data;
    uint64_t data = MAX((uint64_t)wish->cap.max_send_sge * SGE_BYTES,
                        inline_bytes ? INLINE_HEADER_BYTES + inline_bytes : 0);

    return (uint32_t)MIN(round_up(header_bytes(wish) + data, BLOCK_BYTES), MAX_SEND_WQE_BYTES);
}

/* The provider does not look at the other sizes of a queue that has no WRs. */
struct ibv_qp_cap connectx_max_cap(const struct qp_wish *wish, uint64_t max_qp_wr)
{
    uint32_t room = MAX_SEND_WQE_BYTES - header_bytes(wish);
    uint32_t wrs = (uint32_t)MIN(max_qp_wr, INT32_MAX);
    uint64_t ring_bytes = power_of_two_above(wrs + 1) / 2 * BLOCK_BYTES;
    bool sends = wish->cap.max_send_wr, receives = wish->cap.max_recv_wr && !wish->has_srq;

    return (struct ibv_qp_cap){.max_send_wr = (uint32_t)(ring_bytes / connectx_wqe_bytes(wish)),
                               .max_recv_wr = wrs,
                               .max_send_sge = sends ? room / SGE_BYTES : UINT32_MAX,
                               .max_recv_sge = receives ? MAX_RECEIVE_SGES : UINT32_MAX,
                               .max_inline_data = sends ? room - INLINE_HEADER_BYTES : UINT32_MAX};
}

struct ibv_qp_cap connectx_granted_cap(const struct qp_wish *wish)
{
    struct ibv_qp_cap cap = wish->cap;
    uint32_t wqe_bytes = connectx_wqe_bytes(wish);

    if (cap.max_send_wr) {
        cap.max_send_wr =
            (uint32_t)(power_of_two_above((uint64_t)cap.max_send_wr * wqe_bytes) / wqe_bytes);
        /* For a WQE that is all header, libmlx5 reports -4. No inline data fits there either. */
        cap.max_inline_data =
            MAX(wqe_bytes - header_bytes(wish), INLINE_HEADER_BYTES) - INLINE_HEADER_BYTES;
    }
    if (!cap.max_recv_wr || wish->has_srq) {
        cap.max_recv_wr = cap.max_recv_sge = 0;
        return cap;
    }
    cap.max_recv_sge = (uint32_t)power_of_two_above(cap.max_recv_sge);
    cap.max_recv_wr = (uint32_t)MAX(power_of_two_above(cap.max_recv_wr),
                                    BLOCK_BYTES / SGE_BYTES / cap.max_recv_sge);
    return cap;
}

/* An SRQ's WQE has a link to the next one, which is as long as an SGE. */
uint32_t connectx_granted_srq_sges(uint32_t wanted)
{
    return (uint32_t)power_of_two_above(MAX(wanted, 1) + UINT64_C(1)) - 1;
}

/* 21, 17, 34, 67, 101, 201 and 537 ms, and so on. */
uint64_t connectx_short_wait_ns(unsigned index)
{
    static const uint16_t units[] = {5, 4, 8, 16, 24, 48, 128, 192, 512, 1024};

    return index < COUNT(units) ? (uint64_t)units[index] << 22 : NEVER;
}

uint64_t connectx_long_wait_ns(unsigned timeout)
{
    enum { MIN_TIMEOUT = 16 };

    return UINT64_C(2) * 4096 << MAX(timeout, MIN_TIMEOUT);
}
