/* Injected faults. Each rule gets one finding, which takes the place of those for its effects. */
#include "traces/checks/model.h"

void blame_fault(struct finding *finding, const struct seen_fault *fault)
{
    settle_kind(finding, CHECK_INJECTED_FAULT);
    explain(finding,
            "That is the effect of the injected %s (rule %" PRIu64 "), on host%u at event %" PRIu64
            ".",
            fault->kind, fault->rule, fault->at.host, fault->at.event);
    finding->key = fault->rule + 1;
    finding->since = fault->at.event;
    finding->count = 0;
}

/* A rule that parts hosts fires on one of them, and which one need not be known. */
const struct seen_fault *fault_between(const struct seen_host *a, const struct seen_host *b)
{
    if (a->on_path.at.event && (!b || a->on_path.at.event > b->on_path.at.event))
        return &a->on_path;
    if (b)
        return b->on_path.at.event ? &b->on_path : NULL;
    return model.last_on_path.at.event ? &model.last_on_path : NULL;
}

void on_fault(void)
{
    const struct fault_fields *fired = FIELDS(fault);
    struct seen_fault fault = {model.here, fired->rule};
    struct seen_qp *qp = qp_on(model.host, fired->qpn);
    struct seen_work *work = NULL;

    snprintf(fault.kind, sizeof(fault.kind), "%s", model.event->text ?: "fault");
    if (qp)
        work = work_numbered(&qp->sends, 0, fired->wr_id)
                   ?: work_numbered(receives_of(qp), 0, fired->wr_id);
    if (fired->hits == HITS_CALL)
        model.host->on_call = fault;
    else if (fired->hits == HITS_COMPLETION)
        model.host->on_completion = fault;
    else if (fired->hits == HITS_PATH)
        model.host->on_path = model.last_on_path = fault;
    else if (fired->hits == HITS_WORK && qp)
        qp->fault = fault;

    struct finding finding =
        draft(CHECK_INJECTED_FAULT, model.here, "Rule %" PRIu64 " injected %s%s", fired->rule,
              fault.kind, qp ? phrase(" on %s", qp_text(qp)) : "");

    if (work)
        mark(&finding, "posted", work->posted);
    finding.key = fired->rule + 1;
    finding.suspicion = SUSPECT_FAULT;
    report(&finding);
}
