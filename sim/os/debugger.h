/* gdb, attached to one host's command during a replay. Time stands still while it holds the
 * process. */
#ifndef SIM_OS_DEBUGGER_H
#define SIM_OS_DEBUGGER_H

#include "sim/sched/task.h"

void debugger_attach(const struct process *process); /* if it is the one that is wanted */
bool debugger_is_on(void);
bool debugger_is_busy(const struct thread *thread); /* it has held the thread lately */
void debugger_interrupt(void);
void debugger_note_event(uint64_t number); /* among those that are not observations */
void debugger_finish(bool told_to_end);

#endif
