/*
 * Runs that only timers keep going: a hang beside housekeeping, and the grace after a failure.
 *
 * A JVM or a server wakes up many times a second, so its run is never quiet. Progress is an event,
 * a write, or the end of a futex wait that had no timeout. After very many timeouts with no
 * progress, the run is at a standstill. Timers then fire later and later, as on a machine that is
 * suspended now and then, so that a few thousand steps reach the time limit. Each deadline that the
 * programs have set passes on the way. Only if none of them brings progress has the run hung.
 *
 * A thread that is seen to count its timeouts is never woken late, since its deadline is no time.
 * All of this is counted and none of it measured, so the verdict repeats.
 */
#ifndef SIM_SCHED_HOUSEKEEPING_H
#define SIM_SCHED_HOUSEKEEPING_H

#include "sim/sched/scheduler.h"

struct housekeeping {
    uint64_t actions;          /* journal_actions() when last seen */
    uint64_t since_ns, weight; /* of the time without progress, and of its timeouts */

    bool failed;
    uint64_t failed_at_ns, grace_weight;
};

void housekeeping_progress(struct sched *sched);
void housekeeping_account(struct sched *sched, const struct timeslice *slice);
void housekeeping_timer_fires(struct sched *sched); /* one that is not a thread's */

bool housekeeping_is_all(const struct sched *sched); /* for long enough to stop a seed's delays */
bool housekeeping_standstill(const struct sched *sched);
bool housekeeping_hung(const struct sched *sched); /* asked at the time limit */

/* Where no thread is ready, time may skip as far as this, past any timers. 0: it may not. */
uint64_t housekeeping_skip_to(const struct sched *sched);

bool housekeeping_grace_is_over(const struct sched *sched);

#endif
