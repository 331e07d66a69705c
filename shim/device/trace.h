/*
 * The parts of a process's trace, for one another.
 *
 * Each thread records into a lane of its own, with no lock. What belongs to the whole process goes
 * into a shared lane, under the trace's lock: its description, each new stack, and its end. So does
 * everything in a trace with a limit, whose halves must hold all threads' latest events.
 */
#ifndef SHIM_DEVICE_TRACE_H
#define SHIM_DEVICE_TRACE_H

#include "shim/device/device.h"

/* trace.c */
void trace_put(struct event *event); /* into the shared lane; the caller has the lock */
bool trace_is_ours(void);            /* it has begun, and this is not the child of a vfork() */

/*
 * For the end of the process. These work in a signal handler, unless this thread has the lock. The
 * event is this thread's, and gets its present stack if `with_stack`.
 */
bool trace_locked_by_this_thread(void);
void trace_append_last(struct event *event, bool with_stack);
void trace_raise_on_unlock(int signal);

/* modules.c. The caller has the lock. */
void modules_put_stack(const struct event *definition); /* a stack_announcer */
void modules_forget(void);

/* description.c: the first events, which say what the process is. The caller has the lock. */
void put_description(bool is_child, bool parent_recorded);

/* ending.c: the last events, which say how it ended. The second is for each process's own start. */
void ending_watch_exits(void);
void ending_watch_signals(void);
void ending_after_fork(void); /* in the parent */

#endif
