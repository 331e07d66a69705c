#include "traces/checks/faults.h"

#include "traces/checks/phrases.h"

void blame_fault(struct finding *finding, const struct model_fault *fault)
{
    finding_set_kind(finding, CHECK_INJECTED_FAULT);
    finding_explain(finding,
                    "That is the effect of the injected %s (rule %" PRIu64
                    "), on host%u at event %" PRIu64 ".",
                    fault->kind, fault->rule, fault->at.host, fault->at.event);
    /* It merges into the rule's own finding, which has counted the fault already. */
    finding->key = fault->rule + 1;
    finding->since = fault->at.event;
    finding->count = 0;
}

const struct model_fault *fault_between(struct checks *checks, const struct model_host *a,
                                        const struct model_host *b)
{
    if (a->on_path.at.event && (!b || a->on_path.at.event > b->on_path.at.event))
        return &a->on_path;
    if (b)
        return b->on_path.at.event ? &b->on_path : NULL;
    return checks->path_fault_host ? &checks->path_fault_host->on_path : NULL;
}

void on_fault(struct checks *checks)
{
    const struct fault_fields *fired = AS(fault, checks->event);
    struct model_fault fault = {checks->here, fired->rule};
    struct model_qp *qp = model_host_qp(checks->host, fired->qpn);
    struct wr_ref ref = {.serial = fired->serial, .wr_id = fired->wr_id};
    struct model_wr *wr = NULL;

    snprintf(fault.kind, sizeof(fault.kind), "%s", checks->event->text ?: "fault");
    if (qp)
        wr = queue_find(&qp->sends, ref) ?: queue_find(receives_of(qp), ref);
    if (fired->hits == HITS_CALL)
        checks->host->on_call = fault;
    else if (fired->hits == HITS_COMPLETION)
        checks->host->on_completion = fault;
    else if (fired->hits == HITS_PATH)
        checks->host->on_path = fault;
    else if (fired->hits == HITS_WR && qp)
        qp->fault = fault;
    if (fired->hits == HITS_PATH)
        checks->path_fault_host = checks->host;
    checks->host->last_fault = fault;
    checks->last_fault = &checks->host->last_fault;
    checks->has_silent_fault |= fired->hits == HITS_DATA || fired->hits == HITS_COMPLETION;

    struct finding finding =
        finding_draft(CHECK_INJECTED_FAULT, checks->here, "Rule %" PRIu64 " injected %s%s",
                      fired->rule, fault.kind, qp ? phrase(" on %s", qp_text(qp)) : "");

    if (wr)
        finding_relate(&finding, "posted", wr->posted);
    finding.key = fired->rule + 1;
    finding.rank = RANK_FAULT;
    finding_report(checks, &finding);
}
