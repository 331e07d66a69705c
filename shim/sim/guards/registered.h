/*
 * Trapping the CPU's accesses to registered memory, in the runs that look for DMA races. Each is
 * recorded as a `memory_access` observation, and the supervisor judges them.
 *
 * Such a run watches no posted buffers, and the buffers_*() functions of guards.h call these.
 */
#ifndef SHIM_SIM_GUARDS_REGISTERED_H
#define SHIM_SIM_GUARDS_REGISTERED_H

#include "shim/sim/guards/guards.h"

/* registered.c. The first three are for other folders, and are called in every run. */
void registered_after_event(const struct event *event); /* of a verbs call */
void registered_after_syscall(long number, const long *args, long result);
void registered_after_spin(void); /* the thread goes back into a loop that makes no call */

void registered_protect(void);
void registered_expose(void);
void registered_release(uintptr_t start, uint64_t length);
bool registered_touched(uintptr_t address, ucontext_t *context);
bool registered_step_done(ucontext_t *context);

/* access_log.c. Accesses of one instruction that follow each other in memory share an event. */
bool access_log_extend(uintptr_t pc, uintptr_t start, uint64_t length, bool writing);
void access_log_add(uintptr_t pc, uintptr_t start, uint64_t length, bool writing); /* unwinds */
void access_log_close(void);  /* other records may follow, so no event may grow any more */
void access_log_forget(void); /* in the child of a fork */

/* segments.c */
void segment_attached(long id, uintptr_t start);
void segment_detached(uintptr_t start);
bool range_is_in_segment(uintptr_t start, uint64_t length);

/* buffers.c. Whether the range is one whose pages must not, or cannot, be protected. */
bool range_shares_stack_or_tls(uintptr_t start, uint64_t length);
bool range_is_writable(uintptr_t start, uint64_t length);
bool thread_only_polls(void);

#endif
