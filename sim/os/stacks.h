/*
 * Stacks of simulated threads. Each address becomes a module and an offset in its file, so a stack
 * means the same in every process and run. The numbers are the journal's, and 0 is none.
 */
#ifndef SIM_OS_STACKS_H
#define SIM_OS_STACKS_H

#include "sim/os/os.h"

uint32_t stack_from_addresses(struct process *process, const uint64_t *addresses, uint32_t count);
uint32_t stack_from_definition(struct process *process, const struct event *definition);
uint32_t stack_of_thread(struct thread *thread); /* which is not running, and unwinds itself */
/* The same. A run has thousands of delays, so this looks at the name only if the stack is new. */
uint32_t stack_of_delayed_thread(struct thread *thread);

/* Gives a `thread_name` event if the thread has a new name. It reads /proc, so call it seldom. */
void record_thread_name(struct thread *thread);

/* The function and line of a call, in words; or NULL. */
const char *site_of_address(struct process *process, uint64_t return_address);

#endif
