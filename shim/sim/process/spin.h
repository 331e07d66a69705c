/*
 * The thread's side of a spin proof.
 *
 * A thread that spins on memory makes no call, so it would never hand off. The watchdog interrupts
 * it, and it is then single-stepped while the supervisor looks for a cycle (sim/os/x86_64/spin.c).
 * A loop that has been proved once gets a breakpoint on its back edge, which makes each round an
 * idle call from then on. --yield-at names such edges in advance.
 *
 * The watchdog runs on real time, so a proof that fails must leave no trace in the run.
 */
#ifndef SHIM_SIM_PROCESS_SPIN_H
#define SHIM_SIM_PROCESS_SPIN_H

#include <signal.h>

void on_watchdog_signal(int signal, siginfo_t *info, void *context);
void on_trap_signal(int signal, siginfo_t *info, void *context);
void spin_stop_stepping(ucontext_t *context);

/* Sets breakpoints on those --yield-at edges that are in newly mapped code. */
void spin_set_yield_points(void);

#endif
