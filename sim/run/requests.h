/* Serving the mailbox and the outbox. The program can write to both, so neither is trusted. */
#ifndef SIM_RUN_REQUESTS_H
#define SIM_RUN_REQUESTS_H

#include "sim/sched/task.h"

void request_serve(struct thread *thread); /* its new request */
void request_retry(struct thread *thread); /* the one that it was blocked in */

/* The devices catch up with the thread: each record takes effect at the time when it was made. */
void outbox_drain(struct thread *thread);

/* The thread has left something there that the preload cannot have written. Ends the run. */
void report_stray_write(struct thread *thread);

#endif
