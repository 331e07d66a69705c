/*
 * Preemption between instructions: scheduling points before and after an access to memory.
 *
 * The supervisor says which instructions get a breakpoint. At a hit the thread counts a visit, may
 * be delayed, and then carries out the real instruction. A process is armed when it first starts a
 * thread or registers memory. With one thread, only an access to registered memory is a visit.
 *
 * A hit is slow, so a breakpoint that keeps being hit to no purpose rests for a while, and what its
 * instruction does meanwhile is not counted. Rests are measured in epochs. An epoch ends when the
 * process makes a call with an effect, or another of its threads runs.
 *
 * Invariants:
 * - A hit that delays nothing leaves no trace in the run.
 * - The visits of one instruction do not depend on which others are armed. So a run that arms only
 *   the instructions of its forced choices counts them as the seed's run did.
 */
#ifndef SHIM_SIM_PROCESS_PREEMPTION_H
#define SHIM_SIM_PROCESS_PREEMPTION_H

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

void preemption_arm(void);
void preemption_thread_starts(void);
void preemption_code_mapped(uint64_t start, uint64_t length);

void preemption_end_epoch(void);
void preemption_thread_resumes(void);

/* For SIGTRAP. False if the trap is not theirs. */
bool preemption_on_breakpoint(ucontext_t *context);
bool preemption_step_done(ucontext_t *context);

void preemption_abandon_step(ucontext_t *context); /* the instruction has faulted */

/* Lets a breakpoint rest, if there is one, because the study of a loop is about to step there. */
void preemption_make_way(uintptr_t address);

#endif
