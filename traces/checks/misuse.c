/* Objects and queues that are used wrongly, though that may happen to work. */
#include "traces/checks/model.h"

/* A drain posts once after an error, and threads may race with one. Going on and on is neither. */
enum { FUTILE_ROUNDS = 4 };

static void report_dead(const struct seen *thing, enum object_type type)
{
    bool is_event = type == OBJ_CM_EVENT;
    struct finding finding =
        is_event
            ? draft(CHECK_CM_EVENT_AFTER_ACK, model.here,
                    "An RDMA_CM_EVENT_%s, or its private data, was used after rdma_ack_cm_event "
                    "had freed it",
                    thing ? thing->last_event : "event")
            : draft(CHECK_USE_AFTER_DESTROY, model.here, "The program used %s after destroying it",
                    thing ? thing_text(thing) : phrase("a %s", name_of("thing", type)));

    mark(&finding, "used", model.here);
    if (thing) {
        mark(&finding, is_event ? "acknowledged" : "destroyed", thing->destroyed);
        mark(&finding, is_event ? "fetched" : "created", thing->created);
    }
    /* Many programs close their channel on the way out, under the thread that reads it. */
    if (type == OBJ_CM_CHANNEL || type == OBJ_CHANNEL)
        finding.severity = SEVERITY_WARNING;
    finding.suspicion = SUSPECT_HAZARD;
    finding.key = hash64(model.here.host, model.here.stack);
    report(&finding);
}

/* Under simulation the guard on its page has said so already. */
void check_alive(const struct seen *thing)
{
    if (!model.setup.simulated && !thing->abandoned)
        report_dead(thing, thing->type);
}

void on_freed_use(void)
{
    enum object_type type = (enum object_type)(FIELDS(freed_use)->type % OBJ_TYPES);
    const struct seen *thing;

    /* A newer object may have the handle by now. */
    TAILQ_FOREACH_REVERSE(thing, &model.dead[type], seen_list, link)
    if (thing->process == model.process && thing->id == FIELDS(freed_use)->object &&
        (type >= OBJ_CM_CHANNEL || thing->context == model.event->context))
        break;
    report_dead(thing, type);
}

static void check_room(const struct seen_qp *qp)
{
    if (qp->sends.signalled || qp->sends.length != qp->sends.size || !qp->sends.length)
        return;

    struct finding finding =
        draft(CHECK_SEND_QUEUE_ONLY_FILLS, model.here,
              "The send queue of %s holds %s already, and cap.max_send_wr is %" PRIu64, qp_text(qp),
              counted(qp->sends.length, "unsignalled request"), qp->sends.size);

    explain(&finding, "This device took another. Most free a slot only when a later completion is "
                      "polled, and give ENOMEM.");
    mark(&finding, "posted", model.here);
    mark(&finding, "QP created", qp->it.created);
    report(&finding);
}

void check_send(struct seen_qp *qp, const struct seen_work *work)
{
    check_room(qp);
    /* Whoever moved the QP to ERR knows where it is. */
    if (!qp->error_polled.event || qp->caps.type != IBV_QPT_RC ||
        (qp->stopped.event && qp->futile_rounds < FUTILE_ROUNDS))
        return;

    struct finding finding =
        draft(CHECK_POST_AFTER_ERROR, model.here,
              "%s was posted to %s after an error completion of that QP had been polled",
              work_text(work), qp_text(qp));

    explain(&finding, "The QP is in the error state, so nothing that is posted is sent.");
    if (qp->futile_rounds >= FUTILE_ROUNDS) {
        explain(&finding,
                "The program has polled such flushed requests %" PRIu64
                " times, and goes on as if they had worked.",
                qp->futile_rounds);
        finding.severity = SEVERITY_ERROR;
    }
    mark(&finding, "posted", model.here);
    mark(&finding, "error polled", qp->error_polled);
    report(&finding);
}

void check_received(struct seen_qp *qp, const struct seen_work *work)
{
    const struct seen_qp *peer =
        qp->reset.event && model.setup.whole && !model.has_gaps ? peer_of(qp) : NULL;

    qp->messages_received++;
    if (!peer || !peer->reset.event || !peer->started.event ||
        peer->reset.event > qp->ready.event || peer->attr.dest_qpn != qp->it.id ||
        qp->messages_received <= peer->messages_sent)
        return;

    struct finding finding =
        draft(CHECK_STALE_MESSAGE, model.here,
              "%s received %s since its reset, and %s has sent %" PRIu64, qp_text(qp),
              counted(qp->messages_received, "message"), peer_text(peer), peer->messages_sent);

    explain(&finding, "A packet from before the reset fitted the new rq_psn, 0x%" PRIx64 ".",
            qp->attr.rq_psn);
    mark(&finding, "rq_psn set", qp->ready);
    mark(&finding, "polled", model.here);
    finding.suspicion = SUSPECT_FAILURE;
    report(&finding);
}

void on_cq_overrun(void)
{
    const struct cq_overrun_fields *overrun = FIELDS(cq_overrun);
    struct seen_qp *qp = qp_named(overrun->qpn);
    uint64_t handle = qp ? (overrun->receive ? qp->caps.recv_cq : qp->caps.send_cq) : 0;
    const struct seen_cq *cq = qp ? sibling(&qp->it, OBJ_CQ, handle) : NULL;

    report_overrun(cq, overrun->size, overrun->flushing, qp);
}

void report_overrun(const struct seen_cq *cq, uint64_t size, bool flushing, struct seen_qp *qp)
{
    struct finding finding =
        draft(CHECK_CQ_OVERRUN, model.here, "A CQ of %s was full when another came%s",
              counted(size, "entry"), flushing ? ", in a flush" : "");
    uint64_t feeding = 0;

    EACH_THING (qp, user, OBJ_QP)
        if (cq && user->it.process == cq->it.process && user->it.context == cq->it.context)
            feeding += (user->caps.send_cq == cq->it.id ? user->sends.size : 0) +
                       (user->caps.recv_cq == cq->it.id ? receives_of(user)->size : 0);
    explain(&finding,
            "IBV_EVENT_CQ_ERR came, and the CQ is of no further use. Its queues can hold %s "
            "between them.",
            counted(feeding, "request"));
    if (cq) {
        mark(&finding, "CQ created", cq->it.created);
        mark(&finding, "last polled", cq->polled);
    }
    finding.suspicion = flushing ? SUSPECT_HAZARD : SUSPECT_FAILURE;
    if (qp && qp->fault.at.event)
        blame_fault(&finding, &qp->fault);

    struct finding *kept = report(&finding);

    if (qp && !qp->failure)
        qp->failure = kept;
}

void check_discard(struct seen_qp *qp, const char *verb)
{
    bool resets = strcmp(verb, "reset") == 0;

    if (resets && qp->receives.length)
        qp->receives.discarded = model.here;
    if (!qp->sends.signalled && !qp->receives.length)
        return;

    struct finding finding = draft(
        CHECK_WORK_DISCARDED, model.here, "%s was %s with %s and %s outstanding", qp_text(qp), verb,
        counted(qp->sends.signalled, "signalled send"), counted(qp->receives.length, "receive"));

    explain(&finding, "Their completions never come.");
    mark(&finding, verb, model.here);
    EACH_WORK (work, qp->sends.signalled ? &qp->sends : &qp->receives)
        if (work->signalled && finding.mark_count < 2)
            mark(&finding, "oldest posted", work->posted);
    if (!qp->sends.signalled || qp->attr.state == IBV_QPS_ERR)
        finding.severity = SEVERITY_NOTE;
    if (qp->sends.signalled)
        finding.suspicion = resets ? SUSPECT_HAZARD : SUSPECT_SYMPTOM;
    report(&finding);
}

/* librdmacm keeps a PD of its own, and PDs hold nothing by themselves. */
void check_leaks(const struct seen_process *process)
{
    static const enum object_type types[] = {OBJ_QP, OBJ_CM_ID, OBJ_SRQ, OBJ_CQ,
                                             OBJ_MR, OBJ_MW,    OBJ_AH,  OBJ_CHANNEL};
    struct finding finding = draft(CHECK_LEAK, model.here, "The process ended with");
    const struct seen *thing;
    size_t listed = 0;

    for (size_t i = 0; i < COUNT(types); i++) {
        uint64_t count = 0;

        TAILQ_FOREACH (thing, &model.live[types[i]], link)
            if (thing->process == process && !count++ && listed < 2)
                mark(&finding, "created", thing->created);
        if (count)
            str_appendf(&finding.what, "%s %s", listed++ ? "," : "",
                        counted(count, name_of("thing", types[i])));
    }
    if (listed)
        report(&finding);
    else
        discard(&finding);
}
