#include "traces/checks/special_mrs.h"

#include "traces/checks/phrases.h"
#include "traces/checks/why.h"

#define MAX_RNR_DELAY_NS (656 * MILLISECOND) /* of a min_rnr_timer of 0 */

void on_refusal(struct checks *checks)
{
    snprintf(checks->thread->refusal, sizeof(checks->thread->refusal), "%s",
             checks->event->text ?: "");
}

bool why_call_refused(struct checks *checks, struct finding *finding)
{
    uint32_t call = checks->event->kind;
    uint64_t error = event_error(checks->event);

    if (!*checks->thread->refusal)
        return false;
    finding_explain(finding, "%s", checks->thread->refusal);
    if (call == EVENT_ibv_reg_mr || call == EVENT_ibv_rereg_mr)
        finding_set_kind(finding, CHECK_BAD_REGISTRATION);
    else if (call == EVENT_ibv_alloc_dm && error == ENOMEM)
        finding_set_kind(finding, CHECK_DEVICE_LIMIT);
    *checks->thread->refusal = '\0';
    return true;
}

void on_page_fault(struct checks *checks)
{
    const struct page_fault_fields *fault = AS(page_fault, checks->event);
    struct model_mr *mr = map_get(&checks->host->keys, fault->lkey);

    if (!mr || !fault->failed)
        return;
    mr->fault_failed = checks->here;
    mr->fault_range = (struct model_sge){fault->addr, fault->length};
}

bool why_fault_failed(struct finding *finding, const struct model_mr *mr, uint64_t addr,
                      uint64_t length, uint64_t posted_event)
{
    uint64_t missing = mr->fault_range.addr - mr->attr.iova + mr->attr.addr;

    if (mr->fault_failed.event <= posted_event || mr->fault_range.addr - addr >= length)
        return false;
    finding_set_kind(finding, CHECK_PAGE_FAULT);
    finding_explain(finding,
                    "The region has IBV_ACCESS_ON_DEMAND, so it holds no pages. When the device "
                    "asked for 0x%" PRIx64
                    ", host%u had nothing mapped there that allows the access.",
                    missing, mr->base.created.host);
    if (missing - mr->unmapped_range.addr < mr->unmapped_range.length)
        finding_relate(finding, "unmapped", mr->unmapped);
    finding_relate(finding, "registered", mr->base.created);
    return true;
}

void on_page_wait(struct checks *checks)
{
    const struct page_wait_fields *wait = AS(page_wait, checks->event);
    struct model_qp *qp = model_find_qp(checks, wait->qpn);

    if (!qp || !wait->incoming)
        return;
    qp->page_wait = checks->here;
    qp->page_wait_ns = wait->delay_ns;
    qp->page_wait_lkey = wait->lkey;
}

/* A message has taken its receive before it faults, so one that has none yet waits for that. */
bool met_slow_fault(struct checks *checks, struct model_qp *qp, const struct model_wr *wr)
{
    struct model_qp *peer = peer_of(checks, qp);

    return peer && peer->page_wait.event > MAX(wr->posted.event, qp->wire.finished_at.event) &&
           checks->here.time_ns - peer->page_wait.time_ns <=
               peer->page_wait_ns + MAX_RNR_DELAY_NS &&
           !(wr_consumes_recv(wr) && receives_of(peer) == &peer->receives &&
             peer->receives.posted < wr->message);
}

bool why_slow_fault(struct checks *checks, struct finding *finding, struct model_qp *qp,
                    const struct model_wr *wr)
{
    if (!met_slow_fault(checks, qp, wr))
        return false;

    const struct model_qp *peer = peer_of(checks, qp);
    const struct model_mr *mr = map_get(&peer->base.process->host->keys, peer->page_wait_lkey);

    finding_set_kind(finding, CHECK_PAGE_FAULT);
    finding_explain(finding,
                    "%s took %s for a page fault in an on-demand region, and sent RNR NAKs "
                    "meanwhile. rnr_retry is %" PRIu64 ".",
                    peer_text(peer), time_text(peer->page_wait_ns), qp->attr.rnr_retry);
    if (mr)
        finding_relate(finding, "registered", mr->base.created);
    if (qp->attr.rnr_retry != RNR_RETRY_INFINITE)
        finding_relate(finding, "retries set", qp->cm_call.event ? peer->cm_call : qp->to_rts);
    return true;
}

/* What a real device offers is not in its trace. */
void check_paging_offered(struct checks *checks, const struct model_object *owner,
                          const struct model_wr *wr, const struct model_mr *mr)
{
    const struct model_qp *qp = owner->type == OBJ_QP ? (const struct model_qp *)owner : NULL;

    if (!checks->config.simulated || !qp || qp->caps.type == IBV_QPT_RC ||
        (qp->caps.type == IBV_QPT_UD && !wr->receive))
        return;

    struct finding finding =
        finding_draft(CHECK_UNSUPPORTED, checks->here,
                      "%s on %s uses an on-demand region, which odp_caps does not offer for it",
                      wr_text(wr), qp_text(qp));

    finding_explain(&finding, "The simulator gives it its pages at once, and a card would not.");
    finding_relate(&finding, "posted", checks->here);
    finding_relate(&finding, "registered", mr->base.created);
    finding_report(checks, &finding);
}

void on_dmabuf_shifted(struct checks *checks)
{
    const struct dmabuf_shifted_fields *region = AS(dmabuf_shifted, checks->event);
    struct finding finding = finding_draft(CHECK_DMABUF_OFFSET, checks->here,
                                           "A dma-buf was registered from offset 0x%" PRIx64
                                           ", with an iova that maps offset 0x%" PRIx64,
                                           region->offset, region->mapped_offset);

    finding_explain(&finding,
                    "So what the device reads and writes as 0x%" PRIx64
                    " is not what the program sees there, and no request fails.",
                    region->iova);
    finding_relate(&finding, "registered", checks->here);
    finding.rank = RANK_HAZARD;
    finding_report(checks, &finding);
}

bool explain_origin(struct finding *finding, const struct model_mr *mr, uint64_t addr)
{
    if (mr->attr.access & IBV_ACCESS_ZERO_BASED && addr - mr->attr.addr < mr->attr.length)
        finding_explain(finding, "The region is zero-based, so its addresses count from 0.");
    else if (mr->attr.off_host && addr - mr->attr.addr < mr->attr.length)
        finding_explain(finding, "The address looks like mr->addr, which holds the offset in the "
                                 "dma-buf. The region's addresses count from its iova.");
    else
        return false;
    return true;
}
