/*
 * The real side of a timeslice: waking a thread, waiting for its next request, and the watchdog
 * that runs meanwhile. shim/abi/protocol.h describes the protocol.
 *
 * The watchdog ticks in real time. When the running thread has made no call since the last tick, it
 * is either blocked in the real kernel, which is fatal, or in a loop, which starts a spin proof.
 */
#ifndef SIM_OS_HANDOFF_H
#define SIM_OS_HANDOFF_H

#include "sim/os/os.h"

void handoff_open(struct run *run);           /* sets `shared` and `handoff` in struct os */
void handoff_inherit(const struct run *run);  /* in a child that is about to exec */
int handoff_fd_socket(const struct run *run); /* the supervisor's end of FD_PASSING */

void handoff_add_process(struct process *process); /* so that its death ends a wait */
void handoff_remove_process(struct process *process);

/* A thread's slot in `wake_words`. A new thread is told beforehand which it will get. */
uint32_t handoff_next_slot(const struct run *run); /* 0: there are too many threads */
uint32_t handoff_take_slot(struct run *run);
void handoff_free_slot(struct run *run, uint32_t slot);

bool handoff_run(struct thread *thread, struct timeslice *slice); /* as in struct sched_ops */
void handoff_release(struct thread *thread); /* sends its reply, and does not wait: for an exit */

/* Has a thread that is not running do something out of band. False if it could not. */
bool handoff_out_of_band(struct thread *thread, enum reply_kind kind);

void handoff_time_skipped(struct run *run); /* os_check_limits(), but only now and then */

#endif
