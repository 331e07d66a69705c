/*
 * The thread's side of the hand-off, and the outbox. shim/abi/protocol.h describes both.
 *
 * Other threads may run, and virtual time may pass, during any request. The program's code must
 * not run in a thread that waits for its reply, so its signals are blocked meanwhile.
 */
#ifndef SHIM_SIM_PROCESS_HANDOFF_H
#define SHIM_SIM_PROCESS_HANDOFF_H

#include "shim/abi/protocol.h"

extern struct shared *shared;

/* For signal handlers, where the program's signals are blocked already. */
struct reply supervisor_request(struct request request);

/* The same from anywhere, at the cost of two more system calls. */
struct reply supervisor_request_masked(struct request request);

/* Sleeps until the supervisor lets this thread run. It serves out-of-band requests meanwhile. */
void supervisor_wait(void);

/*
 * Queues a record, with `length` bytes after it. If the outbox is full, the thread yields first.
 * An observation (self->observing) must not change the run, so it has a part of the outbox to
 * itself, and is dropped if that part is full.
 */
void outbox_put(struct record record, const void *bytes, size_t length);

#endif
