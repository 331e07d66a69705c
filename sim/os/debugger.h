/*
 * gdb, attached to one host's command during a replay. Virtual time stands still while gdb holds
 * the process, so debugging changes no run. Once gdb has gone, the run goes on to its end.
 */
#ifndef SIM_OS_DEBUGGER_H
#define SIM_OS_DEBUGGER_H

#include "sim/os/os.h"

struct debugger *debugger_new(void);

void debugger_attach(const struct process *process); /* if it is the one that --gdb names */
bool debugger_is_on(struct run *run);
bool debugger_is_busy(const struct thread *thread); /* it has held the thread lately */
void debugger_interrupt(struct run *run);           /* as Ctrl-C would */
void debugger_finish(struct run *run);              /* waits until the user quits it */

#endif
