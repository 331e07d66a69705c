/* The sizes of a new QP: which are refused, and how much more than that the device gives. */
#include "sim/fabric/transport.h"
#include "traces/connectx.h"

static struct qp_wish wish_of(const struct qp_init_attr *init)
{
    return (struct qp_wish){init->type, init->send_ops, init->srq, init->cap};
}

static struct ibv_qp_cap max_cap(const struct host_setup *setup, const struct qp_init_attr *init)
{
    const struct limits *limits = &setup->limits;
    uint32_t wrs = (uint32_t)limits->qp_wrs, sges = (uint32_t)limits->sges;

    if (!setup->quirks.mlx5_provider)
        return (struct ibv_qp_cap){wrs, init->srq ? UINT32_MAX : wrs, sges,
                                   init->srq ? UINT32_MAX : sges, (uint32_t)limits->inline_bytes};

    struct qp_wish wish = wish_of(init);
    struct ibv_qp_cap most = connectx_max_cap(&wish, wrs);

    /* Limits that are set below the card's own hold as well. */
    if (sges < CONNECTX_SGES) {
        most.max_send_sge = MIN(most.max_send_sge, sges);
        most.max_recv_sge = init->srq ? most.max_recv_sge : MIN(most.max_recv_sge, sges);
    }
    if (limits->inline_bytes < CONNECTX_INLINE_BYTES)
        most.max_inline_data = (uint32_t)MIN(most.max_inline_data, limits->inline_bytes);
    return most;
}

int qp_check_sizes(const struct host_setup *setup, const struct qp_init_attr *init)
{
    const struct ibv_qp_cap *cap = &init->cap, most = max_cap(setup, init);
    struct qp_wish wish = wish_of(init);

    if (setup->quirks.mlx5_provider && connectx_missing_send_ops(&wish))
        return -EOPNOTSUPP;
    if (cap->max_send_wr > most.max_send_wr || cap->max_send_sge > most.max_send_sge ||
        cap->max_recv_wr > most.max_recv_wr || cap->max_recv_sge > most.max_recv_sge ||
        cap->max_inline_data > most.max_inline_data)
        return -EINVAL;
    return 0;
}

static struct ibv_qp_cap rounded_cap(const struct nic *nic, const struct qp_init_attr *init)
{
    const struct limits *limits = &nic->setup->limits;
    struct ibv_qp_cap cap = init->cap;

    if (nic->setup->quirks.mlx5_provider) {
        struct qp_wish wish = wish_of(init);

        cap = connectx_granted_cap(&wish);
        cap.max_inline_data = MIN(cap.max_inline_data, max_cap(nic->setup, init).max_inline_data);
        return cap;
    }
    if (init->srq)
        cap.max_recv_wr = cap.max_recv_sge = 0;
    cap.max_send_wr = queue_size(nic, cap.max_send_wr);
    cap.max_recv_wr = queue_size(nic, cap.max_recv_wr);
    if (nic->setup->quirks.rounds_queues) {
        /* Inline data and the SGEs share their room in a WQE. */
        uint32_t room = MAX(cap.max_inline_data, cap.max_send_sge * sizeof(struct ibv_sge));

        cap.max_inline_data = (uint32_t)MIN(room, limits->inline_bytes);
        cap.max_send_sge = (uint32_t)MIN(room / sizeof(struct ibv_sge), limits->sges);
    }
    return cap;
}

struct ibv_qp_cap qp_granted_sizes(const struct nic *nic, const struct qp_init_attr *init,
                                   uint32_t ordinal)
{
    const struct grants *grants = &nic->setup->grants;
    struct ibv_qp_cap cap = rounded_cap(nic, init);

    if (!grants->qp_count)
        return cap;

    const struct ibv_qp_cap *least = &grants->qps[MIN(ordinal, grants->qp_count) - 1];

    cap.max_send_wr = MAX(cap.max_send_wr, least->max_send_wr);
    cap.max_send_sge = MAX(cap.max_send_sge, least->max_send_sge);
    cap.max_inline_data = MAX(cap.max_inline_data, least->max_inline_data);
    if (!init->srq) {
        cap.max_recv_wr = MAX(cap.max_recv_wr, least->max_recv_wr);
        cap.max_recv_sge = MAX(cap.max_recv_sge, least->max_recv_sge);
    }
    return cap;
}
