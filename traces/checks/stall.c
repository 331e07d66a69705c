#include "traces/checks/stall.h"

#include "traces/checks/cause.h"
#include "traces/checks/hangs.h"
#include "traces/checks/phrases.h"
#include "traces/symbols.h"

/* A stall's finding lists this many, and counts the rest, so that it stays readable. */
enum { MAX_GROUPS_LISTED = 64, MAX_THREADS_NAMED = 4, MAX_QPS_LISTED = 16 };

/* The `stalled` field of a `qp_state` event is 0, this, or any other number for RNR retries. */
enum { STALLED_NO_RESPONSE = 1 };

/* The threads of one host that wait in the same way, with the same stack. */
struct wait_group {
    struct event_location threads[MAX_THREADS_NAMED];
    size_t count;
    uint64_t how;
    char *words;    /* of the first */
    bool uses_rdma; /* one of them has made such a call */
};

struct stall {
    struct wait_group groups[MAX_GROUPS_LISTED];
    char *qp_lines;
    size_t group_count, threads_waiting, threads_left_out, qps_listed;
};

struct stall *stall_new(void)
{
    return NEW(struct stall);
}

void stall_free(struct stall *stall)
{
    for (size_t i = 0; i < stall->group_count; i++)
        free(stall->groups[i].words);
    free(stall->qp_lines);
    free(stall);
}

size_t stall_thread_count(const struct stall *stall)
{
    return stall->threads_waiting;
}

/* NULL if there are too many. */
static struct wait_group *group_for(struct checks *checks, uint64_t how)
{
    struct stall *stall = checks->stall;
    struct wait_group *group = stall->groups;

    for (; group < stall->groups + stall->group_count; group++)
        if (checks->here.stack && group->threads->stack == checks->here.stack &&
            group->threads->host == checks->here.host && group->how == how)
            return group;
    if (stall->group_count == MAX_GROUPS_LISTED)
        return NULL;
    stall->group_count++;
    *group = (struct wait_group){.how = how, .words = xasprintf("%s", checks->event->text ?: "")};
    return group;
}

void on_waiting(struct checks *checks)
{
    struct model_thread *thread = checks->thread;
    struct wait_group *group = group_for(checks, AS(waiting, checks->event)->how);

    thread->waiting = *AS(waiting, checks->event);
    thread->waits_at = checks->here;
    thread->in_stall = true;
    checks->stall->threads_waiting++;
    checks->stall->threads_left_out += !group;
    if (!group)
        return;
    if (group->count < MAX_THREADS_NAMED)
        group->threads[group->count] = checks->here;
    group->count++;
    group->uses_rdma |= thread->last_call || thread->call;
}

void on_qp_state(struct checks *checks)
{
    const struct qp_state_fields *state = AS(qp_state, checks->event);
    struct model_qp *qp = model_find_qp(checks, state->qpn);

    if (qp)
        qp->awaits_response = state->sends;
    if (checks->stall->qps_listed++ < MAX_QPS_LISTED)
        str_appendf(&checks->stall->qp_lines,
                    "\nhost%u qp %" PRIu64 " (0x%" PRIx64 ") is in %s with %s and %s outstanding%s",
                    checks->here.host, state->ordinal, state->qpn, name_of("state", state->state),
                    counted(state->sends, "send"), counted(state->receives, "receive"),
                    !state->stalled ? ""
                    : state->stalled == STALLED_NO_RESPONSE
                        ? ", and retries for ever because the peer does not answer"
                        : ", and retries for ever because the peer has no receive posted");
}

static void describe_group(struct checks *checks, struct finding *finding,
                           const struct wait_group *group)
{
    const struct event_location *first = group->threads;
    const char *site = stack_site(checks->config.stacks, first->stack);

    finding_explain(finding, "host%u%s %s%s%s", first->host,
                    first->thread ? phrase(" thread %s", thread_text(checks, *first)) : ":",
                    group->words, site ? " at " : "", site ?: "");
    for (size_t i = 1; i < MIN(group->count, MAX_THREADS_NAMED); i++)
        str_appendf(&finding->why, "%s%s",
                    i > 1              ? ", "
                    : group->count > 2 ? "; so do threads "
                                       : "; so does thread ",
                    thread_text(checks, group->threads[i]));
    if (group->count > MAX_THREADS_NAMED)
        str_appendf(&finding->why, " and %zu more", group->count - MAX_THREADS_NAMED);
}

/* A JVM has some twenty threads of its own. One that spins may hold up the program, so it is shown.
 */
static bool is_idle_runtime(struct checks *checks, const struct wait_group *group)
{
    return group->how != WAITING_SPINS && group->how != WAITING_POLLS &&
           stack_is_runtime_only(checks->config.stacks, group->threads->stack);
}

void on_stalled(struct checks *checks)
{
    const struct stall *stall = checks->stall;
    bool proved = AS(stalled, checks->event)->proved;
    struct finding finding = finding_draft(proved ? CHECK_HANG : CHECK_TIMEOUT, checks->here, "%s",
                                           checks->event->text ?: "");
    size_t runtime_threads = 0;

    for (size_t i = 0; i < stall->group_count; i++) {
        if (is_idle_runtime(checks, &stall->groups[i]))
            runtime_threads += stall->groups[i].count;
        else
            describe_group(checks, &finding, &stall->groups[i]);
    }
    if (runtime_threads)
        finding_explain(&finding, "and %s inside the runtime, with no frame of the program",
                        counted(runtime_threads, "more thread"));
    /* Only a few stacks are shown, and threads that have used RDMA are the likeliest to matter. */
    for (int uses_rdma = 1; uses_rdma >= 0; uses_rdma--)
        for (size_t i = 0; i < stall->group_count; i++)
            if (stall->groups[i].uses_rdma == uses_rdma &&
                !is_idle_runtime(checks, &stall->groups[i]))
                finding_relate(&finding, "waiting", stall->groups[i].threads[0]);
    if (stall->threads_left_out)
        finding_explain(&finding, "and %zu more threads", stall->threads_left_out);
    str_appendf(&finding.why, "%s", stall->qp_lines ?: "");
    if (stall->qps_listed > MAX_QPS_LISTED)
        finding_explain(&finding, "and %zu more QPs", stall->qps_listed - MAX_QPS_LISTED);
    if (checks->first_failure.event)
        finding.severity = SEVERITY_WARNING;
    finding_report(checks, &finding);
    checks->stalled = checks->here;
    checks->stall_proved = proved;
    if (checks->config.enabled)
        find_hang_causes(checks, proved);
    note_failure(checks, NULL);
}
