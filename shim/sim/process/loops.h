/*
 * Breakpoints in loops that wait. Each round of such a loop is then an idle call (idle.h).
 *
 * The supervisor says where they go: when code is mapped, after it has stepped a loop (spin.h), and
 * in a run that has started again (sim/os/restart.h). A loop that may give up by itself is held
 * back only while something may yet come. Then its breakpoints are lifted, and it runs out at full
 * speed.
 */
#ifndef SHIM_SIM_PROCESS_LOOPS_H
#define SHIM_SIM_PROCESS_LOOPS_H

#include <signal.h>
#include <stdbool.h>

void loops_set_breakpoints(void); /* on the `jumps` of struct shared */

enum loop_hit { HIT_NONE, HIT_DONE, HIT_STEP_UNKNOWN, HIT_STEP_RUNNING_OUT };

enum loop_hit loops_on_breakpoint(ucontext_t *context);

void loops_restore(void); /* puts back the breakpoints that were lifted for a loop to run out */

#endif
