/* A run that stalled: who waits on what, and why that never comes. */
#include "traces/checks/model.h"
#include "traces/symbols.h"

enum { MOST_THREADS_LISTED = 64, MOST_QPS_LISTED = 16 };

void on_call_begun(void)
{
    struct seen_thread *thread = model.thread;

    for (thread->call = CALL_KINDS - 1; thread->call; thread->call--)
        if (strcmp(event_rows[thread->call].name, model.event->text ?: "") == 0)
            break;
    thread->object = FIELDS(call_begun)->object;
    thread->context = model.event->context;
    thread->waits_at = model.here;
}

void on_waiting(void)
{
    struct seen_thread *thread = model.thread;

    thread->waiting = *FIELDS(waiting);
    thread->waits_at = model.here;
    if (model.threads_waiting++ >= MOST_THREADS_LISTED)
        return;
    str_appendf(&model.stall_lines, "\nhost%u%s %s", model.here.host,
                thread->number ? phrase(" thread %u", thread->number) : ":",
                model.event->text ?: "");
    APPEND(model.waits, model.wait_count,
           (struct wait_line){model.here, strlen(model.stall_lines)});
}

void on_qp_state(void)
{
    const struct qp_state_fields *state = FIELDS(qp_state);
    struct seen_qp *qp = qp_named(state->qpn);

    if (qp)
        qp->awaits_answer = state->sends;
    if (model.qps_listed++ < MOST_QPS_LISTED)
        str_appendf(&model.stall_lines,
                    "\nhost%u qp %" PRIu64 " (0x%" PRIx64 ") is in %s with %s and %s outstanding%s",
                    model.here.host, state->ordinal, state->qpn, name_of("state", state->state),
                    counted(state->sends, "send"), counted(state->receives, "receive"),
                    !state->stalled ? ""
                    : state->stalled == 1
                        ? ", and retries for ever because the peer does not answer"
                        : ", and retries for ever because the peer has no receive posted");
}

static struct finding about_thread(enum check kind, const struct seen_thread *thread,
                                   const char *what)
{
    struct finding finding = draft(kind, thread->waits_at, "Thread %u %s", thread->number, what);

    mark(&finding, "waiting", thread->waits_at);
    return finding;
}

static bool sleeps_on(const struct seen_thread *thread, const struct seen_cq *cq,
                      bool or_on_descriptors)
{
    return thread->process == cq->it.process &&
           (thread->call == EVENT_ibv_get_cq_event && thread->waiting.how != WAITING_DESCRIPTORS
                ? thread->object == cq->channel
                : or_on_descriptors && thread->waiting.how == WAITING_DESCRIPTORS);
}

static void report_sleeper(const struct seen_thread *thread, const struct seen_cq *cq,
                           bool for_ever)
{
    const struct cq_state_fields *state = &cq->state;
    bool armed = model.setup.simulated ? state->armed : cq->armed.event > cq->notified.event;
    struct finding finding = about_thread(
        armed ? CHECK_MISSED_COMPLETION : CHECK_CQ_NOT_ARMED, thread,
        phrase("%s on the channel of CQ %" PRIu64 "%s",
               for_ever ? "sleeps" : "slept until its timeout", cq->it.id,
               state->held ? phrase(", which holds %s", counted(state->held, "completion")) : ""));

    if (armed && cq->solicited_only)
        explain(&finding, "It is armed for solicited completions only, and the sender did not set "
                          "IBV_SEND_SOLICITED.");
    else if (armed)
        explain(&finding,
                "They came before ibv_req_notify_cq, which brings an event only for later ones.");
    else if (cq->armed.event)
        explain(
            &finding,
            "It was not armed again after its last event, and ibv_req_notify_cq is good for one.");
    else
        explain(&finding, "It was never armed with ibv_req_notify_cq.");
    mark(&finding, "last armed", cq->armed);
    mark(&finding, "last polled", cq->polled);
    mark(&finding, "CQ created", cq->it.created);
    /* Send completions are often left until their room is needed. */
    finding.suspicion = for_ever && (state->receives || cq->armed.event || !model.setup.simulated)
                            ? SUSPECT_FAILURE
                            : SUSPECT_HAZARD;
    if (!for_ever)
        finding.severity = SEVERITY_NOTE;
    finding.key = hash64(finding.at.host, cq->it.created.stack);
    if (cq->it.process->host->on_completion.at.event && (!armed || !state->held) &&
        cq->armed.event > cq->notified.event)
        blame_fault(&finding, &cq->it.process->host->on_completion);
    report(&finding);
}

/* Outside a stall, this comes when a thread's wait for descriptors has timed out. */
void on_cq_state(void)
{
    struct seen_cq *cq = thing_named(OBJ_CQ, FIELDS(cq_state)->cq);

    if (!cq)
        return;
    cq->state = *FIELDS(cq_state);
    if (!model.thread->number)
        return;
    model.thread->waits_at = model.here;
    if (cq->state.receives || cq->armed.event)
        report_sleeper(model.thread, cq, false);
    cq->state = (struct cq_state_fields){0};
}

static bool awaits_work(const struct seen_cq *cq)
{
    EACH_THING (qp, qp, OBJ_QP)
        if (qp->it.process == cq->it.process && qp->it.context == cq->it.context &&
            ((qp->caps.send_cq == cq->it.id && qp->sends.signalled) ||
             (qp->caps.recv_cq == cq->it.id && receives_of(qp)->length)))
            return true;
    return false;
}

/* A trace of a real device does not show what a CQ holds, but it shows one that is not armed. */
static void check_sleeper(const struct seen_thread *thread)
{
    bool any_armed = false;

    EACH_THING (cq, cq, OBJ_CQ)
        any_armed |= sleeps_on(thread, cq, false) && cq->armed.event > cq->notified.event;
    EACH_THING (cq, cq, OBJ_CQ)
        if (model.setup.simulated
                ? cq->state.held && !cq->state.notified && sleeps_on(thread, cq, true)
                : !any_armed && sleeps_on(thread, cq, false) && awaits_work(cq))
            report_sleeper(thread, cq, true);
}

static void check_destroyer(const struct seen_thread *thread, bool proved)
{
    enum object_type type = destroyed_by(thread->call);
    const struct seen *thing =
        type < OBJ_TYPES ? thing_in(thread->process, thread->context, type, thread->object) : NULL;
    const struct seen_cq *cq = thing && type == OBJ_CQ ? (const struct seen_cq *)thing : NULL;
    bool completions = cq && cq->events_fetched != cq->events_acked;

    if (!thing || (!completions && thing->fetched == thing->acked))
        return;

    struct finding finding =
        about_thread(CHECK_UNACKED_EVENT, thread,
                     phrase("waits in %s for the events of %s to be acknowledged",
                            event_rows[thread->call].name, thing_text(thing)));

    if (completions)
        explain(&finding,
                "ibv_get_cq_event gave %s for it, and ibv_ack_cq_events counted %" PRIu64 ".",
                counted(cq->events_fetched, "event"), cq->events_acked);
    else
        explain(&finding, "%s gave %s for it, the last one %s, and %s was called for %" PRIu64 ".",
                type == OBJ_CM_ID ? "rdma_get_cm_event" : "ibv_get_async_event",
                counted(thing->fetched, "event"), thing->last_event ?: "unknown",
                type == OBJ_CM_ID ? "rdma_ack_cm_event" : "ibv_ack_async_event", thing->acked);
    mark(&finding, "last event fetched", completions ? cq->notified : thing->last_fetched);
    finding.suspicion = SUSPECT_FAILURE;
    /* It is the cause, and not whatever failure led to the clean-up. */
    doubt(thread->process->cm_failure, SUSPECT_HAZARD);
    if (!proved)
        finding.severity = SEVERITY_WARNING;
    report(&finding);
}

static void check_unsignalled(const struct seen_thread *thread)
{
    EACH_THING (qp, qp, OBJ_QP) {
        const struct seen_work *last = TAILQ_LAST(&qp->sends.works, seen_works);
        const struct seen_cq *cq = sibling(&qp->it, OBJ_CQ, qp->caps.send_cq);

        if (qp->it.process != thread->process || !last || qp->sends.signalled || !cq ||
            !(thread->call == EVENT_ibv_poll_cq ? thread->object == cq->it.id
                                                : sleeps_on(thread, cq, false)))
            continue;

        struct finding finding = about_thread(
            CHECK_NOTHING_SIGNALLED, thread,
            phrase("waits on the send CQ of %s, whose last %s not signalled", qp_text(qp),
                   qp->sends.length == 1 ? "request is"
                                         : phrase("%" PRIu64 " requests are", qp->sends.length)));

        mark(&finding, "last posted", last->posted);
        finding.suspicion = qp->caps.recv_cq == cq->it.id && receives_of(qp)->length
                                ? SUSPECT_SYMPTOM
                                : SUSPECT_HAZARD;
        report(&finding);
    }
}

static void check_last_wqe(const struct seen_thread *thread)
{
    EACH_THING (qp, qp, OBJ_QP) {
        if (qp->it.process != thread->process || !qp->stopped.event || qp->last_wqe_seen ||
            receives_of(qp) == &qp->receives)
            continue;

        struct finding finding =
            about_thread(CHECK_EVENT_NEVER_COMES, thread,
                         phrase("waits for an asynchronous event, and this device sent no "
                                "IBV_EVENT_QP_LAST_WQE_REACHED for %s",
                                qp_text(qp)));

        mark(&finding, "QP stopped", qp->stopped);
        finding.suspicion = SUSPECT_HAZARD;
        report(&finding);
    }
}

static void report_spin(const struct seen_thread *thread)
{
    struct finding finding =
        about_thread(CHECK_ENDLESS_SPIN, thread,
                     "spins on memory, and no thread or request is left that could write it");

    EACH_THING (mr, mr, OBJ_MR) {
        if (mr->it.process == thread->process &&
            thread->waiting.addr - mr->is.addr < mr->is.length && !finding.why) {
            explain(&finding, "It reads 0x%" PRIx64 ", at offset %" PRIu64 " of a region with %s.",
                    thread->waiting.addr, thread->waiting.addr - mr->is.addr,
                    access_text(mr->is.access));
            mark(&finding, "registered", mr->it.created);
        }
    }
    finding.suspicion = SUSPECT_SYMPTOM;
    report(&finding);
}

static const struct seen_thread *awaited_by(const struct seen_thread *thread)
{
    return thread->waiting.for_thread ? thread_numbered(thread->host, thread->waiting.for_thread)
                                      : NULL;
}

/* Reported by the cycle's lowest thread. */
static void check_cycle(const struct seen_thread *first)
{
    const struct seen_thread *next = awaited_by(first);

    for (size_t steps = 0; next && next->number > first->number && steps < model.threads_waiting;
         steps++)
        next = awaited_by(next);
    if (next != first)
        return;

    struct finding finding =
        draft(CHECK_DEADLOCK, first->waits_at,
              "Each of these threads waits for a lock that the next holds, or for its end");

    do {
        explain(&finding, "Thread %u waits for thread %u.", next->number, awaited_by(next)->number);
        mark(&finding, "waiting", next->waits_at);
    } while ((next = awaited_by(next)) != first);
    report(&finding);
}

static void check_all_wait_for_threads(const struct seen_process *process)
{
    struct finding finding = draft(
        CHECK_DEADLOCK, model.here,
        "Every thread of the process waits for a lock, a condition, a semaphore or another thread");
    const struct seen_thread *thread;
    bool all = true, any = false;

    TAILQ_FOREACH (thread, &model.threads, link) {
        if (thread->process != process || !thread->waiting.how)
            continue;
        any = true;
        all &= thread->waiting.how == WAITING_FUTEX && destroyed_by(thread->call) == OBJ_TYPES;
        finding.at = thread->waits_at;
        mark(&finding, "waiting", thread->waits_at);
    }
    finding.severity = SEVERITY_NOTE;
    finding.suspicion = SUSPECT_SYMPTOM;
    if (any && all)
        report(&finding);
    else
        discard(&finding);
}

void find_hang_causes(bool proved)
{
    const struct seen_thread *thread;
    const struct seen_process *process;

    EACH_THING (qp, qp, OBJ_QP)
        work_stuck(qp, true);
    TAILQ_FOREACH (thread, &model.threads, link) {
        if (!thread->waits_at.event || thread->process->ended.event)
            continue;
        check_sleeper(thread);
        check_destroyer(thread, proved);
        check_unsignalled(thread);
        check_cycle(thread);
        if (thread->call == EVENT_ibv_get_async_event)
            check_last_wqe(thread);
        if (thread->waiting.how == WAITING_SPINS)
            report_spin(thread);
    }
    TAILQ_FOREACH (process, &model.processes, link)
        if (proved)
            check_all_wait_for_threads(process);
}

void on_stalled(void)
{
    struct finding finding = draft(FIELDS(stalled)->proved ? CHECK_HANG : CHECK_TIMEOUT, model.here,
                                   "%s", model.event->text ?: "");
    size_t done = 0;

    /* Each thread's line ends in where it waits. */
    for (const struct wait_line *wait = model.waits; wait < model.waits + model.wait_count;
         wait++) {
        const char *site = stack_site(model.setup.stacks, wait->at.stack);

        str_appendf(&finding.why, "%.*s%s%s", (int)(wait->end - done), model.stall_lines + done,
                    site ? " at " : "", site ?: "");
        done = wait->end;
        mark(&finding, "waiting", wait->at);
    }
    if (model.threads_waiting > MOST_THREADS_LISTED)
        explain(&finding, "and %zu more threads", model.threads_waiting - MOST_THREADS_LISTED);
    str_appendf(&finding.why, "%s", model.stall_lines ? model.stall_lines + done : "");
    if (model.qps_listed > MOST_QPS_LISTED)
        explain(&finding, "and %zu more QPs", model.qps_listed - MOST_QPS_LISTED);
    if (model.failed.event)
        finding.severity = SEVERITY_WARNING;
    report(&finding);
    if (model.setup.on)
        find_hang_causes(FIELDS(stalled)->proved);
    if (!model.failed.event)
        model.failed = model.here;
}
