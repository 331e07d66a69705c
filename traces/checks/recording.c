#include "traces/checks/recording.h"

#include <signal.h>

#include "traces/checks/cause.h"
#include "traces/checks/hangs.h"
#include "traces/checks/phrases.h"
#include "traces/checks/stop_signals.h"
#include "traces/checks/verbs.h"
#include "traces/symbols.h"

/* More would bury the finding. `rdmasim show` has them all. */
enum { MAX_THREAD_LINES = 16 };

void on_unseen(struct checks *checks)
{
    struct finding finding =
        finding_draft(CHECK_UNSEEN, checks->here, "The preload could not see %s",
                      checks->event->text ?: "something");

    finding_relate(&finding, "called", checks->here);
    finding.key = checks->here.event; /* each text comes once, and two may share a stack */
    finding_report(checks, &finding);
}

/* A thread that blocks the signal cannot say where it is, and its event names no thread. */
void on_blocked(struct checks *checks)
{
    if (checks->event->thread)
        checks->thread->stopped_at = checks->here;
}

/* A thread that found a CQ empty for long, or slept in a verbs call, said so beforehand. */
static void explain_threads(struct checks *checks, const struct model_process *process,
                            struct finding *finding)
{
    const struct model_thread *thread;
    size_t lines = 0;

    TAILQ_FOREACH (thread, &checks->threads, link) {
        if (thread->process != process || (!thread->call && !thread->stopped_at.event) ||
            lines++ >= MAX_THREAD_LINES)
            continue;

        struct event_location at = thread->stopped_at.event ? thread->stopped_at : thread->waits_at;
        const char *site = stack_site(checks->config.stacks, at.stack);

        finding_explain(finding, "Thread %u was%s%s%s%s.", thread->number,
                        thread->call ? " waiting in " : "",
                        thread->call ? event_rows[thread->call].name : "", site ? " at " : "",
                        site ?: (thread->call ? "" : " in code that has no symbols"));
        finding_relate(finding, "stopped", at);
    }
    if (lines > MAX_THREAD_LINES)
        finding_explain(finding, "There were %zu more threads.", lines - MAX_THREAD_LINES);
}

void on_recorded_exit(struct checks *checks)
{
    const struct process_exit_fields *end = AS(process_exit, checks->event);
    struct finding finding;

    if (!end->exit && !end->signal)
        return;
    if (!end->signal)
        note_death(checks, NULL);
    /* A process that was killed from outside has stalled, as far as its cause goes. */
    if (!signal_asks_to_stop(end->signal))
        note_failure(checks, end->signal && checks->thread->stopped_at.event ? NULL : checks->host);
    if (!end->signal) {
        finding = finding_draft(CHECK_EXIT, checks->here, "The process exited with status %" PRIu64,
                                end->exit);
        finding_relate(&finding, "exited", checks->here);
    } else if (checks->thread->stopped_at.event) {
        find_hang_causes(checks, false); /* it is often killed because it hangs */
        finding = finding_draft(CHECK_CRASH, checks->here, "The process was killed by SIG%s",
                                sigabbrev_np((int)(end->signal % (NSIG - 1))) ?: "RT");
        explain_threads(checks, checks->process, &finding);
        if (signal_asks_to_stop(end->signal)) {
            finding.severity = SEVERITY_WARNING;
            finding_explain(&finding, "Healthy servers end this way too, so it is no failure.");
        }
    } else {
        return; /* its `crash` event has made the finding */
    }
    finding.rank = RANK_SYMPTOM;
    finding.key = checks->process->number;
    finding_report(checks, &finding);
}

static bool has_delivered_all(const struct model_qp *sender, uint64_t before_event)
{
    const struct model_cq *cq = model_sibling(&sender->base, OBJ_CQ, sender->caps.send_cq);

    return cq && sender->caps.type == IBV_QPT_RC && sender->last_sent &&
           sender->last_sent->signalled && !sender->sends.length && !sender->error_polled.event &&
           cq->polled.event > sender->last_sent->posted.event && cq->polled.event < before_event;
}

uint64_t count_missed_receives(struct checks *checks, const struct model_cq *cq)
{
    uint64_t count = 0;

    if (checks->has_gaps || cq->notified.event > cq->armed.event)
        return 0;
    EACH_OBJECT (checks, qp, qp, OBJ_QP) {
        const struct model_qp *peer =
            model_sibling(&qp->base, OBJ_CQ, qp->caps.recv_cq) == cq ? peer_of(checks, qp) : NULL;

        if (peer && peer->messages_sent > qp->messages_received &&
            has_delivered_all(peer, cq->armed.event))
            count += peer->messages_sent - qp->messages_received;
    }
    return count;
}

void on_import_pd(struct checks *checks)
{
    model_create(checks, OBJ_PD, AS(ibv_import_pd, checks->event)->pd, sizeof(struct model_object));
}

static void add_mr(struct checks *checks, struct ibv_reg_mr_fields attr)
{
    const struct event *event = checks->event;

    checks->event =
        &(struct event){.kind = EVENT_ibv_reg_mr, .context = event->context, .as_ibv_reg_mr = attr};
    on_reg_mr(checks);
    checks->event = event;
}

/* Its range and rights are known only to the process that registered it, so it allows everything.
 */
void on_import_mr(struct checks *checks)
{
    const struct ibv_import_mr_fields *given = AS(ibv_import_mr, checks->event);

    add_mr(checks,
           (struct ibv_reg_mr_fields){.pd = given->pd,
                                      .length = UINT64_MAX,
                                      .access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
                                                IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC |
                                                IBV_ACCESS_MW_BIND,
                                      .lkey = given->lkey,
                                      .rkey = given->rkey,
                                      .off_host = true});
}

static void remove_mr(struct checks *checks, struct model_mr *mr)
{
    checks->process->pinned -= mr_pinned_bytes(&mr->attr);
    model_destroy(checks, &mr->base);
}

void on_unimport(struct checks *checks)
{
    bool is_mr = checks->event->kind == EVENT_ibv_unimport_mr;
    struct model_object *object =
        model_find(checks, is_mr ? OBJ_MR : OBJ_PD, call_subject(checks->event));

    if (object && !object->destroyed.event && is_mr)
        remove_mr(checks, (struct model_mr *)object);
    else if (object && !object->destroyed.event)
        model_destroy(checks, object);
}

/* An older trace has only the errno. */
void on_rereg_mr(struct checks *checks)
{
    const struct ibv_rereg_mr_fields *given = AS(ibv_rereg_mr, checks->event);
    struct model_mr *old = given->lkey ? model_find(checks, OBJ_MR, given->old_lkey) : NULL;

    if (!old || old->base.destroyed.event)
        return;

    struct ibv_reg_mr_fields attr = old->attr;

    attr.pd = given->pd;
    attr.lkey = given->lkey;
    attr.rkey = given->rkey;
    if (given->flags & IBV_REREG_MR_CHANGE_ACCESS)
        attr.access = given->access;
    if (given->flags & IBV_REREG_MR_CHANGE_TRANSLATION) {
        attr.addr = attr.iova = given->addr;
        attr.length = given->length;
        attr.off_host = false;
    }
    old->reregistered = true;
    remove_mr(checks, old);
    add_mr(checks, attr);
}
