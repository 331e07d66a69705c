/* Why a request ended in an error, or does not end. */
#include "traces/checks/model.h"

enum { ENDLESS = 7 };

static const struct seen *receive_owner(const struct seen_qp *qp)
{
    return sibling(&qp->it, OBJ_SRQ, qp->caps.srq) ?: &qp->it;
}

static uint64_t rnr_delay_ns(uint64_t code)
{
    code = code % 32 ?: 32;
    return code == 1 ? 10 * MICROSECOND : (code % 2 ? 15 : 10) * MICROSECOND << code / 2;
}

void why_no_receive(struct finding *finding, struct seen_qp *qp, const struct seen_work *work)
{
    struct seen_qp *peer = peer_of(qp);
    const struct seen_queue *receives = peer ? receives_of(peer) : NULL;
    uint64_t budget = qp->attr.rnr_retry;

    settle_kind(finding, CHECK_RECEIVER_NOT_READY);
    if (!peer || model.has_gaps)
        explain(finding, "The peer had no receive posted.");
    else if (receives != &peer->receives)
        explain(finding, "The SRQ of %s was empty, after %s in all.", peer_text(peer),
                counted(receives->posted, "receive"));
    else
        explain(finding,
                "%s had no receive posted for it: this is message %" PRIu64 ", and the peer %s.",
                peer_text(peer), work->message,
                receives->posted >= work->message
                    ? "posted that receive too late"
                    : phrase("had posted %s", counted(receives->posted, "receive")));
    if (peer && peer->receives.discarded.event) {
        explain(finding, "A reset of that QP threw its earlier receives away.");
        mark(finding, "peer reset", peer->receives.discarded);
    }
    if (model.has_iwarp)
        explain(finding, "iWARP has no RNR retries, so that ends the connection.");
    else if (budget == ENDLESS)
        explain(finding, "rnr_retry is 7, so it is tried for ever.");
    else
        explain(finding, "rnr_retry is %" PRIu64 "%s, which allows %s.", budget,
                qp->cm_call.event ? " (from the rnr_retry_count that the peer gave to rdma_cm)"
                                  : "",
                budget && peer
                    ? phrase("%s, %s apart by the peer's min_rnr_timer", counted(budget, "retry"),
                             time_text(rnr_delay_ns(peer->attr.min_rnr_timer)))
                    : (budget ? counted(budget, "retry") : "no retry"));
    if (receives)
        mark(finding, "last receive", receives->last_posted);
    if (budget != ENDLESS)
        mark(finding, "retries set", peer && qp->cm_call.event ? peer->cm_call : qp->started);
}

static bool why_too_small(struct finding *finding, const struct seen_qp *receiver,
                          const struct seen_work *receive, const struct seen_work *send)
{
    bool datagram = receiver->caps.type == IBV_QPT_UD;

    if (!send || !receive || !work_is_send(send) ||
        send->is.length + (datagram ? GRH_ROOM : 0) <= receive->is.length)
        return false;
    settle_kind(finding, CHECK_RECEIVE_TOO_SMALL);
    explain(finding, "The message has %s%s, and the receive on %s has room for %" PRIu64 ".",
            counted(send->is.length, "byte"), datagram ? " and a 40-byte GRH before them" : "",
            peer_text(receiver), receive->is.length);
    mark(finding, receive->failed ? "sent" : "receive posted",
         receive->failed ? send->posted : receive->posted);
    finding->key = hash64(receive->posted.host, receive->posted.stack);
    return true;
}

static const struct seen_work *message_for(struct seen_qp *qp, const struct seen_work *receive)
{
    struct seen_qp *peer = peer_of(qp);

    if (!peer)
        return qp->last_datagram_in;
    EACH_WORK (send, &peer->sends)
        if (receives_of(qp) == &qp->receives
                ? send->message == receive->index
                : work_is_send(send) && send->is.length > receive->is.length)
            return send;
    return peer->last_sent;
}

static const struct seen_work *receive_for(struct seen_qp *peer, const struct seen_work *send)
{
    struct seen_queue *receives = receives_of(peer);

    return receives == &peer->receives ? work_numbered(receives, send->message ?: UINT64_MAX, 0)
                                       : TAILQ_FIRST(&receives->works);
}

static bool why_unlike_mtus(struct finding *finding, const struct seen_qp *qp,
                            const struct seen_qp *peer, const struct seen_work *work)
{
    if (qp->attr.mtu == peer->attr.mtu || work->is.length <= MIN(qp->attr.mtu, peer->attr.mtu))
        return false;
    settle_kind(finding, CHECK_PATH_MTU_MISMATCH);
    explain(finding,
            "path_mtu is %" PRIu64 " here and %" PRIu64 " on %s, so a message of more than %" PRIu64
            " bytes is cut into packets that the other end refuses.",
            qp->attr.mtu, peer->attr.mtu, peer_text(peer), MIN(qp->attr.mtu, peer->attr.mtu));
    mark(finding, "MTU set", qp->ready);
    mark(finding, "peer's MTU set", peer->ready);
    return true;
}

static bool why_qp_rights(struct finding *finding, const struct seen_qp *peer,
                          const struct seen_work *work)
{
    if (!(remote_rights(work) & ~peer->attr.access) || !peer->initialised.event)
        return false;
    settle_kind(finding, CHECK_MISSING_ACCESS);
    explain(finding, "The qp_access_flags of %s lack %s; they are %s.%s", peer_text(peer),
            access_text(remote_rights(work)), access_text(peer->attr.access),
            peer->cm_call.event && work_fetches(work)
                ? " rdma_cm grants it when responder_resources is at least 1."
                : "");
    mark(finding, "rights set", peer->cm_call.event ? peer->cm_call : peer->initialised);
    return true;
}

static bool why_depth(struct finding *finding, const struct seen_qp *qp, const struct seen_qp *peer,
                      const struct seen_work *work)
{
    if (!work_fetches(work) || qp->attr.max_rd_atomic <= peer->attr.max_dest_rd_atomic)
        return false;
    settle_kind(finding, CHECK_READ_DEPTH);
    explain(finding,
            "max_rd_atomic is %" PRIu64 " here, and %s has a max_dest_rd_atomic of %" PRIu64 ".",
            qp->attr.max_rd_atomic, peer_text(peer), peer->attr.max_dest_rd_atomic);
    mark(finding, "peer's depth set", peer->ready);
    return true;
}

static bool why_refused(struct finding *finding, struct seen_qp *qp, const struct seen_work *work,
                        uint64_t status)
{
    struct seen_qp *peer = peer_of(qp);
    const struct seen_work *receive = peer ? receive_for(peer, work) : NULL;

    if (remote_rights(work) == IBV_ACCESS_REMOTE_ATOMIC && work->is.remote_addr % 8 &&
        status != IBV_WC_REM_ACCESS_ERR) {
        settle_kind(finding, CHECK_BAD_VALUE);
        explain(finding, "Its remote_addr is 0x%" PRIx64 ", and an atomic needs a multiple of 8.",
                work->is.remote_addr);
        return true;
    }
    if (!peer)
        return false;
    if (status == IBV_WC_REM_ACCESS_ERR)
        return why_remote_key(finding, peer, work) || why_qp_rights(finding, peer, work);
    if (model.has_iwarp && work_takes_receive(work) && !receive) {
        why_no_receive(finding, qp, work);
        return true;
    }
    return why_unlike_mtus(finding, qp, peer, work) || why_qp_rights(finding, peer, work) ||
           why_too_small(finding, peer, receive, work) || why_depth(finding, qp, peer, work) ||
           (receive && why_local_keys(finding, receive_owner(peer), receive));
}

static bool why_too_long(struct finding *finding, const struct seen_qp *qp,
                         const struct seen_work *work)
{
    const struct seen_port *port = port_used_by(qp);
    bool datagram = qp->caps.type == IBV_QPT_UD;
    uint64_t limit = port ? (datagram ? port->is.mtu : port->is.max_msg_sz) : UINT64_MAX;

    if (work->is.length <= limit)
        return false;
    settle_kind(finding, CHECK_REQUEST_TOO_LARGE);
    explain(finding,
            datagram ? "A datagram is one packet, and the port's MTU is %" PRIu64 "."
                     : "The port's max_msg_sz is %" PRIu64 ".",
            limit);
    return true;
}

static void explain_status(struct finding *finding, const struct seen_qp *qp,
                           const struct seen_work *work, uint64_t status, const char *device_says)
{
    if (device_says)
        explain(finding, "On this %s QP, %s.", name_of("qp_type", qp->caps.type), device_says);
    else if (status == IBV_WC_REM_ACCESS_ERR)
        explain(finding,
                "The peer refused rkey 0x%" PRIx64 " for the address 0x%" PRIx64
                "; its trace would say why.",
                work->is.rkey, work->is.remote_addr);
    else
        explain(finding, "The device says: %s.", ibv_wc_status_str((enum ibv_wc_status)status));
}

/* Returns whether the cause lies in what the programs set up or asked for, whatever else went on.
 */
static bool diagnose(struct finding *finding, struct seen_qp *qp, const struct seen_work *work,
                     uint64_t status)
{
    if (work->receive)
        return (status != IBV_WC_LOC_PROT_ERR &&
                why_too_small(finding, qp, work, message_for(qp, work))) ||
               why_local_keys(finding, receive_owner(qp), work);
    switch (status) {
    case IBV_WC_RETRY_EXC_ERR:
        return why_silence(finding, qp, work);
    case IBV_WC_RNR_RETRY_EXC_ERR:
        why_no_receive(finding, qp, work);
        return false;
    case IBV_WC_REM_INV_REQ_ERR:
    case IBV_WC_REM_ACCESS_ERR:
    case IBV_WC_REM_OP_ERR:
    case IBV_WC_BAD_RESP_ERR:
        return why_refused(finding, qp, work, status);
    default:
        return why_too_long(finding, qp, work) || why_local_keys(finding, &qp->it, work);
    }
}

static const struct seen_fault *fault_behind(struct seen_qp *qp, const struct seen_qp *peer)
{
    if (peer && peer->fault.at.event)
        return &peer->fault;
    return fault_between(qp->it.process->host, peer ? peer->it.process->host : NULL);
}

/* Flushes that were seen before their cause are taken out of their own note. */
static void adopt(struct seen_qp *qp, struct finding *cause)
{
    qp->failure = cause;
    if (!cause || !qp->flush_note)
        return;
    qp->flush_note->count -= MIN(qp->flush_note->count, qp->flushes);
    cause->flushed += qp->flushes;
    qp->flush_note = NULL;
}

static bool is_refusal(uint64_t status)
{
    return status >= IBV_WC_REM_INV_REQ_ERR && status <= IBV_WC_REM_OP_ERR;
}

void work_failed(struct seen_qp *qp, struct seen_work *work, uint64_t status,
                 const char *device_says)
{
    struct seen_qp *peer = peer_of(qp);
    const char *ending =
        phrase("ended in IBV_WC_%s (%" PRIu64 ")", name_of("status", status), status);

    work->failed = true;
    stop_retrying(qp);
    if (is_refusal(status) && peer && peer->failure && peer->failed_receiving) {
        if (peer->failure->count == 1)
            explain(peer->failure, "The sender's %s %s.", work_text(work), ending);
        adopt(qp, peer->failure);
        return;
    }

    struct finding finding = draft(CHECK_ERROR_COMPLETION, model.here, "%s on %s %s",
                                   work_text(work), qp_text(qp), ending);

    mark(&finding, "posted", work->posted);

    bool own_doing = !qp->fault.at.event && diagnose(&finding, qp, work, status);

    /* Soft-RoCE reports a bad local key as a flush, and otherwise a flush is no more than that. */
    if (status == IBV_WC_WR_FLUSH_ERR && !qp->fault.at.event && (!own_doing || work->receive)) {
        work->failed = false;
        discard(&finding);
        return;
    }
    if (!finding.why && !qp->fault.at.event)
        explain_status(&finding, qp, work, status, device_says);
    finding.suspicion = SUSPECT_FAILURE;
    if (own_doing || is_refusal(status))
        finding.since = work->posted.event;
    if (qp->fault.at.event || (!own_doing && fault_behind(qp, peer)))
        blame_fault(&finding, qp->fault.at.event ? &qp->fault : fault_behind(qp, peer));
    qp->failed_receiving = work->receive;
    adopt(qp, report(&finding));
    if (peer && is_refusal(status) && !peer->failure)
        adopt(peer, qp->failure);
    if (peer && finding.kind == CHECK_RECEIVER_NOT_READY && qp->failure &&
        qp->failure->count == 1 && peer->receives.posted < work->message)
        peer->awaited = qp->failure;
}

void work_flushed(struct seen_qp *qp, const struct seen_work *work)
{
    if (qp->failure) {
        qp->failure->flushed++;
        return;
    }

    const struct seen_fault *fault = qp->stopped.event ? NULL : fault_behind(qp, peer_of(qp));
    struct finding finding =
        draft(CHECK_FLUSHED, model.here, "%s on %s ended in IBV_WC_%s (%" PRIu64 ")",
              work ? work_text(work) : "A request", qp_text(qp),
              name_of("status", FIELDS(ibv_poll_cq)->status), FIELDS(ibv_poll_cq)->status);

    if (qp->stopped.event)
        explain(&finding, "The program had moved the QP to ERR, as rdma_disconnect does.");
    else
        explain(&finding, "The device had put the QP into ERR: for a request of the peer's, a full "
                          "CQ, or a closed connection.");
    mark(&finding, "QP stopped", qp->stopped);
    mark(&finding, "polled", model.here);
    finding.suspicion = SUSPECT_SYMPTOM;
    if (fault || qp->fault.at.event) {
        finding.suspicion = SUSPECT_FAILURE;
        blame_fault(&finding, fault ?: &qp->fault);
        qp->failure = report(&finding);
        return;
    }
    qp->flush_note = report(&finding);
    qp->flushes++;
}

static struct seen_work *first_unanswered(struct seen_qp *qp, bool *for_receive)
{
    struct seen_qp *peer = peer_of(qp);
    struct seen_work *work = qp->retry.index ? work_numbered(&qp->sends, qp->retry.index, 0) : NULL;

    *for_receive = qp->retry.rnr;
    if (model.setup.simulated || model.has_gaps || !peer || !peer->ready.event ||
        receives_of(peer) != &peer->receives || qp->attr.state != IBV_QPS_RTS ||
        qp->caps.type != IBV_QPT_RC || qp->attr.rnr_retry != ENDLESS)
        return work;
    *for_receive = true;
    EACH_WORK (send, &qp->sends)
        if (send->message > peer->receives.posted)
            return send;
    return NULL;
}

static bool report_no_depth(struct seen_qp *qp)
{
    EACH_WORK (work, &qp->sends) {
        if (!work_fetches(work) || qp->attr.max_rd_atomic || !qp->started.event ||
            qp->attr.state != IBV_QPS_RTS)
            continue;

        struct finding finding = draft(CHECK_READ_DEPTH, model.here, "%s on %s can never start",
                                       work_text(work), qp_text(qp));

        finding.at.host = qp->it.created.host;
        explain(&finding, "max_rd_atomic%s is 0.",
                qp->cm_call.event ? ", which is rdma_cm's initiator_depth," : "");
        mark(&finding, "posted", work->posted);
        mark(&finding, "depth set", qp->started);
        finding.suspicion = SUSPECT_FAILURE;
        finding.since = work->posted.event;
        return report(&finding);
    }
    return false;
}

/* Called when the run or the QP comes to its end, for a request that is still being retried. */
void work_stuck(struct seen_qp *qp, bool for_ever)
{
    bool for_receive;
    struct seen_work *work = first_unanswered(qp, &for_receive);

    /* With a timeout of 0 there is never a retry. */
    if (!work && for_ever && !report_no_depth(qp) && qp->awaits_answer && !qp->attr.timeout)
        work = TAILQ_FIRST(&qp->sends.works);
    stop_retrying(qp);
    if (!work)
        return;

    struct finding finding =
        draft(CHECK_NO_ANSWER, qp->retry_began.event ? qp->retry_began : work->posted,
              "%s on %s never completed", work_text(work), qp_text(qp));
    const struct seen_fault *fault = fault_behind(qp, peer_of(qp));

    finding.at.host = qp->it.created.host;
    mark(&finding, "posted", work->posted);
    if (for_receive) {
        why_no_receive(&finding, qp, work);
        if (qp->attr.rnr_retry == ENDLESS)
            settle_kind(&finding, CHECK_ENDLESS_RNR);
    } else if (!why_silence(&finding, qp, work) && fault) {
        blame_fault(&finding, fault);
    }
    if (!for_ever && finding.kind == CHECK_ENDLESS_RNR)
        finding.severity = SEVERITY_NOTE;
    finding.suspicion =
        for_ever || finding.kind < CHECK_PEER_GONE ? SUSPECT_FAILURE : SUSPECT_HAZARD;
    report(&finding);
}
