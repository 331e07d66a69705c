/*
 * Idle backoff: a busy-polling thread is descheduled, and virtual time skips ahead.
 *
 * An idle run is a sequence of calls that only waited: empty polls, clock reads, system calls that
 * found nothing to do, and rounds of a proved spin loop. Any call with an effect ends it. The
 * thread goes into an idle-sleep when its idle run reaches the deadline, or has cost too much real
 * time. The sleep grows with the time already waited, so a long wait takes few hand-offs. The
 * supervisor ends it early when something happens on the thread's host.
 *
 * While an injected delay lasts, the rounds of a loop that only repeats itself (repeats.h) are
 * accounted for without being run.
 *
 * Real time is estimated from counts and never measured, so all of this is deterministic.
 */
#ifndef SHIM_SIM_PROCESS_IDLE_H
#define SHIM_SIM_PROCESS_IDLE_H

#include "shim/abi/protocol.h"
#include "shim/sim/process/repeats.h"

/* How many direct polls a call is worth, if it is trapped or if the supervisor serves it. */
enum { WEIGHT_DIRECT = 1, WEIGHT_TRAPPED = 16, WEIGHT_FORWARDED = 64 };

struct idle_run {
    uint64_t length; /* the sum of its calls' weights */
    uint64_t since_ns;
    uint64_t length_at_clock_read, clock_reads, clock_steps;
    uint64_t rounds, rounds_since_ns; /* of a loop that counts, with no call between them */
    uint64_t cost;                    /* in real time, counted in direct polls */
    uint64_t cost_at_sleep;           /* what that was at the last idle-sleep */
    unsigned idleness;                /* enum idleness, since the last idle-sleep */
    bool polled;                      /* it has done more than read clocks */
    unsigned lock_calls;              /* those that were scheduling points */
    unsigned passive_calls;           /* since the last poll */
    bool read_tsc;                    /* which clock was read last, */
    bool pair_open;                   /* and whether the other has yet to show that instant */
    struct repeats repeats;
    uint8_t idle_points[(POINTS + 7) / 8]; /* a bit for each call that has found nothing to do */
};

static inline bool idle_at_point(const struct idle_run *run, unsigned point)
{
    return run->idle_points[point / 8] >> point % 8 & 1;
}

/* Accounts for a call that found nothing to do. The thread may go into an idle-sleep. */
void idle_poll(enum idleness idleness, unsigned weight);

/*
 * The fast path for one more empty ibv_poll_cq() of an idle run. It returns false, and does
 * nothing, if idle_poll() might sleep, or if the call is a scheduling point.
 */
bool idle_poll_fast(void);

/*
 * Accounts for a round of a loop that may give up, or that may be only a part of a wait. Its rounds
 * lengthen slowly, since a hundred of them may pass before it looks at what it waits for.
 */
void idle_counted_round(enum loop_kind kind);
bool idle_loop_may_run_out(enum loop_kind kind); /* it has been held back for long enough */

/* Accounts for a system call that changes nothing which another thread could wait for. */
void idle_passive_syscall(void);

/* Accounts for a clock read, and returns the time since the start of the run. */
uint64_t idle_read_clock(bool is_tsc, unsigned weight);

#endif
