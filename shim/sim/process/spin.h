/*
 * The thread's side of a spin proof.
 *
 * A thread that spins on memory makes no call, so it would never hand off. The watchdog interrupts
 * it, and it is then single-stepped while the supervisor looks for a cycle (sim/os/x86_64/spin.c).
 * A loop that is found to wait gets breakpoints (loops.h), which make each round an idle call from
 * then on. A breakpoint in code that looks like a wait starts the same steps.
 *
 * The watchdog runs on real time, so a proof that fails must leave no trace in the run.
 */
#ifndef SHIM_SIM_PROCESS_SPIN_H
#define SHIM_SIM_PROCESS_SPIN_H

#include <signal.h>
#include <stdint.h>

void on_watchdog_signal(int signal, siginfo_t *info, void *context);
void on_trap_signal(int signal, siginfo_t *info, void *context);
void spin_stop_stepping(ucontext_t *context);

/* Has the code stepped that follows the current call, which must not hand off any more. */
void spin_look_ahead(void);

/* Sets breakpoints in the loops of newly mapped code, where the supervisor wants any. */
void spin_set_yield_points_in(uint64_t start, uint64_t length);
void spin_set_yield_points(void); /* in the range of the last machine_code_mapped() */

#endif
