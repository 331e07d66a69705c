/*
 * Sleeps and timed waits that run out. sim/sched/housekeeping.h says what the supervisor makes of
 * them: a run in which they are all that happens may be hung.
 */
#ifndef SHIM_SIM_PROCESS_TIMEOUTS_H
#define SHIM_SIM_PROCESS_TIMEOUTS_H

#include <stdbool.h>

struct trapped_call;

void timeouts_note_call(const struct trapped_call *call, long result); /* after each system call */
void timeouts_note_clock_read(void);

/* The thread counts its timeouts, and has not yet had more than a program would wait for. */
bool timeouts_are_counted(void);

#endif
