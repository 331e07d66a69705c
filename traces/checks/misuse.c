#include "traces/checks/misuse.h"

/* Objects and queues that are used wrongly, though that may happen to work. See misuse.h. */
#include "traces/checks/phrases.h"

/*
 * How often a program may post after an error, and poll that WR's flush, before it is an error. A
 * drain does so once, and a thread that races with the error a few times.
 */
enum { MAX_FLUSH_ROUNDS = 4 };

static void report_use_after_destroy(struct checks *checks, const struct model_object *object,
                                     enum object_type type)
{
    bool is_event = type == OBJ_CM_EVENT;
    struct finding finding =
        is_event
            ? finding_draft(
                  CHECK_CM_EVENT_AFTER_ACK, checks->here,
                  "An RDMA_CM_EVENT_%s, or its private data, was used after rdma_ack_cm_event "
                  "had freed it",
                  object ? object->last_event : "event")
            : finding_draft(CHECK_USE_AFTER_DESTROY, checks->here,
                            "The program used %s after destroying it",
                            object ? object_text(object) : phrase("a %s", name_of("thing", type)));

    finding_relate(&finding, "used", checks->here);
    if (object) {
        finding_relate(&finding, is_event ? "acknowledged" : "destroyed", object->destroyed);
        finding_relate(&finding, is_event ? "fetched" : "created", object->created);
    }
    finding.rank = RANK_HAZARD;
    finding.key = hash64(checks->here.host, checks->here.stack);
    finding_report(checks, &finding);
}

/* In a simulation, the page guard on the object has reported the use already. */
void check_alive(struct checks *checks, const struct model_object *object)
{
    if (!checks->config.simulated && !object->abandoned)
        report_use_after_destroy(checks, object, object->type);
}

void on_freed_use(struct checks *checks)
{
    enum object_type type = (enum object_type)(AS(freed_use, checks->event)->type % OBJ_TYPES);
    const struct model_object *object;

    /* A newer object may have the handle by now. */
    TAILQ_FOREACH_REVERSE(object, &checks->dead[type], object_list, link)
    if (object->process == checks->process && object->id == AS(freed_use, checks->event)->object &&
        (type >= OBJ_CM_CHANNEL || object->context == checks->event->context))
        break;
    report_use_after_destroy(checks, object, type);
}

/* The device took a WR although the queue was full of unsignalled ones. Most devices do not. */
static void check_unsignalled_overflow(struct checks *checks, const struct model_qp *qp)
{
    if (qp->sends.signalled || qp->sends.length != qp->sends.size || !qp->sends.length)
        return;

    struct finding finding = finding_draft(
        CHECK_SEND_QUEUE_ONLY_FILLS, checks->here,
        "The send queue of %s holds %s already, and cap.max_send_wr is %" PRIu64, qp_text(qp),
        counted(qp->sends.length, "unsignalled request"), qp->sends.size);

    finding_explain(&finding,
                    "This device took another. Most free a slot only when a later completion is "
                    "polled, and give ENOMEM.");
    finding_relate(&finding, "posted", checks->here);
    finding_relate(&finding, "QP created", qp->base.created);
    finding_report(checks, &finding);
}

void check_send(struct checks *checks, struct model_qp *qp, const struct model_wr *wr)
{
    check_unsignalled_overflow(checks, qp);
    /* A program that moved the QP to ERR itself knows its state, and is probably draining it. */
    if (!qp->error_polled.event || qp->caps.type != IBV_QPT_RC ||
        (qp->to_err.event && qp->flush_rounds < MAX_FLUSH_ROUNDS))
        return;

    struct finding finding =
        finding_draft(CHECK_POST_AFTER_ERROR, checks->here,
                      "%s was posted to %s after an error completion of that QP had been polled",
                      wr_text(wr), qp_text(qp));

    finding_explain(&finding, "The QP is in the error state, so nothing that is posted is sent.");
    if (qp->flush_rounds >= MAX_FLUSH_ROUNDS) {
        finding_explain(&finding,
                        "The program has polled such flushed requests %" PRIu64
                        " times, and goes on as if they had worked.",
                        qp->flush_rounds);
        finding.severity = SEVERITY_ERROR;
    }
    finding_relate(&finding, "posted", checks->here);
    finding_relate(&finding, "error polled", qp->error_polled);
    finding_report(checks, &finding);
}

/*
 * A QP that has received more messages than its peer has sent since both were reset got an old one.
 */
void check_received(struct checks *checks, struct model_qp *qp, const struct model_wr *wr)
{
    const struct model_qp *peer =
        qp->to_reset.event && checks->config.all_hosts && !checks->has_gaps ? peer_of(checks, qp)
                                                                            : NULL;

    qp->messages_received++;
    if (!peer || !peer->to_reset.event || !peer->to_rts.event ||
        peer->to_reset.event > qp->to_rtr.event || peer->attr.dest_qpn != qp->base.id ||
        qp->messages_received <= peer->messages_sent)
        return;

    struct finding finding = finding_draft(
        CHECK_STALE_MESSAGE, checks->here,
        "%s received %s since its reset, and %s has sent %" PRIu64, qp_text(qp),
        counted(qp->messages_received, "message"), peer_text(peer), peer->messages_sent);

    finding_explain(&finding,
                    "A packet from before the reset fitted the new rq_psn, 0x%" PRIx64 ".",
                    qp->attr.rq_psn);
    finding_relate(&finding, "rq_psn set", qp->to_rtr);
    finding_relate(&finding, "polled", checks->here);
    finding.rank = RANK_FAILURE;
    finding_report(checks, &finding);
}

void on_cq_overrun(struct checks *checks)
{
    const struct cq_overrun_fields *overrun = AS(cq_overrun, checks->event);
    struct model_qp *qp = model_find_qp(checks, overrun->qpn);
    uint64_t handle = qp ? (overrun->receive ? qp->caps.recv_cq : qp->caps.send_cq) : 0;
    const struct model_cq *cq = qp ? model_sibling(&qp->base, OBJ_CQ, handle) : NULL;

    report_overrun(checks, cq, overrun->size, overrun->flushing, qp);
}

void report_overrun(struct checks *checks, const struct model_cq *cq, uint64_t size, bool flushing,
                    struct model_qp *qp)
{
    struct finding finding =
        finding_draft(CHECK_CQ_OVERRUN, checks->here, "A CQ of %s was full when another came%s",
                      counted(size, "entry"), flushing ? ", in a flush" : "");
    uint64_t feeding = 0;

    EACH_OBJECT (checks, qp, user, OBJ_QP)
        if (cq && user->base.process == cq->base.process && user->base.context == cq->base.context)
            feeding += (user->caps.send_cq == cq->base.id ? user->sends.size : 0) +
                       (user->caps.recv_cq == cq->base.id ? receives_of(user)->size : 0);
    finding_explain(
        &finding,
        "IBV_EVENT_CQ_ERR came, and the CQ is of no further use. Its queues can hold %s "
        "between them.",
        counted(feeding, "request"));
    if (cq) {
        finding_relate(&finding, "CQ created", cq->base.created);
        finding_relate(&finding, "last polled", cq->polled);
    }
    finding.rank = flushing ? RANK_HAZARD : RANK_FAILURE;
    if (qp && qp->fault.at.event)
        blame_fault(&finding, &qp->fault);

    struct finding *kept = finding_report(checks, &finding);

    if (qp && !qp->failure)
        qp->failure = kept;
}

void check_discard(struct checks *checks, struct model_qp *qp, const char *verb)
{
    bool resets = strcmp(verb, "reset") == 0;

    if (resets && qp->receives.length)
        qp->receives.discarded = checks->here;
    if (!qp->sends.signalled && !qp->receives.length)
        return;

    struct finding finding =
        finding_draft(CHECK_WORK_DISCARDED, checks->here, "%s was %s with %s and %s outstanding",
                      qp_text(qp), verb, counted(qp->sends.signalled, "signalled send"),
                      counted(qp->receives.length, "receive"));

    finding_explain(&finding, "Their completions never come.");
    finding_relate(&finding, verb, checks->here);
    EACH_WR (wr, qp->sends.signalled ? &qp->sends : &qp->receives)
        if (wr->signalled && finding.related_count < 2)
            finding_relate(&finding, "oldest posted", wr->posted);
    if (!qp->sends.signalled || qp->attr.state == IBV_QPS_ERR)
        finding.severity = SEVERITY_NOTE;
    if (qp->sends.signalled)
        finding.rank = resets ? RANK_HAZARD : RANK_SYMPTOM;
    finding_report(checks, &finding);
}

/* PDs are left out: librdmacm keeps one of its own, and a PD holds nothing by itself. */
void check_leaks(struct checks *checks, const struct model_process *process)
{
    static const enum object_type types[] = {OBJ_QP, OBJ_CM_ID, OBJ_SRQ, OBJ_CQ,
                                             OBJ_MR, OBJ_MW,    OBJ_AH,  OBJ_CHANNEL};
    struct finding finding = finding_draft(CHECK_LEAK, checks->here, "The process ended with");
    const struct model_object *object;
    size_t listed = 0;

    for (size_t i = 0; i < COUNT(types); i++) {
        uint64_t count = 0;

        TAILQ_FOREACH (object, &checks->live[types[i]], link)
            if (object->process == process && !count++ && listed < 2)
                finding_relate(&finding, "created", object->created);
        if (count)
            str_appendf(&finding.what, "%s %s", listed++ ? "," : "",
                        counted(count, name_of("thing", types[i])));
    }
    if (listed)
        finding_report(checks, &finding);
    else
        finding_discard(&finding);
}
