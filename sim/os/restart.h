/*
 * Starting a run again, once the watchdog has found a loop that waits and also counts.
 *
 * By then the loop has counted for a stretch of real time, which no other run would repeat. So the
 * supervisor notes the loop and the timeslice, and ends. The next supervisor repeats the run in
 * silence up to that timeslice, and sets breakpoints in the loop before it begins. Real time thus
 * says where a thread is stopped, and never when. A replay finds the same loops in the same way.
 *
 * What cannot be taken back rules a restart out: input that has been read, a trace that goes to a
 * pipe, gdb, or a driver. The loop then gets its breakpoints at once, and the run may not repeat.
 */
#ifndef SIM_OS_RESTART_H
#define SIM_OS_RESTART_H

#include "sim/os/os.h"

enum { MAX_LOOP_JUMPS = 4, EXIT_RESTART = 98 };

struct waiting_loop {
    struct loop_jump jumps[MAX_LOOP_JUMPS];
    size_t count;
};

/* In the command, before the first supervisor and after one that has ended with EXIT_RESTART. */
struct restarts *restarts_new(const struct run_config *config);
void restarts_rewind(struct restarts *restarts);
void restarts_free(struct restarts *restarts);

/* In each supervisor. */
void restarts_begin(struct run *run, struct restarts *restarts);
void restarts_before_timeslice(struct thread *thread);
void restarts_end(struct run *run); /* before the report */

/* Returns only if the run cannot start again, after marking it as not replayable. */
void restart_for(struct thread *thread, const struct waiting_loop *loop);

void publish_loop(struct run *run, const struct waiting_loop *loop); /* in struct shared */

#endif
