/* Shared receive queues (SRQs), and taking the next receive WQE of a QP. */
#include "sim/fabric/transport.h"
#include "traces/connectx.h"

int srq_create(struct pd *pd, const struct ibv_srq_attr *attr, struct srq **srq)
{
    const struct limits *limits = &pd->nic->setup->limits;
    bool mlx5 = pd->nic->setup->quirks.mlx5_provider;

    if ((!attr->max_wr && !mlx5) || attr->max_wr > limits->srq_wrs ||
        attr->max_sge > max_srq_sges(pd->nic->setup))
        return -EINVAL;

    int error = NIC_TAKE(pd->nic, srqs);

    if (error)
        return error;
    *srq = NEW(struct srq);
    (*srq)->pd = pd;
    (*srq)->attr = (struct ibv_srq_attr){.max_wr = queue_size(pd->nic, attr->max_wr),
                                         .max_sge = mlx5 ? connectx_granted_srq_sges(attr->max_sge)
                                                         : MAX(attr->max_sge, 1)};
    TAILQ_INIT(&(*srq)->queue);
    pd->users++;
    return 0;
}

int srq_modify(struct srq *srq, const struct ibv_srq_attr *attr, unsigned mask)
{
    struct nic *nic = srq->pd->nic;
    uint32_t size = mask & IBV_SRQ_MAX_WR ? attr->max_wr : srq->attr.max_wr;
    uint32_t limit = mask & IBV_SRQ_LIMIT ? attr->srq_limit : srq->attr.srq_limit;

    if (!size || size < srq->queued || limit > size ||
        (mask & IBV_SRQ_MAX_WR &&
         (size > nic->setup->limits.srq_wrs || nic->setup->quirks.fixed_srq_size)))
        return -EINVAL;
    srq->attr.max_wr = queue_size(nic, size);
    srq->attr.srq_limit = limit;
    fabric_of(nic)->hooks->srq_changed(srq);
    return 0;
}

int srq_destroy(struct srq *srq)
{
    if (srq->users)
        return -EBUSY;
    TAILQ_DRAIN (wqe, &srq->queue, link)
        wqe_free(wqe);
    srq->pd->nic->used.srqs--;
    srq->pd->users--;
    free(srq);
    return 0;
}

void srq_post(struct srq *srq, const struct wr_desc *wr, const struct wr_faults *faults)
{
    struct wqe *wqe = wqe_create(wr, faults);

    TAILQ_INSERT_TAIL(&srq->queue, wqe, link);
    srq->queued++;
    fabric_changed(fabric_of(srq->pd->nic));
}

const struct pd *qp_receive_pd(const struct qp *qp)
{
    return qp->srq && !quirks_of(qp)->ignores_srq_pd ? qp->srq->pd : qp->pd;
}

struct wqe *qp_take_receive(struct qp *qp)
{
    const struct fabric_hooks *hooks = fabric_of(qp->nic)->hooks;
    struct srq *srq = qp->srq;
    struct wqe_list *queue = srq ? &srq->queue : &qp->receives;
    struct wqe *wqe = TAILQ_FIRST(queue);

    if (wqe)
        TAILQ_REMOVE(queue, wqe, link);
    if (!wqe || !srq)
        return wqe;
    assert(srq->queued);
    srq->taken++;
    hooks->srq_changed(srq);
    /* The event comes once, and disarms the limit; see ibv_modify_srq(3). */
    if (--srq->queued < srq->attr.srq_limit) {
        srq->attr.srq_limit = 0;
        hooks->async(qp->nic, srq->owner, IBV_EVENT_SRQ_LIMIT_REACHED, 0);
    }
    return wqe;
}
