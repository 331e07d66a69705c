/*
 * Call stacks. Unwinding takes microseconds, so a stack is unwound once, and known again by its
 * return addresses being where they were.
 */
#ifndef SHIM_BASE_STACK_H
#define SHIM_BASE_STACK_H

#include "traces/event.h"

/* Takes a `stack` event whose frames are still addresses. */
typedef void stack_announcer(const struct event *definition);

/* One thread at a time may call these. They give the stack's number in this process, or 0. */
uint32_t stack_of_call(stack_announcer *announce); /* the verbs call that this thread is in */
uint32_t stack_from_here(stack_announcer *announce);
void stacks_forget(void);

/* Without the preload's own frames. Returns how many there are. */
uint32_t stack_unwind(uint64_t frames[STACK_FRAMES]);

#endif
