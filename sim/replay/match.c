#include "sim/replay/match.h"

#include <inttypes.h>
#include <signal.h>

#include "traces/checks/stop_signals.h"
#include "traces/names.h"

/* More than the code of any inline function of verbs.h that calls the provider. */
enum { INLINE_VERB_BYTES = 96 };

#define EACH(type, item, array, count)                                            \
    for (const struct type *item = (array); (item) && (item) < (array) + (count); \
         (item)++) // NOLINT(bugprone-macro-parentheses)

static bool is_from_outside(const struct ending *ending)
{
    return ending->signal == SIGKILL || signal_asks_to_stop(ending->signal);
}

static bool is_bad(const struct ending *ending)
{
    return (ending->exit || ending->signal) && !is_from_outside(ending);
}

/* A host of 0 stands for any. */
static const struct ending *first_bad_ending(const struct run_summary *summary, uint32_t host)
{
    EACH(ending, ending, summary->endings, summary->ending_count)
    if (is_bad(ending) && (!host || ending->host == host))
        return ending;
    return NULL;
}

bool host_has_ended(const struct run_summary *summary, uint32_t host)
{
    bool has_ended = false;

    /* The parent of a daemon ends at once, so a later signal from outside counts for more. */
    EACH(ending, ending, summary->endings, summary->ending_count)
    if (ending->host == host)
        has_ended = !is_from_outside(ending);
    return has_ended && !run_summary_host(summary, host).has_unended_command;
}

static uint32_t first_unended_host(const struct run_summary *summary)
{
    for (uint32_t host = 1; host <= summary->host_count; host++)
        if (run_summary_host(summary, host).is_recorded && !host_has_ended(summary, host))
            return host;
    return 0;
}

static const struct failed_op *first_error(const struct run_summary *summary, uint32_t host)
{
    EACH(failed_op, op, summary->failures, summary->failure_count)
    if ((op->call || op->error != STATUS_NEVER_COMPLETED) && (!host || op->host == host))
        return op;
    return NULL;
}

/* An unfinished WR is the failure only if nothing else is: any failure leaves some behind. */
static const struct failed_op *main_failure(const struct run_summary *summary)
{
    const struct failed_op *error = first_error(summary, 0);

    if (!first_bad_ending(summary, 0) && !first_unended_host(summary))
        return NULL;
    if (error || first_bad_ending(summary, 0))
        return error;
    EACH(failed_op, op, summary->failures, summary->failure_count)
    if (!host_has_ended(summary, op->host))
        return op;
    return NULL;
}

bool has_failed_op(const struct run_summary *summary, const struct failed_op *like)
{
    EACH(failed_op, op, summary->failures, summary->failure_count)
    if (op->host == like->host && op->call == like->call && op->error == like->error &&
        op->wr.receive == like->wr.receive &&
        (op->wr.receive || op->wr.opcode == like->wr.opcode) &&
        may_be_same_site(op->site, like->site))
        return true;
    return false;
}

static bool has_ending(const struct run_summary *summary, const struct ending *like, bool at_site)
{
    EACH(ending, ending, summary->endings, summary->ending_count)
    if (ending->host == like->host && ending->signal == like->signal &&
        (like->signal || ending->exit == like->exit) &&
        (!at_site || may_be_same_site(ending->site, like->site)))
        return true;
    return false;
}

static bool has_last_call(const struct run_summary *summary, const struct call_mark *like)
{
    EACH(call_mark, call, summary->last_calls, summary->thread_count)
    if (call->host == like->host && call->kind == like->kind && call->result == like->result &&
        may_be_same_site(call->site, like->site))
        return true;
    return false;
}

static char *describe_op(const struct failed_op *op)
{
    const char *what = op->wr.receive ? "receive" : "request";

    if (op->call)
        return xasprintf("%s failed with %s on host%u", event_rows[op->call].name,
                         name_of("errno", op->error), op->host);
    if (op->error == STATUS_NEVER_COMPLETED)
        return xasprintf("a %s on qp %u of host%u never completed", what, op->wr.qp, op->host);
    return xasprintf("a %s on qp %u of host%u ended in IBV_WC_%s", what, op->wr.qp, op->host,
                     name_of("status", op->error));
}

static char *describe_ending(const struct ending *ending)
{
    return xasprintf("host%u ended with %s %" PRIu64, ending->host,
                     ending->signal ? "signal" : "status", ending->signal ?: ending->exit);
}

uint64_t event_of_failure(const struct run_summary *recorded)
{
    const struct failed_op *op = main_failure(recorded);

    if (op && (op->call || op->error != STATUS_NEVER_COMPLETED))
        return op->event;
    return first_bad_ending(recorded, 0) ? first_bad_ending(recorded, 0)->event : UINT64_MAX;
}

bool ends_badly_after(const struct run_summary *recorded, uint64_t event)
{
    return first_unended_host(recorded) && event_of_failure(recorded) > event &&
           event_of_failure(recorded) != UINT64_MAX;
}

char *describe_failure(const struct run_summary *recorded)
{
    if (main_failure(recorded))
        return describe_op(main_failure(recorded));
    if (first_bad_ending(recorded, 0))
        return describe_ending(first_bad_ending(recorded, 0));
    if (first_unended_host(recorded))
        return xasprintf("host%u hung, or was killed", first_unended_host(recorded));
    return NULL;
}

/* A status alone has many causes. Other threads may be anywhere, so one in the same place will do.
 */
static char *missing_from_exit(const struct run_summary *recorded,
                               const struct run_summary *replayed, const struct ending *ending)
{
    const struct call_mark *last = NULL;

    EACH(call_mark, call, recorded->last_calls, recorded->thread_count)
    {
        if (call->host != ending->host)
            continue;
        if (has_last_call(replayed, call))
            return NULL;
        last = call;
    }
    return last ? xasprintf("host%u ended after another call, %s", ending->host,
                            event_rows[last->kind].name)
                : NULL;
}

/* An inline verb reads its object in the caller's own code, and any of those reads may fault. */
static bool is_in_same_verb(struct site a, struct site b)
{
    return a.callers == b.callers &&
           MAX(a.offset, b.offset) - MIN(a.offset, b.offset) <= INLINE_VERB_BYTES;
}

/* An abort has many causes, so it counts only within that very call. */
static bool is_crash_of_freed_use(const struct run_summary *replayed, const struct ending *crash)
{
    EACH(ending, use, replayed->freed_uses, replayed->freed_use_count)
    {
        bool is_same_build = use->site.build == crash->site.build;

        if (use->host != crash->host)
            continue;
        if (crash->signal == SIGABRT
                ? is_same_build && is_same_site(use->site, crash->site)
                : (crash->signal == SIGSEGV || crash->signal == SIGBUS) &&
                      (!is_same_build || is_in_same_verb(use->site, crash->site)))
            return true;
    }
    return false;
}

static bool can_compare_sites(const struct run_summary *replayed, const struct ending *like)
{
    EACH(ending, ending, replayed->endings, replayed->ending_count)
    if (like->site.build && ending->host == like->host && ending->site.build == like->site.build)
        return true;
    return false;
}

static char *missing_from_endings(const struct run_summary *recorded,
                                  const struct run_summary *replayed)
{
    char *missing = NULL;

    EACH(ending, ending, recorded->endings, recorded->ending_count)
    {
        const struct failed_op *error = first_error(recorded, ending->host);
        bool is_the_failure = ending == first_bad_ending(recorded, 0) && !main_failure(recorded);

        if (missing || !is_bad(ending))
            continue;
        if (error && !has_failed_op(replayed, error))
            missing = describe_op(error);
        /* Killing one process of a hang often ends its peers. In the replay they still hang. */
        else if (is_crash_of_freed_use(replayed, ending) ||
                 (replayed->is_stalled && !host_has_ended(replayed, ending->host) &&
                  first_unended_host(recorded) && main_failure(recorded)))
            continue;
        else if (!has_ending(replayed, ending, false))
            missing = describe_ending(ending);
        else if (!has_ending(replayed, ending, ending->signal || is_the_failure))
            missing = xasprintf("host%u ended at another site", ending->host);
        else if (is_the_failure && (!ending->signal || !can_compare_sites(replayed, ending)))
            missing = missing_from_exit(recorded, replayed, ending);
    }
    return missing;
}

static char *missing_from_hang(const struct run_summary *recorded,
                               const struct run_summary *replayed)
{
    EACH(call_mark, call, recorded->last_calls, recorded->thread_count)
    {
        uint64_t completions = run_summary_host(recorded, call->host).completions;

        if (host_has_ended(recorded, call->host))
            continue;
        if (!replayed->is_stalled || !has_last_call(replayed, call))
            return xasprintf("host%u hung or was killed after %s", call->host,
                             event_rows[call->kind].name);
        if (!recorded->has_gap && completions != run_summary_host(replayed, call->host).completions)
            return xasprintf("host%u hung or was killed after %" PRIu64 " completions", call->host,
                             completions);
    }
    return replayed->is_stalled ? NULL : describe_failure(recorded);
}

static char *missing_from_success(const struct run_summary *recorded,
                                  const struct run_summary *replayed)
{
    EACH(ending, ending, recorded->endings, recorded->ending_count)
    if (!has_ending(replayed, ending, false))
        return describe_ending(ending);
    return NULL;
}

char *describe_missing(const struct run_summary *recorded, const struct run_summary *replayed)
{
    const struct failed_op *op = main_failure(recorded);
    const struct ending *first = first_bad_ending(recorded, 0);

    /* What comes after such a crash follows from it, and the simulated process does not crash. */
    if (first && (!op || op->event > first->event) && is_crash_of_freed_use(replayed, first))
        return NULL;
    if (op && (!has_failed_op(replayed, op) ||
               (op->error == STATUS_NEVER_COMPLETED && !op->call && !replayed->is_stalled)))
        return describe_op(op);
    if (op || first)
        return missing_from_endings(recorded, replayed);
    return first_unended_host(recorded) ? missing_from_hang(recorded, replayed)
                                        : missing_from_success(recorded, replayed);
}
