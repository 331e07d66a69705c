/*
 * Virtual time, as the running thread spends it. Calls have fixed costs, and computing is free.
 *
 * The supervisor gives the thread a deadline. Until then the thread moves the clock by itself, with
 * no hand-off, and then it yields. It may bring the deadline forward, but never puts it back.
 * idle.h has the rules for calls that only wait.
 */
#ifndef SHIM_SIM_PROCESS_VIRTUAL_TIME_H
#define SHIM_SIM_PROCESS_VIRTUAL_TIME_H

#include <stdint.h>

/* For a call that had an effect. It ends the thread's idle run. */
void vtime_spend(uint64_t cost_ns);

/* For a call that counts neither as work nor as waiting. */
void vtime_advance(uint64_t cost_ns);

/* Brings the deadline near, because the thread has given the supervisor something to do. */
void timeslice_shorten(void);

/* The thread may now store what a poller of its host waits for. The next hand-off wakes those. */
void timeslice_note_work(void);

#endif
