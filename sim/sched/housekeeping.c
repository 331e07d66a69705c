#include "sim/core/journal.h"
#include "sim/sched/state.h"

enum {
    /* So many timeouts are a standstill if they took STANDSTILL_NS. They cost about a second. */
    STANDSTILL_WEIGHT = TIMEOUT_WEIGHT << 14,
    /* So many are one in any case. */
    QUICK_STANDSTILL_WEIGHT = TIMEOUT_WEIGHT << 17,
    /* After so many, more delays would find nothing, and only make the plan long. */
    SEEDED_WEIGHT = TIMEOUT_WEIGHT << 10,
    /* A timer is late by at most this fraction of the standstill. */
    LATENESS_DIVISOR = 1024,

    /* The grace ends after so many timeslices and timeouts if they took GRACE_NS, or else these. */
    GRACE_WEIGHT = TIMEOUT_WEIGHT << 13,
    QUICK_GRACE_WEIGHT = TIMEOUT_WEIGHT << 17,
};

#define STANDSTILL_NS (120 * SECOND) /* longer than programs wait by counting, as a rule */
#define HUNG_NS (3600 * SECOND)      /* a time limit that comes sooner proves nothing */
#define GRACE_NS (120 * SECOND)      /* enough for the retries of a QP and of the CM to run out */

void housekeeping_progress(struct sched *sched)
{
    struct housekeeping *state = &sched->housekeeping;

    state->actions = journal_actions(sched->run);
    state->since_ns = now(sched->run);
    state->weight = 0;
}

static void add_weight(struct sched *sched, uint64_t weight)
{
    if (sched->housekeeping.actions != journal_actions(sched->run))
        housekeeping_progress(sched);
    sched->housekeeping.weight += weight;
}

void housekeeping_account(struct sched *sched, const struct timeslice *slice)
{
    struct housekeeping *state = &sched->housekeeping;

    add_weight(sched, slice->timeout_weight);
    if (slice->wrote)
        housekeeping_progress(sched);
    if (state->failed) {
        state->grace_weight += MAX(slice->timeout_weight, TIMEOUT_WEIGHT);
    } else if (result_verdict(sched->run) != VERDICT_PASS && !sched_has_driver(sched->run)) {
        state->failed = true;
        state->failed_at_ns = now(sched->run);
    }
}

void housekeeping_timer_fires(struct sched *sched)
{
    add_weight(sched, TIMEOUT_WEIGHT);
}

static uint64_t weight_of(const struct sched *sched)
{
    return sched->housekeeping.actions == journal_actions(sched->run) ? sched->housekeeping.weight
                                                                      : 0;
}

static uint64_t length_ns(const struct sched *sched)
{
    return now(sched->run) - sched->housekeeping.since_ns;
}

bool housekeeping_is_all(const struct sched *sched)
{
    return weight_of(sched) >= SEEDED_WEIGHT;
}

bool housekeeping_standstill(const struct sched *sched)
{
    return weight_of(sched) >=
           (length_ns(sched) >= STANDSTILL_NS ? STANDSTILL_WEIGHT : QUICK_STANDSTILL_WEIGHT);
}

/* A thread that is in one long sleep is asleep, and not hung. */
bool housekeeping_hung(const struct sched *sched)
{
    const struct process *process;
    const struct thread *thread;

    TAILQ_FOREACH (process, &sched->processes, link)
        TAILQ_FOREACH (thread, &process->threads, in_process)
            if (thread->state == THREAD_BLOCKED && timer_armed(&thread->timer) &&
                thread->request.kind == REQUEST_WAIT && thread->request.wait.reason == WAIT_SLEEP &&
                thread->timer.due_ns - thread->since_ns > HUNG_NS)
                return false;
    return housekeeping_standstill(sched) && length_ns(sched) >= HUNG_NS;
}

uint64_t housekeeping_skip_to(const struct sched *sched)
{
    const struct run *run = sched->run;
    const struct process *process;
    const struct thread *thread;

    if (!housekeeping_standstill(sched))
        return 0;

    uint64_t until_ns =
        MIN(now(run) + length_ns(sched) / LATENESS_DIVISOR, run->config->time_limit_ns);

    for (size_t i = 1; i <= run->timeline.count; i++)
        if (run->timeline.heap[i]->external)
            until_ns = MIN(until_ns, run->timeline.heap[i]->due_ns);
    TAILQ_FOREACH (process, &sched->processes, link)
        TAILQ_FOREACH (thread, &process->threads, in_process)
            if (thread->request.counts_timeouts && timer_armed(&thread->timer))
                until_ns = MIN(until_ns, thread->timer.due_ns);
    return until_ns;
}

bool housekeeping_grace_is_over(const struct sched *sched)
{
    const struct housekeeping *state = &sched->housekeeping;

    return state->grace_weight >=
           (now(sched->run) - state->failed_at_ns >= GRACE_NS ? GRACE_WEIGHT : QUICK_GRACE_WEIGHT);
}
