/*
 * Proving that a thread only spins. It makes no call, so nothing else would ever deschedule it.
 *
 * The watchdog has it stepped, one instruction at a time. If the registers come round to where they
 * were, and all memory that it touched holds its old value, then it can never leave that cycle by
 * itself. It is stepped on to the cycle's lowest address, and sleeps there until that memory
 * changes.
 *
 * A loop that also counts never comes round, and rounds.h decides whether it waits. If the watchdog
 * found it, the run starts again (restart.h).
 *
 * Invariant: the moment of the interruption, which is real time, leaves no trace in the run. Nor
 * does a proof that fails, except with --preempt.
 */
#ifndef SIM_OS_X86_64_SPIN_H
#define SIM_OS_X86_64_SPIN_H

#include "sim/os/os.h"

struct spin_proof *spin_proof_new(void);

/* For the watchdog: the running thread has made a call, or has made none for so long. */
void spin_reset(struct run *run);
void spin_suspect(struct thread *thread, uint64_t stuck_cpu_ns);

/* Takes one REQUEST_SPIN_STEP. After SPIN_PROVED or SPIN_PREEMPTED, the second serves it. */
enum spin_order spin_step(struct thread *thread, const struct request *request);
void spin_deschedule(struct thread *thread);
void spin_publish_jump(const struct thread *thread); /* before any thread runs */

char *spin_unproved_loop(struct thread *thread); /* that of the running thread, in words; or NULL */

/* For a thread in THREAD_SPINNING. */
bool spin_ends(const struct thread *thread); /* memory that its cycle touches has changed */
void spin_release(struct thread *thread);
/* The first address that its cycle touches and that `wanted` accepts, or 0. */
uint64_t spin_find_address(const struct thread *thread,
                           bool (*wanted)(const struct process *process, uint64_t address));

#endif
