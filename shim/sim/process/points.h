/*
 * Scheduling points, at which a seed or a forced choice may delay a thread: before and after verbs
 * calls, lock calls (locks.c) and some system calls, and at instructions (preemption.h).
 * shim/strategy decides which a seed picks.
 *
 * Reaching a point takes no virtual time, and a request that gets no delay leaves no trace in the
 * run. A point that the strategy does not consider is never picked, but can still be forced.
 */
#ifndef SHIM_SIM_PROCESS_POINTS_H
#define SHIM_SIM_PROCESS_POINTS_H

#include "shim/strategy/points.h"

extern bool choosing;    /* the run has a seed or forced choices; if not, there are no points */
extern bool has_threads; /* the process has started a second thread at some time */

struct trapped_call;

/* `address` and `frame` are the caller's return address and its position in the stack. */
void point_reach(enum side side, unsigned point, uintptr_t address, uintptr_t frame,
                 bool considered);
void point_at_verbs_call(enum side side);
void point_at_syscall(enum side side, const struct trapped_call *call, bool on_virtual_fd);

bool point_may_be_forced(enum side side, unsigned point, uint64_t ordinal);

/* After a system call that succeeded, since it may be a step in loading a library. */
void points_adopt_code(const struct trapped_call *call, long result);

/* Redirects the lock calls of libraries that have been loaded since the last time. */
void locks_adopt_libraries(void);
void locks_code_mapped(uintptr_t address);
bool in_lock_wrapper(uintptr_t address);

void points_forget_threads(void); /* in the child of a fork, which has none of the others */

#endif
