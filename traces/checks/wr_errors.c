#include "traces/checks/wr_errors.h"

#include "traces/checks/phrases.h"
#include "traces/checks/transport.h"
#include "traces/checks/why.h"

static const struct model_fault *fault_behind(struct checks *checks, struct model_qp *qp,
                                              const struct model_qp *peer)
{
    if (peer && peer->fault.at.event)
        return &peer->fault;
    return fault_between(checks, qp->base.process->host, peer ? peer->base.process->host : NULL);
}

/*
 * Makes `cause` the QP's failure. Flushes that were seen before it move from their own note to it.
 */
static void set_qp_failure(struct model_qp *qp, struct finding *cause)
{
    qp->failure = cause;
    if (!cause || !qp->flush_note)
        return;
    qp->flush_note->count -= MIN(qp->flush_note->count, qp->flushes);
    cause->flushed += qp->flushes;
    qp->flush_note = NULL;
}

static bool is_remote_error(uint64_t status)
{
    return status == IBV_WC_REM_INV_REQ_ERR || status == IBV_WC_REM_ACCESS_ERR ||
           status == IBV_WC_REM_OP_ERR;
}

void report_failed_wr(struct checks *checks, struct model_qp *qp, struct model_wr *wr,
                      uint64_t status, const char *device_reason)
{
    struct model_qp *peer = peer_of(checks, qp);
    const char *ending =
        phrase("ended in IBV_WC_%s (%" PRIu64 ")", name_of("status", status), status);

    wr->failed = true;
    stop_retrying(qp);
    /* The responder's failed receive and the requester's NAK are one failure. */
    if (is_remote_error(status) && peer && peer->failure && peer->failed_receiving) {
        if (peer->failure->count == 1)
            finding_explain(peer->failure, "The sender's %s %s.", wr_text(wr), ending);
        set_qp_failure(qp, peer->failure);
        return;
    }

    struct finding finding = finding_draft(CHECK_ERROR_COMPLETION, checks->here, "%s on %s %s",
                                           wr_text(wr), qp_text(qp), ending);

    finding_relate(&finding, "posted", wr->posted);

    bool program_at_fault = !qp->fault.at.event && why_wr_failed(checks, &finding, qp, wr, status);

    /* Soft-RoCE reports a bad lkey as a flush. Any other flush is not a failure of this WR. */
    if (status == IBV_WC_WR_FLUSH_ERR && !qp->fault.at.event &&
        (!program_at_fault || wr->receive)) {
        wr->failed = false;
        finding_discard(&finding);
        return;
    }
    if (!finding.why && !qp->fault.at.event)
        explain_status(&finding, qp, wr, status, device_reason);
    /* A WRITE with immediate data and a bad rkey fails its receive too. The sender says why. */
    bool for_senders_key = wr->receive && !qp->fault.at.event &&
                           (status == IBV_WC_LOC_ACCESS_ERR || status == IBV_WC_REM_ACCESS_ERR);

    finding.rank = for_senders_key ? RANK_SYMPTOM : RANK_FAILURE;
    finding.process = qp->base.process->number;
    if (program_at_fault || is_remote_error(status))
        finding.since = wr->posted.event;
    if (qp->fault.at.event || (!program_at_fault && fault_behind(checks, qp, peer)))
        blame_fault(&finding, qp->fault.at.event ? &qp->fault : fault_behind(checks, qp, peer));
    qp->failed_receiving = wr->receive && !for_senders_key;
    set_qp_failure(qp, finding_report(checks, &finding));
    if (peer && is_remote_error(status) && !peer->failure)
        set_qp_failure(peer, qp->failure);
    if (peer && finding.kind == CHECK_RECEIVER_NOT_READY && qp->failure &&
        qp->failure->count == 1 && peer->receives.posted < wr->message)
        peer->awaits_receive = qp->failure;
}

void report_flushed_wr(struct checks *checks, struct model_qp *qp, const struct model_wr *wr)
{
    if (qp->failure) {
        qp->failure->flushed++;
        return;
    }

    const struct model_fault *fault =
        qp->to_err.event ? NULL : fault_behind(checks, qp, peer_of(checks, qp));
    struct finding finding =
        finding_draft(CHECK_FLUSHED, checks->here, "%s on %s ended in IBV_WC_%s (%" PRIu64 ")",
                      wr ? wr_text(wr) : "A request", qp_text(qp),
                      name_of("status", AS(ibv_poll_cq, checks->event)->status),
                      AS(ibv_poll_cq, checks->event)->status);

    if (qp->to_err.event)
        finding_explain(&finding, "The program had moved the QP to ERR, as rdma_disconnect does.");
    else
        finding_explain(&finding,
                        "The device had put the QP into ERR: for a request of the peer's, a full "
                        "CQ, or a closed connection.");
    finding_relate(&finding, "QP stopped", qp->to_err);
    finding_relate(&finding, "polled", checks->here);
    /* A program that stops its own QP expects the flush. */
    finding.rank = qp->to_err.event ? RANK_NONE : RANK_SYMPTOM;
    if (fault || qp->fault.at.event) {
        finding.rank = RANK_FAILURE;
        blame_fault(&finding, fault ?: &qp->fault);
        qp->failure = finding_report(checks, &finding);
        return;
    }
    qp->flush_note = finding_report(checks, &finding);
    qp->flushes++;
}

/*
 * The WR that the QP is retrying, or NULL. A real device does not report retries, but with endless
 * RNR retries they follow from counting messages and receives.
 */
static struct model_wr *retried_wr(struct checks *checks, struct model_qp *qp, bool *for_receive)
{
    struct model_qp *peer = peer_of(checks, qp);
    struct model_wr *wr = queue_at(&qp->sends, qp->retry.index);

    *for_receive = qp->retry.rnr;
    if (checks->config.simulated || checks->has_gaps || !peer || !peer->to_rtr.event ||
        receives_of(peer) != &peer->receives || qp->attr.state != IBV_QPS_RTS ||
        qp->caps.type != IBV_QPT_RC || qp->attr.rnr_retry != RNR_RETRY_INFINITE)
        return wr;
    *for_receive = true;
    EACH_WR (send, &qp->sends)
        if (send->message > peer->receives.posted)
            return send;
    return NULL;
}

static bool report_no_depth(struct checks *checks, struct model_qp *qp)
{
    EACH_WR (wr, &qp->sends) {
        if (!wr_is_rd_atomic(wr) || qp->attr.max_rd_atomic || !qp->to_rts.event ||
            qp->attr.state != IBV_QPS_RTS)
            continue;

        struct finding finding = finding_draft(
            CHECK_READ_DEPTH, checks->here, "%s on %s can never start", wr_text(wr), qp_text(qp));

        finding.at.host = qp->base.created.host;
        finding_explain(&finding, "max_rd_atomic%s is 0.",
                        qp->cm_call.event ? ", which is rdma_cm's initiator_depth," : "");
        finding_relate(&finding, "posted", wr->posted);
        finding_relate(&finding, "depth set", qp->to_rts);
        finding.rank = RANK_FAILURE;
        finding.since = wr->posted.event;
        return finding_report(checks, &finding);
    }
    return false;
}

/*
 * The kinds that say that the QPs were set up wrongly, and not that the peer went away or was slow.
 */
static bool is_setup_mistake(enum check kind)
{
    return kind < CHECK_PEER_GONE;
}

_Static_assert(CHECK_PEER_NOT_READY + 1 == CHECK_PEER_GONE &&
                   CHECK_PEER_GONE < CHECK_PEER_IN_ERROR && CHECK_PEER_GONE < CHECK_NO_ANSWER &&
                   CHECK_PEER_GONE < CHECK_RECEIVER_NOT_READY,
               "is_setup_mistake() relies on the order in kinds.h");

void report_stuck_wr(struct checks *checks, struct model_qp *qp, bool for_ever)
{
    bool for_receive;
    struct model_wr *wr = retried_wr(checks, qp, &for_receive);

    /* With a timeout of 0 there is never a retry. */
    if (!wr && for_ever && !report_no_depth(checks, qp) && qp->awaits_response && !qp->attr.timeout)
        wr = TAILQ_FIRST(&qp->sends.wrs);
    stop_retrying(qp);
    if (!wr)
        return;

    struct finding finding =
        finding_draft(CHECK_NO_ANSWER, qp->retry_began.event ? qp->retry_began : wr->posted,
                      "%s on %s never completed", wr_text(wr), qp_text(qp));
    const struct model_fault *fault = fault_behind(checks, qp, peer_of(checks, qp));

    finding.at.host = qp->base.created.host;
    finding_relate(&finding, "posted", wr->posted);
    if (for_receive) {
        why_no_receive(checks, &finding, qp, wr);
        if (qp->attr.rnr_retry == RNR_RETRY_INFINITE && finding.kind != CHECK_PAGE_FAULT)
            finding_set_kind(&finding, CHECK_ENDLESS_RNR);
    } else if (!why_no_response(checks, &finding, qp, wr) && fault) {
        blame_fault(&finding, fault);
    }
    if (!for_ever && finding.kind == CHECK_ENDLESS_RNR)
        finding.severity = SEVERITY_NOTE;
    finding.rank = for_ever || is_setup_mistake(finding.kind) ? RANK_FAILURE : RANK_HAZARD;
    finding.process = qp->base.process->number;
    finding_report(checks, &finding);
}
