/*
 * The frames that an unwinder cannot see: those of Java, Python and Go above a call into C.
 *
 * They are read from the runtime's memory. Nothing here runs code of the runtime that locks,
 * allocates or makes a system call, so the run is the same with and without them. That reading is
 * safe because only one thread runs at a time. They stay out of a stack's hash, and so of the
 * digest.
 *
 * This folder may use shim/sim/process and shim/base.
 */
#ifndef SHIM_SIM_RUNTIMES_RUNTIMES_H
#define SHIM_SIM_RUNTIMES_RUNTIMES_H

#include "shim/base/stack.h"

/*
 * Appends this thread's frames in a runtime to a stack of `count` addresses, and returns the new
 * count. Those that have no address go into `text`: see the `stack` event.
 */
uint32_t runtime_extend(uint64_t frames[STACK_FRAMES], uint32_t count,
                        char text[EVENT_MAX_TEXT + 1]);

/*
 * The number of a stack that is `plain` with those frames added; or that of `plain` if there are
 * none. `announce` gets only definitions that the run can do without, and says whether it had room.
 */
typedef bool optional_announcer(const struct event *definition);
uint32_t runtime_stack(const struct cached_stack *plain, optional_announcer *announce);

void runtime_probe(void);      /* looks for runtimes again; one may have been loaded meanwhile */
bool runtime_is_present(void); /* by the last probe */
void runtime_forget(void);     /* in the child of a fork, which numbers its own stacks */

#endif
