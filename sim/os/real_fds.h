/*
 * Real descriptors: those that blocked threads wait for, and the programs' output pipes.
 *
 * They are polled only while no thread runs, and only after something may have changed them. Ready
 * ones are handled in a fixed order, and not in the kernel's.
 */
#ifndef SIM_OS_REAL_FDS_H
#define SIM_OS_REAL_FDS_H

#include "sim/os/executions.h"

struct real_fds *real_fds_new(void);

/* Gives the ends that the execution gets. The caller closes the second and the third. */
void real_fds_open_streams(struct execution *execution, int streams[3]);

/* Takes the descriptors that the thread sent with its REQUEST_WAIT, and wakes it for any of them.
 */
void real_fds_await(struct thread *thread);
void real_fds_forget(struct thread *thread);

void real_fds_changed(struct run *run); /* some may have become ready */
void real_fds_poll(struct run *run);

/* Before a hang is declared: true if input came from outside that a thread was waiting for. */
bool real_fds_await_outside(struct run *run);

#endif
