#include "traces/checks/hangs.h"

#include "traces/checks/calls.h"
#include "traces/checks/costs.h"
#include "traces/checks/phrases.h"
#include "traces/checks/recording.h"
#include "traces/checks/stall.h"
#include "traces/checks/wr_errors.h"

/* At a limit, a host counts as still working if a WR succeeded in this last part of the run. */
enum { RECENT_FRACTION = 10 };

void on_call_begun(struct checks *checks)
{
    struct model_thread *thread = checks->thread;

    for (thread->call = CALL_KINDS - 1; thread->call; thread->call--)
        if (strcmp(event_rows[thread->call].name, checks->event->text ?: "") == 0)
            break;
    thread->object = AS(call_begun, checks->event)->object;
    thread->context = checks->event->context;
    thread->waits_at = checks->here;
}

static struct finding draft_about_thread(const struct checks *checks, enum check kind,
                                         const struct model_thread *thread, const char *what)
{
    struct finding finding = finding_draft(kind, thread->waits_at, "Thread %s %s",
                                           thread_text(checks, thread->waits_at), what);

    finding_relate(&finding, "waiting", thread->waits_at);
    return finding;
}

/* Whether the thread sleeps on the CQ's channel or, if that is to count, in any poll or epoll. */
static bool sleeps_on(const struct model_thread *thread, const struct model_cq *cq,
                      bool or_on_descriptors)
{
    return thread->process == cq->base.process &&
           (thread->call == EVENT_ibv_get_cq_event && thread->waiting.how != WAITING_DESCRIPTORS
                ? thread->object == cq->channel
                : or_on_descriptors && thread->waiting.how == WAITING_DESCRIPTORS);
}

static void report_sleeper(struct checks *checks, const struct model_thread *thread,
                           const struct model_cq *cq, bool for_ever)
{
    const struct cq_state_fields *state = &cq->state;
    bool armed = checks->config.simulated ? state->armed : cq->armed.event > cq->notified.event;
    struct finding finding = draft_about_thread(
        checks, armed ? CHECK_MISSED_COMPLETION : CHECK_CQ_NOT_ARMED, thread,
        phrase("%s on the channel of CQ %" PRIu64 "%s",
               for_ever ? "sleeps" : "slept until its timeout", cq->base.id,
               state->held ? phrase(", which holds %s", counted(state->held, "completion")) : ""));

    if (armed && cq->solicited_only)
        finding_explain(&finding,
                        "It is armed for solicited completions only, and the sender did not set "
                        "IBV_SEND_SOLICITED.");
    else if (armed)
        finding_explain(
            &finding,
            "They came before ibv_req_notify_cq, which brings an event only for later ones.");
    else if (cq->armed.event)
        finding_explain(
            &finding,
            "It was not armed again after its last event, and ibv_req_notify_cq is good for one.");
    else
        finding_explain(&finding, "It was never armed with ibv_req_notify_cq.");
    finding_relate(&finding, "last armed", cq->armed);
    finding_relate(&finding, "last polled", cq->polled);
    finding_relate(&finding, "CQ created", cq->base.created);
    /* Send completions are often left until their room is needed. */
    finding.rank = for_ever && (state->receives || cq->armed.event || !checks->config.simulated)
                       ? RANK_FAILURE
                       : RANK_HAZARD;
    if (!for_ever)
        finding.severity = SEVERITY_NOTE;
    finding.key = hash64(finding.at.host, cq->base.created.stack);
    if (cq->base.process->host->on_completion.at.event && (!armed || !state->held) &&
        cq->armed.event > cq->notified.event)
        blame_fault(&finding, &cq->base.process->host->on_completion);
    finding_report(checks, &finding);
}

/* Outside a stall, this comes when a thread's wait for descriptors has timed out. */
void on_cq_state(struct checks *checks)
{
    struct model_cq *cq = model_find(checks, OBJ_CQ, AS(cq_state, checks->event)->cq);

    if (!cq)
        return;
    cq->state = *AS(cq_state, checks->event);
    if (!checks->thread->number)
        return;
    checks->thread->waits_at = checks->here;
    if (cq->state.receives || cq->armed.event)
        report_sleeper(checks, checks->thread, cq, false);
    cq->state = (struct cq_state_fields){0};
}

static bool awaits_completion(struct checks *checks, const struct model_cq *cq)
{
    EACH_OBJECT (checks, qp, qp, OBJ_QP)
        if (qp->base.process == cq->base.process && qp->base.context == cq->base.context &&
            ((qp->caps.send_cq == cq->base.id && qp->sends.signalled) ||
             (qp->caps.recv_cq == cq->base.id && receives_of(qp)->length)))
            return true;
    return false;
}

/* A trace of a real device does not show what a CQ holds, but it shows one that is not armed. */
static void check_sleeper(struct checks *checks, const struct model_thread *thread)
{
    bool any_armed = false;

    EACH_OBJECT (checks, cq, cq, OBJ_CQ)
        any_armed |= sleeps_on(thread, cq, false) && cq->armed.event > cq->notified.event;
    EACH_OBJECT (checks, cq, cq, OBJ_CQ)
        if (checks->config.simulated
                ? cq->state.held && !cq->state.notified && sleeps_on(thread, cq, true)
                : !any_armed && sleeps_on(thread, cq, false) && awaits_completion(checks, cq))
            report_sleeper(checks, thread, cq, true);
    EACH_OBJECT (checks, cq, cq, OBJ_CQ)
        if (!checks->config.simulated && any_armed && sleeps_on(thread, cq, false) &&
            (cq->state.held = count_missed_receives(checks, cq)))
            report_sleeper(checks, thread, cq, true);
}

static const struct model_thread *descriptor_waiter(struct checks *checks,
                                                    const struct model_process *process)
{
    const struct model_thread *thread;

    TAILQ_FOREACH (thread, &checks->threads, link)
        if (thread->process == process && thread->waiting.how == WAITING_DESCRIPTORS)
            return thread;
    return NULL;
}

/* `reader` sleeps in poll or epoll, in a process that has read such events before; or is NULL. */
static void report_unread(struct checks *checks, const char *what,
                          const struct model_thread *reader, struct event_location last_read)
{
    struct finding finding = finding_draft(CHECK_UNREAD_EVENT, checks->here, "%s", what);

    if (reader) {
        finding_explain(&finding,
                        "Thread %s sleeps in poll or epoll. Either that leaves the descriptor out, "
                        "or it is edge-triggered and the last wake-up did not read all.",
                        thread_text(checks, reader->waits_at));
        finding_relate(&finding, "last read", last_read);
        finding_relate(&finding, "waiting", reader->waits_at);
        finding.rank = RANK_HAZARD;
    }
    finding.at.host = reader ? reader->host->number : finding.at.host;
    finding.key = hash64(checks->here.event, last_read.event);
    finding_report(checks, &finding);
}

void on_unread_events(struct checks *checks)
{
    const struct unread_events_fields *unread = AS(unread_events, checks->event);
    const char *family = unread->from_cm ? "RDMA_CM_EVENT_" : "IBV_EVENT_";
    const char *type = unread->from_cm ? "cm" : "async";
    const char *oldest = phrase("%s%s", family, name_of(type, unread->oldest));
    struct event_location last_read =
        unread->from_cm ? checks->process->last_cm_event : checks->process->last_async_event;
    /* When one side hangs, the other often finishes and disconnects. */
    bool routine = unread->from_cm ? unread->oldest == RDMA_CM_EVENT_DISCONNECTED ||
                                         unread->oldest == RDMA_CM_EVENT_TIMEWAIT_EXIT
                                   : !last_read.event;

    if (!unread->from_cm && unread->newest == IBV_EVENT_COMM_EST && routine)
        return;
    if (unread->from_cm || unread->oldest != IBV_EVENT_COMM_EST)
        snprintf(checks->host->fate.unread, sizeof(checks->host->fate.unread), "%s", oldest);
    report_unread(checks,
                  unread->count == 1
                      ? phrase("%s waits unread", oldest)
                      : phrase("%" PRIu64 " events wait unread, from %s to %s%s", unread->count,
                               oldest, family, name_of(type, unread->newest)),
                  routine ? NULL : descriptor_waiter(checks, checks->process), last_read);
}

static void check_unread_cq_events(struct checks *checks)
{
    EACH_OBJECT (checks, cq, cq, OBJ_CQ) {
        const struct model_thread *reader =
            cq->state.held && cq->state.notified && cq->notified.event
                ? descriptor_waiter(checks, cq->base.process)
                : NULL;

        if (reader)
            report_unread(checks,
                          phrase("An event waits unread on the channel of CQ %" PRIu64
                                 ", which holds %s",
                                 cq->base.id, counted(cq->state.held, "completion")),
                          reader, cq->notified);
    }
}

/*
 * A destroy call blocks until all events of its object are acknowledged; see ibv_get_cq_event(3).
 */
static void check_destroyer(struct checks *checks, const struct model_thread *thread, bool proved)
{
    enum object_type type = destroyed_by(thread->call);
    const struct model_object *object =
        type < OBJ_TYPES ? model_find_in(thread->process, thread->context, type, thread->object)
                         : NULL;
    const struct model_cq *cq = object && type == OBJ_CQ ? (const struct model_cq *)object : NULL;
    bool completions = cq && cq->events_fetched != cq->events_acked;

    if (!object || (!completions && object->fetched == object->acked))
        return;

    struct finding finding =
        draft_about_thread(checks, CHECK_UNACKED_EVENT, thread,
                           phrase("waits in %s for the events of %s to be acknowledged",
                                  event_rows[thread->call].name, object_text(object)));

    if (completions)
        finding_explain(
            &finding, "ibv_get_cq_event gave %s for it, and ibv_ack_cq_events counted %" PRIu64 ".",
            counted(cq->events_fetched, "event"), cq->events_acked);
    else
        finding_explain(
            &finding, "%s gave %s for it, the last one %s, and %s was called for %" PRIu64 ".",
            type == OBJ_CM_ID ? "rdma_get_cm_event" : "ibv_get_async_event",
            counted(object->fetched, "event"), object->last_event ?: "unknown",
            type == OBJ_CM_ID ? "rdma_ack_cm_event" : "ibv_ack_async_event", object->acked);
    finding_relate(&finding, "last event fetched",
                   completions ? cq->notified : object->last_fetched);
    finding.rank = RANK_FAILURE;
    /* It is the cause, and not whatever failure led to the clean-up. */
    lower_rank(thread->process->cm_failure, RANK_HAZARD);
    if (!proved)
        finding.severity = SEVERITY_WARNING;
    finding_report(checks, &finding);
}

static void check_unsignalled(struct checks *checks, const struct model_thread *thread)
{
    EACH_OBJECT (checks, qp, qp, OBJ_QP) {
        const struct model_wr *last = TAILQ_LAST(&qp->sends.wrs, wr_list);
        const struct model_cq *cq = model_sibling(&qp->base, OBJ_CQ, qp->caps.send_cq);

        if (qp->base.process != thread->process || !last || qp->sends.signalled || !cq ||
            !(thread->call == EVENT_ibv_poll_cq ? thread->object == cq->base.id
                                                : sleeps_on(thread, cq, false)))
            continue;

        struct finding finding = draft_about_thread(
            checks, CHECK_NOTHING_SIGNALLED, thread,
            phrase("waits on the send CQ of %s, whose last %s not signalled", qp_text(qp),
                   qp->sends.length == 1 ? "request is"
                                         : phrase("%" PRIu64 " requests are", qp->sends.length)));

        finding_relate(&finding, "last posted", last->posted);
        finding.rank =
            qp->caps.recv_cq == cq->base.id && receives_of(qp)->length ? RANK_SYMPTOM : RANK_HAZARD;
        finding_report(checks, &finding);
    }
}

static void check_last_wqe(struct checks *checks, const struct model_thread *thread)
{
    EACH_OBJECT (checks, qp, qp, OBJ_QP) {
        if (qp->base.process != thread->process || !qp->to_err.event || qp->last_wqe_seen ||
            receives_of(qp) == &qp->receives)
            continue;

        struct finding finding =
            draft_about_thread(checks, CHECK_EVENT_NEVER_COMES, thread,
                               phrase("waits for an asynchronous event, and this device sent no "
                                      "IBV_EVENT_QP_LAST_WQE_REACHED for %s",
                                      qp_text(qp)));

        finding_relate(&finding, "QP stopped", qp->to_err);
        finding.rank = RANK_HAZARD;
        finding_report(checks, &finding);
    }
}

static void report_spin(struct checks *checks, const struct model_thread *thread)
{
    struct finding finding =
        draft_about_thread(checks, CHECK_ENDLESS_SPIN, thread,
                           "spins on memory, and no thread or request is left that could write it");

    EACH_OBJECT (checks, mr, mr, OBJ_MR) {
        if (mr->base.process == thread->process && !mr->attr.off_host &&
            thread->waiting.addr - mr->attr.addr < mr->attr.length && !finding.why) {
            finding_explain(&finding,
                            "It reads 0x%" PRIx64 ", at offset %" PRIu64 " of a region with %s.",
                            thread->waiting.addr, thread->waiting.addr - mr->attr.addr,
                            access_text(mr->attr.access));
            finding_relate(&finding, "registered", mr->base.created);
        }
    }
    finding.rank = RANK_SYMPTOM;
    finding_report(checks, &finding);
}

static const struct model_thread *awaited_by(struct checks *checks,
                                             const struct model_thread *thread)
{
    return thread->waiting.for_thread
               ? model_find_thread(checks, thread->host, thread->waiting.for_thread)
               : NULL;
}

/* Only the thread with the lowest number in a cycle reports it, so that it is reported once. */
static void check_cycle(struct checks *checks, const struct model_thread *first)
{
    const struct model_thread *next = awaited_by(checks, first);

    for (size_t steps = 0;
         next && next->number > first->number && steps < stall_thread_count(checks->stall); steps++)
        next = awaited_by(checks, next);
    if (next != first)
        return;

    struct finding finding =
        finding_draft(CHECK_DEADLOCK, first->waits_at,
                      "Each of these threads waits for a lock that the next holds, or for its end");

    do {
        finding_explain(&finding, "Thread %s waits for thread %s.",
                        thread_text(checks, next->waits_at),
                        thread_text(checks, awaited_by(checks, next)->waits_at));
        finding_relate(&finding, "waiting", next->waits_at);
    } while ((next = awaited_by(checks, next)) != first);
    finding_report(checks, &finding);
}

static void check_all_wait_for_threads(struct checks *checks, const struct model_process *process)
{
    struct finding finding = finding_draft(
        CHECK_DEADLOCK, checks->here,
        "Every thread of the process waits for a lock, a condition, a semaphore or another thread");
    const struct model_thread *thread;
    bool all = true, any = false;

    TAILQ_FOREACH (thread, &checks->threads, link) {
        if (thread->process != process || !thread->in_stall)
            continue;
        any = true;
        all &= thread->waiting.how == WAITING_FUTEX && destroyed_by(thread->call) == OBJ_TYPES;
        finding.at = thread->waits_at;
        finding_relate(&finding, "waiting", thread->waits_at);
    }
    finding.severity = SEVERITY_NOTE;
    finding.rank = RANK_SYMPTOM;
    if (any && all)
        finding_report(checks, &finding);
    else
        finding_discard(&finding);
}

/* A limit cuts a run anywhere, and a host that is still working is only between two steps. */
static bool is_still_working(const struct checks *checks, const struct model_host *host)
{
    uint64_t now_ns = checks->here.time_ns;

    return checks->stalled.event && !checks->stall_proved && host->fate.successes &&
           now_ns - host->fate.last_success_ns < now_ns / RECENT_FRACTION;
}

void find_hang_causes(struct checks *checks, bool proved)
{
    const struct model_thread *thread;
    const struct model_process *process;

    EACH_OBJECT (checks, qp, qp, OBJ_QP)
        if (!is_still_working(checks, qp->base.process->host))
            report_stuck_wr(checks, qp, true);
    TAILQ_FOREACH (thread, &checks->threads, link) {
        if (!thread->waits_at.event || thread->process->ended.event)
            continue;
        check_destroyer(checks, thread, proved);
        check_cycle(checks, thread);
        if (is_still_working(checks, thread->host))
            continue;
        check_sleeper(checks, thread);
        check_unsignalled(checks, thread);
        if (thread->call == EVENT_ibv_get_async_event)
            check_last_wqe(checks, thread);
        if (thread->waiting.how == WAITING_SPINS && proved)
            report_spin(checks, thread);
    }
    if (proved)
        check_unread_cq_events(checks);
    TAILQ_FOREACH (process, &checks->processes, link) {
        if (proved)
            check_all_wait_for_threads(checks, process);
        check_growth(checks, process);
    }
}
