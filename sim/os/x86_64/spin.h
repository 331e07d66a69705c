/*
 * Proving that a thread only spins. The watchdog has it stepped, one instruction at a time. If the
 * registers come round to where they were, and all that it wrote holds its old value, then it can
 * never leave that cycle alone. It is stepped on to the cycle's lowest address and stopped there,
 * so the moment of the interruption leaves no trace. A probe that fails leaves none either.
 */
#ifndef SIM_OS_X86_64_SPIN_H
#define SIM_OS_X86_64_SPIN_H

#include "sim/sched/task.h"

void spin_reset(void); /* the running thread has made a call */
void spin_suspect(struct thread *thread, uint64_t stalled_ns);
enum spin_order spin_step(struct thread *thread, bool first);
char *spin_suspicion(struct thread *thread); /* of the running thread, in words; or NULL */

void spin_stop(struct thread *thread);            /* or, without a proof, preempt it */
bool spin_would_end(const struct thread *thread); /* something that the cycle reads has changed */
void spin_release(struct thread *thread);
bool spinners_exist(void);
uint64_t spin_watched(const struct thread *thread); /* the registered memory that it reads, or 0 */

#endif
