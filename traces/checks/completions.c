#include "traces/checks/completions.h"

#include "traces/checks/calls.h"
#include "traces/checks/cause.h"
#include "traces/checks/misuse.h"
#include "traces/checks/phrases.h"
#include "traces/checks/wr_errors.h"

static bool may_complete(const struct ibv_poll_cq_fields *wc, const struct model_wr *wr)
{
    return wc->serial && wr->attr.serial ? wr->attr.serial == wc->serial
                                         : wr->attr.wr_id == wc->wr_id;
}

/*
 * Without a serial, several WRs may have the CQE's wr_id. A success is then that of the first
 * signalled one. An error may be that of an unsignalled one, since those complete when they fail:
 * a simulated device has said which one failed, and on a real device the oldest is taken.
 */
static struct model_wr *completed_send(struct checks *checks, struct model_qp *qp,
                                       const struct ibv_poll_cq_fields *wc)
{
    struct model_wr *unsignalled = NULL;

    if (wc->cq != qp->caps.send_cq || (!wc->status && wc->opcode & IBV_WC_RECV))
        return NULL;
    EACH_WR (wr, &qp->sends) {
        if (!may_complete(wc, wr))
            continue;
        if (wc->serial && wr->attr.serial)
            return wr;
        if (wr->failed ||
            (wr->signalled && !(wc->status && unsignalled && !checks->config.simulated)))
            return wr;
        if (wc->status && (wr->signalled || wc->status == IBV_WC_WR_FLUSH_ERR))
            return unsignalled ?: wr;
        unsignalled = unsignalled ?: wr;
    }
    return wc->status ? unsignalled : NULL;
}

static struct model_wr *completed_receive(struct model_qp *qp, const struct ibv_poll_cq_fields *wc)
{
    if (wc->cq != qp->caps.recv_cq || (!wc->status && !(wc->opcode & IBV_WC_RECV)))
        return NULL;
    EACH_WR (wr, receives_of(qp))
        if (may_complete(wc, wr))
            return wr;
    return NULL;
}

/*
 * A real device gives no `work_failed` event, so its first error CQE stands for one. `wr` may be
 * NULL.
 */
static void read_error_cqe(struct checks *checks, struct model_qp *qp, struct model_wr *wr,
                           uint64_t status)
{
    bool first = !qp->failure && !qp->to_err.event;

    if (wr && !wr->failed && !checks->config.simulated && (status != IBV_WC_WR_FLUSH_ERR || first))
        report_failed_wr(checks, qp, wr, status, NULL);
    if (!wr || !wr->failed)
        report_flushed_wr(checks, qp, wr);
    else if (qp->failure && AS(ibv_poll_cq, checks->event)->vendor_err && !qp->error_polled.event &&
             qp->failure->count == 1)
        finding_explain(qp->failure, "Its completion had the vendor syndrome 0x%" PRIx64 ".",
                        AS(ibv_poll_cq, checks->event)->vendor_err);
    if (wr && wr->after_error && wr->posted.event > qp->flush_round_end) {
        qp->flush_rounds++;
        qp->flush_round_end = checks->here.event;
    }
    if (!qp->error_polled.event)
        qp->error_polled = checks->here;
    if (qp->caps.type == IBV_QPT_RC)
        qp->attr.state = IBV_QPS_ERR;
}

static struct completed_wr summarize_wr(struct checks *checks, struct model_qp *qp,
                                        const struct model_wr *wr, uint64_t status)
{
    const struct model_qp *peer =
        wr->receive && !status && !checks->has_gaps ? peer_of(checks, qp) : NULL;
    struct completed_wr done = {.posted = wr->posted,
                                .polled = checks->here,
                                .qp = qp->ordinal,
                                .cq = wr->receive ? qp->caps.recv_cq : qp->caps.send_cq,
                                .index =
                                    wr->receive ? qp->messages_received + (status != 0) : wr->index,
                                .opcode = wr->attr.opcode,
                                .length = wr->attr.length,
                                .status = status,
                                .receive = wr->receive,
                                .signalled = wr->signalled};

    if (peer && peer->sent && peer->messages_sent - qp->messages_received < MAX_KEPT_MESSAGES)
        done.sent = peer->sent[qp->messages_received % MAX_KEPT_MESSAGES];
    return done;
}

static void complete_wr(struct checks *checks, struct model_qp *qp, struct model_wr *wr,
                        uint64_t status)
{
    if (checks->config.on_wr_done) {
        struct completed_wr done = summarize_wr(checks, qp, wr, status);

        checks->config.on_wr_done(&done, checks->config.data);
    }
    queue_remove(wr->receive ? receives_of(qp) : &qp->sends, wr);
}

void checks_each_unfinished(struct checks *checks, wr_callback *each, void *data)
{
    EACH_OBJECT (checks, qp, qp, OBJ_QP) {
        const struct model_wr *wr = TAILQ_FIRST(&qp->sends.wrs);

        while (wr && !wr->signalled)
            wr = TAILQ_NEXT(wr, link);
        if (wr && qp->attr.state == IBV_QPS_RTS) {
            struct completed_wr unfinished = summarize_wr(checks, qp, wr, 0);

            each(&unfinished, data);
        }
    }
}

void on_poll(struct checks *checks)
{
    const struct ibv_poll_cq_fields *wc = AS(ibv_poll_cq, checks->event);
    struct model_cq *cq = model_find(checks, OBJ_CQ, wc->cq);
    struct model_qp *qp = model_find(checks, OBJ_QP, wc->qpn);

    if (cq) {
        cq->polled = checks->here;
        cq->event_unanswered = false;
    }
    if (wc->status)
        note_error_told(checks, "ibv_poll_cq", phrase("IBV_WC_%s", name_of("status", wc->status)));
    else
        process_progressed(checks->process);
    if (!qp || qp->base.destroyed.event)
        return;

    struct model_wr *send = completed_send(checks, qp, wc), *receive = completed_receive(qp, wc);

    /* An error CQE has no valid opcode (ibv_poll_cq(3)), so a wr_id may match in both queues. */
    if (send && receive && receive->failed && !send->failed)
        send = NULL;
    if (wc->status)
        read_error_cqe(checks, qp, send ?: receive, wc->status);
    else if (send || receive)
        note_success(checks, qp, send ?: receive);
    if (send) {
        if (!wc->status && send->attr.opcode == IBV_WR_RDMA_READ)
            note_read_done(checks, qp, send);
        qp->has_succeeded |= !wc->status;
        /* A send queue completes in order, so all the WRs before this one are done. */
        while (TAILQ_FIRST(&qp->sends.wrs) != send)
            complete_wr(checks, qp, TAILQ_FIRST(&qp->sends.wrs), IBV_WC_SUCCESS);
        complete_wr(checks, qp, send, wc->status);
    } else if (receive) {
        if (!wc->status)
            check_received(checks, qp, receive);
        complete_wr(checks, qp, receive, wc->status);
    }
}

void on_work_failed(struct checks *checks)
{
    const struct work_failed_fields *failed = AS(work_failed, checks->event);
    struct model_qp *qp = model_find_qp(checks, failed->qpn);
    struct wr_ref ref = {.serial = failed->serial, .index = failed->index, .wr_id = failed->wr_id};
    struct model_wr *wr =
        qp ? queue_find(failed->receive ? receives_of(qp) : &qp->sends, ref) : NULL;

    if (wr)
        report_failed_wr(checks, qp, wr, failed->status, checks->event->text);
}
