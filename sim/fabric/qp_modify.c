/*
 * ibv_modify_qp(3): which transitions and values are allowed, and what they do. Everything is
 * checked before anything is changed, so a call that fails leaves the QP as it was.
 */
#include "sim/fabric/transport.h"
#include "traces/transitions.h"

/* clang-format off */
#define FIELD(bit, member) \
    {bit, offsetof(struct ibv_qp_attr, member), sizeof(((struct ibv_qp_attr *)0)->member)}

/* The members of ibv_qp_attr that each bit of the mask sets. */
static const struct {
    unsigned bit;
    size_t offset, size;
} fields[] = {
    FIELD(IBV_QP_EN_SQD_ASYNC_NOTIFY, en_sqd_async_notify),
    FIELD(IBV_QP_ACCESS_FLAGS, qp_access_flags), FIELD(IBV_QP_PKEY_INDEX, pkey_index),
    FIELD(IBV_QP_PORT, port_num), FIELD(IBV_QP_QKEY, qkey), FIELD(IBV_QP_AV, ah_attr),
    FIELD(IBV_QP_PATH_MTU, path_mtu), FIELD(IBV_QP_TIMEOUT, timeout),
    FIELD(IBV_QP_RETRY_CNT, retry_cnt), FIELD(IBV_QP_RNR_RETRY, rnr_retry),
    FIELD(IBV_QP_RQ_PSN, rq_psn), FIELD(IBV_QP_MAX_QP_RD_ATOMIC, max_rd_atomic),
    FIELD(IBV_QP_ALT_PATH, alt_ah_attr), FIELD(IBV_QP_ALT_PATH, alt_pkey_index),
    FIELD(IBV_QP_ALT_PATH, alt_port_num), FIELD(IBV_QP_ALT_PATH, alt_timeout),
    FIELD(IBV_QP_MIN_RNR_TIMER, min_rnr_timer), FIELD(IBV_QP_SQ_PSN, sq_psn),
    FIELD(IBV_QP_MAX_DEST_RD_ATOMIC, max_dest_rd_atomic),
    FIELD(IBV_QP_PATH_MIG_STATE, path_mig_state), FIELD(IBV_QP_DEST_QPN, dest_qp_num),
};
/* clang-format on */

static bool mask_allowed(const struct qp *qp, enum ibv_qp_state next, unsigned mask)
{
    struct qp_attr_masks masks;

    if (next == IBV_QPS_SQD && quirks_of(qp)->no_sqd)
        return false;
    return transition_masks(qp->type, qp->attr.qp_state, next, &masks) &&
           (mask & masks.required) == masks.required && !(mask & ~masks.allowed);
}

/* Whether the device's QPs together would exceed max_res_rd_atom. */
static bool over_responder_budget(const struct qp *qp, uint64_t wanted)
{
    const struct qp *other;

    if (!qp->nic->setup->limits.all_rd_atomics)
        return false;
    TAILQ_FOREACH (other, &qp->nic->all_qps, on_nic)
        wanted += other == qp ? 0 : other->attr.max_dest_rd_atomic;
    return wanted > qp->nic->setup->limits.all_rd_atomics;
}

static bool values_allowed(const struct qp *qp, const struct ibv_qp_attr *attr, unsigned mask)
{
    const struct host_setup *setup = qp->nic->setup;

    if ((mask & IBV_QP_PORT && !nic_port(qp->nic, attr->port_num)) ||
        (mask & IBV_QP_PATH_MTU && attr->path_mtu > IBV_MTU_4096) ||
        (mask & IBV_QP_MAX_QP_RD_ATOMIC && attr->max_rd_atomic > setup->limits.rd_atomics) ||
        (mask & IBV_QP_MAX_DEST_RD_ATOMIC && over_responder_budget(qp, attr->max_dest_rd_atomic)) ||
        (mask & IBV_QP_AV && attr->ah_attr.port_num != qp_port(qp)->number &&
         !(mask & IBV_QP_PORT)))
        return false;
    /* Linux has alternate paths only on InfiniBand. */
    if (mask & IBV_QP_ALT_PATH && setup->link != LINK_IB)
        return false;
    if (setup->quirks.lax_attributes)
        return !(mask & IBV_QP_TIMEOUT && attr->timeout > MAX_TIMER_CODE);
    return !(mask & IBV_QP_PKEY_INDEX && attr->pkey_index >= MAX_PKEYS) &&
           !(mask & IBV_QP_PATH_MTU && !attr->path_mtu) &&
           !(mask & IBV_QP_MAX_DEST_RD_ATOMIC &&
             attr->max_dest_rd_atomic > setup->limits.rd_atomics);
}

/* The card keeps only the logarithm of a depth. */
static uint8_t rounded_depth(uint8_t wanted)
{
    return wanted <= 1 ? 1 : (uint8_t)(2U << (31 - __builtin_clz(wanted - 1U)));
}

static void copy_attributes(struct qp *qp, const struct ibv_qp_attr *attr, unsigned mask)
{
    struct ibv_qp_attr *own = &qp->attr;

    for (size_t i = 0; i < COUNT(fields); i++)
        if (mask & fields[i].bit)
            memcpy((char *)own + fields[i].offset, (const char *)attr + fields[i].offset,
                   fields[i].size);
    /* A value that is too wide for its field is truncated, and not refused. */
    own->rq_psn &= PSN_MASK;
    own->sq_psn &= PSN_MASK;
    own->dest_qp_num &= QPN_MASK;
    own->timeout &= MAX_TIMER_CODE;
    own->min_rnr_timer &= MAX_TIMER_CODE;
    if (!quirks_of(qp)->lax_attributes) {
        own->retry_cnt &= MAX_RETRY_COUNT;
        own->rnr_retry &= MAX_RETRY_COUNT;
    }
    if (quirks_of(qp)->rounds_rd_atomic_depth && mask & IBV_QP_MAX_QP_RD_ATOMIC)
        own->max_rd_atomic = rounded_depth(own->max_rd_atomic);
    /* For a responder's depth of 0, the driver takes the rights to READ and to atomics away. */
    if (quirks_of(qp)->rounds_rd_atomic_depth && own->max_dest_rd_atomic)
        own->max_dest_rd_atomic = rounded_depth(own->max_dest_rd_atomic);
}

static void enter_state(struct qp *qp, enum ibv_qp_state next)
{
    enum ibv_qp_state before = qp->attr.qp_state;

    qp->moved_to_error |= next == IBV_QPS_ERR && before != IBV_QPS_ERR;
    if (next == IBV_QPS_ERR)
        qp_fail(qp, NULL);
    else if (next == IBV_QPS_RESET)
        qp_reset(qp);
    qp->attr.qp_state = next;
    qp->attr.sq_draining = next == IBV_QPS_SQD && before == IBV_QPS_RTS;
    if (next == IBV_QPS_RTR)
        qp->responder.expected_psn = qp->attr.rq_psn;
    if (next == IBV_QPS_RTS && before == IBV_QPS_RTR)
        requester_start(qp);
    if (next == IBV_QPS_RTS && qp->requester.next)
        port_schedule_qp(qp, 0);
    requester_check_drained(qp);
    fabric_changed(fabric_of(qp->nic));
    fabric_of(qp->nic)->hooks->qp_changed(qp);
}

/* An iWARP QP gets its peer, and reaches RTS, only through the connection manager. */
static int modify_iwarp(struct qp *qp, const struct ibv_qp_attr *attr, unsigned mask,
                        enum ibv_qp_state next)
{
    enum ibv_qp_state now = qp->attr.qp_state;
    bool closing = next == IBV_QPS_SQD || next == IBV_QPS_SQE;

    if (next == IBV_QPS_RTS && now != IBV_QPS_RTS)
        return -EINVAL;
    copy_attributes(qp, attr, mask & IBV_QP_ACCESS_FLAGS);
    if (closing || next == IBV_QPS_ERR || next == IBV_QPS_RESET || now < IBV_QPS_RTS)
        enter_state(qp, closing ? IBV_QPS_ERR : next);
    return 0;
}

int qp_modify(struct qp *qp, const struct ibv_qp_attr *attr, unsigned mask)
{
    enum ibv_qp_state next = mask & IBV_QP_STATE ? attr->qp_state : qp->attr.qp_state;
    struct path path = qp->path;

    if (next > IBV_QPS_ERR)
        return -EINVAL;
    if (mask & IBV_QP_QKEY && attr->qkey & CONTROLLED_QKEY && !qp->nic->node->setup.privileged)
        return -EPERM;
    if (qp->nic->setup->link == LINK_IWARP)
        return modify_iwarp(qp, attr, mask, next);
    if (!mask_allowed(qp, next, mask) || !values_allowed(qp, attr, mask) ||
        (mask & IBV_QP_CUR_STATE && attr->cur_qp_state != qp->attr.qp_state) ||
        (qp->attr.sq_draining && next != IBV_QPS_ERR && next != IBV_QPS_RESET))
        return -EINVAL;

    int error = mask & IBV_QP_AV ? path_resolve(qp->nic, &attr->ah_attr, &path) : 0;

    if (error)
        return error;
    qp->path = path;
    copy_attributes(qp, attr, mask);
    enter_state(qp, next);
    return 0;
}
