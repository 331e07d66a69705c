#include "traces/checks/cause.h"

#include "traces/checks/phrases.h"
#include "traces/symbols.h"

/* A pattern that comes more often than this is the program's design, and no accident. */
enum { MAX_ACCIDENTS = 3 };

/* It bounds the memory of a run with very many processes. Later ones count as still running. */
enum { MAX_ENDED_KEPT = 1024 };

struct ended_process {
    uint32_t number;
    uint64_t event;
    bool succeeded;
};

#define EACH_FINDING(checks, finding)                             \
    for (struct finding **at_ = (checks)->findings.all, *finding; \
         at_ < (checks)->findings.all + (checks)->findings.count && (finding = *at_); at_++)

void note_success(struct checks *checks, const struct model_qp *qp, const struct model_wr *wr)
{
    struct host_fate *fate = &checks->host->fate;

    fate->posted[fate->successes++ % WRS_THAT_SHOW_PROGRESS] = wr->posted.event;
    fate->last_success_ns = checks->here.time_ns;
    fate->working_qp = MAX(fate->working_qp, qp->to_rtr.event);
    if (fate->told.event && wr->posted.event > fate->told.event)
        fate->told = (struct event_location){0};
}

void note_error_told(struct checks *checks, const char *call, const char *error)
{
    struct host_fate *fate = &checks->host->fate;

    if (!checks->last_fault || fate->told.event)
        return;
    fate->told = checks->here;
    snprintf(fate->error, sizeof(fate->error), "%s gave %s", call, error);
}

void note_death(struct checks *checks, struct finding *crash)
{
    struct host_fate *fate = &checks->host->fate;

    /* A shell that passes on its child's status adds nothing. */
    if (fate->failed || (!crash && !checks->process->sanitizer_reported &&
                         !checks->process->objects.count && !checks->thread->last_call))
        return;
    fate->death = checks->here;
    fate->last_call = checks->thread->last_call;
    fate->crash = crash;
}

void note_process_exit(struct checks *checks)
{
    const struct process_exit_fields *exit = AS(process_exit, checks->event);

    if (checks->ended_count == MAX_ENDED_KEPT)
        return;
    EACH_FINDING(checks, finding)
    {
        if (finding->process == checks->process->number) {
            APPEND(checks->ended, checks->ended_count,
                   (struct ended_process){finding->process, checks->here.event,
                                          !exit->exit && !exit->signal});
            return;
        }
    }
}

void note_failure(struct checks *checks, struct model_host *host)
{
    if (host)
        host->fate.failed = true;
    if (checks->first_failure.event)
        return;
    checks->first_failure = checks->here;
    checks->failed_host = host;
}

static bool has_worked_since(const struct model_host *host, uint64_t event)
{
    for (size_t i = 0; i < WRS_THAT_SHOW_PROGRESS; i++)
        if (host->fate.posted[i] <= event)
            return false;
    return true;
}

static bool harms_data(const struct checks *checks, enum check kind)
{
    switch (kind) {
    case CHECK_SEND_BUFFER_CHANGED:
    case CHECK_BUFFER_WRITTEN:
    case CHECK_EARLY_READ:
    case CHECK_STALE_REGISTRATION:
    case CHECK_STALE_MESSAGE:
    case CHECK_RELAXED_ORDER:
    case CHECK_INHERITED_REGION:
    case CHECK_BUFFER_REUSED:
    case CHECK_UNDEFINED_GRH:
    case CHECK_PSN_MISMATCH:
        return true;
    default:
        return kind == CHECK_INJECTED_FAULT && checks->has_silent_fault;
    }
}

static bool went_with_its_process(const struct checks *checks, const struct finding *finding,
                                  const struct model_host *host)
{
    for (const struct ended_process *ended = checks->ended;
         ended < checks->ended + checks->ended_count; ended++)
        if (ended->number == finding->process)
            return host->fate.opened > ended->event ||
                   (ended->succeeded && host == checks->failed_host);
    return false;
}

static bool was_got_over(struct checks *checks, const struct finding *finding)
{
    const struct model_host *host = model_get_host(checks, finding->at.host);
    bool connecting = finding->kind == CHECK_NO_LISTENER || finding->kind == CHECK_CONNECT_FAILED ||
                      finding->kind == CHECK_CM_ADDRESS || finding->kind == CHECK_CONNECT_RESENT;

    if (harms_data(checks, finding->kind) || is_only_a_symptom(finding->kind))
        return false;
    /* Discarded work stays lost when the QP is connected again. */
    if (finding->kind != CHECK_WORK_DISCARDED && host->fate.working_qp > finding->latest)
        return true;
    return (connecting && host->fate.established > finding->latest) ||
           went_with_its_process(checks, finding, host) ||
           (checks->failed_host && has_worked_since(checks->failed_host, finding->latest));
}

static bool directly_precedes_failure(const struct checks *checks, const struct finding *finding)
{
    const struct model_host *host = checks->failed_host;

    if (!host)
        return finding->latest >= checks->first_failure.event;
    return finding->at.host == host->number &&
           finding->latest >= (host->fate.death.event ? host->fate.last_call : host->last_call);
}

static void lower_ranks(struct checks *checks)
{
    EACH_FINDING(checks, finding)
    {
        if (was_got_over(checks, finding) ||
            (finding->rank == RANK_SYMPTOM && !directly_precedes_failure(checks, finding)) ||
            (finding->kind == CHECK_BUFFER_REUSED && finding->count > MAX_ACCIDENTS))
            finding->rank = RANK_NONE;
    }
}

/* The finding of the rule that fired last, if the programs have not got over it. */
static const struct finding *standing_fault(const struct checks *checks)
{
    EACH_FINDING(checks, finding)
    if (finding->kind == CHECK_INJECTED_FAULT && finding->rank &&
        finding->key == checks->last_fault->rule + 1)
        return finding;
    return NULL;
}

static struct finding draft_crashed_over(const struct host_fate *fate, const char *fault)
{
    struct finding finding = finding_draft(CHECK_MISHANDLED_FAULT, fate->death,
                                           "%s, after the injected %s", fate->crash->what, fault);

    finding_explain(&finding, "Before that, %s.", fate->error);
    finding_relate(&finding, "crashed", fate->death);
    finding_relate(&finding, "error given", fate->told);
    return finding;
}

/* The host that has most to answer for: one that was told, or else one that could have known. */
static const struct model_host *waiting_host(const struct checks *checks)
{
    const struct model_host *best = NULL;
    const struct model_thread *thread;
    int best_score = 0;

    TAILQ_FOREACH (thread, &checks->threads, link) {
        const struct host_fate *fate = &thread->host->fate;
        int score = fate->told.event ? 4 : *fate->unread ? 3 : thread->last_call ? 2 : 1;

        if (thread->in_stall && score > best_score) {
            best = thread->host;
            best_score = score;
        }
    }
    return best;
}

static struct finding draft_hung_over(const struct checks *checks, const struct model_host *host,
                                      const char *fault)
{
    struct event_location at = checks->stalled;
    const struct model_thread *thread;

    at.host = host->number;

    struct finding finding =
        finding_draft(CHECK_MISHANDLED_FAULT, at, "The program %s, after the injected %s",
                      checks->stall_proved ? "waits for ever" : "still runs at the limit", fault);

    if (host->fate.told.event)
        finding_explain(&finding, "It went on although %s.", host->fate.error);
    else if (*host->fate.unread)
        finding_explain(&finding, "%s would have told it, and nobody reads that.",
                        host->fate.unread);
    else
        finding_explain(&finding, "No call, completion or event of this host reported an error.");
    finding_relate(&finding, "error given", host->fate.told);
    TAILQ_FOREACH (thread, &checks->threads, link)
        if (thread->host == host && thread->in_stall && thread->last_call)
            finding_relate(&finding, "waiting", thread->waits_at);
    return finding;
}

static const struct model_host *host_crashed_over_error(const struct checks *checks)
{
    const struct model_host *host, *first = NULL;

    TAILQ_FOREACH (host, &checks->hosts, link)
        if (host->fate.failed && host->fate.crash && host->fate.told.event &&
            (!first || host->fate.death.event < first->fate.death.event))
            first = host;
    return first;
}

/* What the fault did is context from here on, and so are the hazards from before it. */
static void set_fault_aside(struct checks *checks)
{
    EACH_FINDING(checks, finding)
    if (finding->kind == CHECK_INJECTED_FAULT ||
        (finding->rank == RANK_HAZARD && finding->latest < checks->last_fault->at.event))
        finding->rank = RANK_NONE;
}

static void check_fault_handling(struct checks *checks)
{
    const struct finding *fault = standing_fault(checks);
    const struct model_host *crashed = host_crashed_over_error(checks),
                            *waiting = checks->stalled.event ? waiting_host(checks) : NULL;
    struct finding finding;

    if (fault && crashed) {
        finding = draft_crashed_over(&crashed->fate, checks->last_fault->kind);
    } else if (fault && waiting &&
               (waiting->fate.told.event || (checks->stall_proved && !checks->has_silent_fault))) {
        finding = draft_hung_over(checks, waiting, checks->last_fault->kind);
    } else {
        return;
    }
    finding_explain(&finding, "On host%u: %s.%s", fault->at.host, fault->what, fault->why ?: "");
    if (finding.at.event <= checks->first_failure.event)
        set_fault_aside(checks);
    finding.rank = RANK_HAZARD;
    finding_report(checks, &finding);
}

/* The cause is often all that is read, so it also says what came before it and after it. */
static void add_context(struct checks *checks, struct finding *cause)
{
    const struct model_fault *fault = checks->last_fault;
    const struct host_fate *fate = checks->failed_host ? &checks->failed_host->fate : NULL;

    if (cause->kind == CHECK_MISHANDLED_FAULT)
        return;
    if (fault && fault->at.event < cause->at.event && cause->kind != CHECK_INJECTED_FAULT)
        finding_explain(cause,
                        "Earlier, rule %" PRIu64 " injected %s, on host%u at event %" PRIu64 ".",
                        fault->rule, fault->kind, fault->at.host, fault->at.event);
    if (fate && fate->crash && fate->crash != cause && !fate->crash->suppressed &&
        fate->death.event > cause->at.event) {
        const char *site = stack_site(checks->config.stacks, fate->death.stack);

        finding_explain(cause, "Then, on host%u: %s%s%s.", fate->death.host, fate->crash->what,
                        site ? ", at " : "", site ?: "");
        finding_relate(cause, "then crashed", fate->death);
    }
}

void conclude_cause(struct checks *checks, uint64_t failure_event, enum cause_rank least)
{
    lower_ranks(checks);
    if (checks->last_fault && checks->first_failure.event)
        check_fault_handling(checks);
    findings_suppress(&checks->findings, &checks->config);
    findings_conclude(&checks->findings, failure_event, least);
    findings_pair_hosts(&checks->findings, checks->config.stacks);
    if (checks->findings.cause)
        add_context(checks, checks->findings.cause);
}
