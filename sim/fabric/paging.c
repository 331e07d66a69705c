#include "sim/fabric/paging.h"

#include "sim/fabric/transport.h"

static bool lacks_pages(struct mr_range range, uint64_t length, bool writing)
{
    return length && range.mr->pager &&
           !range.mr->pager->has_pages(range.mr->memory, range.offset, length, writing);
}

const char *page_in(struct mr_range range, uint64_t length, bool writing)
{
    const struct mr *mr = range.mr;

    if (!lacks_pages(range, length, writing))
        return NULL;

    uint64_t usable = mr->pager->give_pages(mr->memory, range.offset, length, writing);
    bool failed = usable < length;
    uint64_t skip = failed ? usable : 0;

    nic_record(mr->pd->nic,
               EVENT(page_fault, NULL, .lkey = mr->lkey, .addr = mr->iova + range.offset + skip,
                     .length = length - skip, .writing = writing, .failed = failed));
    return failed ? "a page fault found no memory that allows the access" : NULL;
}

/* The first MR that lacks pages for this part of the WR's data, or NULL. */
static const struct mr *faulting_mr(const struct pd *pd, const struct wr_desc *wr, uint64_t skip,
                                    uint64_t length, bool writing)
{
    for (const struct ibv_sge *sge = wr->sges; length && sge < wr->sges + wr->sge_count; sge++) {
        uint64_t start = MIN(skip, sge->length);
        struct ibv_sge part = {sge->addr + start, (uint32_t)MIN(length, sge->length - start),
                               sge->lkey};
        struct mr_range range;

        if (!look_up_lkey(pd, &part, writing ? IBV_ACCESS_LOCAL_WRITE : 0, &range) &&
            lacks_pages(range, part.length, writing))
            return range.mr;
        skip -= start;
        length -= part.length;
    }
    return NULL;
}

/*
 * Whether the QP waits for a fault in `mr`, which is NULL if no page is missing. The length of the
 * wait is chosen once. When it is over the caller goes on, and its check of the key gets the pages.
 */
static bool waits(struct qp *qp, const struct mr *mr, bool incoming)
{
    uint64_t now_ns = fabric_of(qp->nic)->timeline->now_ns;
    uint64_t *until_ns = &qp->page_waits.until_ns[incoming];

    if (mr && !*until_ns) {
        uint64_t delay_ns = mr->pager->delay_ns(qp, ++qp->page_waits.count, incoming);

        if (delay_ns)
            nic_record(qp->nic, EVENT(page_wait, NULL, .qpn = qp->qpn, .incoming = incoming,
                                      .lkey = mr->lkey, .delay_ns = delay_ns));
        *until_ns = now_ns + delay_ns;
    }
    if (!mr || *until_ns <= now_ns)
        *until_ns = 0;
    return *until_ns;
}

bool paging_delays_wqe(struct qp *qp, const struct wqe *wqe)
{
    const struct wr_desc *wr = &wqe->wr;

    if (!qp->pd->paged_mrs ||
        !waits(qp, faulting_mr(qp->pd, wr, 0, wr->length, opcode_has(wr->opcode, OPCODE_RD_ATOMIC)),
               false))
        return false;
    timer_arm(fabric_of(qp->nic)->timeline, &qp->requester.fetch_timer,
              qp->page_waits.until_ns[false]);
    return true;
}

bool paging_delays_request(struct qp *qp, const struct packet *packet)
{
    const struct responder *resp = &qp->responder;
    const struct opcode_info *info = opcode_info(packet->opcode);
    const struct pd *pd = info->op == OP_SEND && qp->srq ? qp->srq->pd : qp->pd;
    const struct mr *mr = NULL;
    struct mr_range range;

    if (!pd->paged_mrs || qp->type != IBV_QPT_RC || qp->nic->setup->link == LINK_IWARP)
        return false;
    if (info->op == OP_SEND)
        mr = faulting_mr(pd, &resp->receive->wr, resp->bytes_done, packet->total, true);
    else if (!look_up_rkey(qp, resp->rkey, resp->addr, resp->length, info->remote_access, &range) &&
             lacks_pages(range, resp->length, info->op != OP_READ))
        mr = range.mr;
    if (!waits(qp, mr, true))
        return false;
    fabric_changed(fabric_of(qp->nic)); /* the fault will end, so the retries must not be parked */
    return true;
}
