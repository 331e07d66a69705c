/*
 * Call stacks, numbered within a process. Each number is announced once, before its first use.
 *
 * Unwinding takes microseconds, so the stack of a verbs call is unwound once and cached. A later
 * call has the same stack if it has the same stack pointer, and each return address still lies
 * where it lay then. The cache belongs to the process and is static, because signal handlers use
 * it.
 */
#ifndef SHIM_BASE_STACK_H
#define SHIM_BASE_STACK_H

#include "traces/event.h"

/* Takes a `stack` event whose frames are still addresses. */
typedef void stack_announcer(const struct event *definition);

/* One thread at a time may call these. A stack's number holds in this process, and 0 is none. */
uint32_t stack_from_here(stack_announcer *announce);
void stacks_forget(void); /* in the child of a fork, which numbers its own */

struct cached_stack {
    uintptr_t frame; /* the program's stack pointer at the call */
    uint32_t number, count;
    uint32_t next;                /* in its bucket, as an index plus 1; 0: none */
    uint32_t checked;             /* how many of the frames have a slot that can be checked */
    uint32_t slots[STACK_FRAMES]; /* how far above `frame` each return address ends */
    uint64_t frames[STACK_FRAMES];
};

/*
 * Of the verbs call that this thread is in. The entry is valid until the next use of the cache. A
 * thread may keep a copy, and ask at any time whether that is the stack of its current call.
 */
const struct cached_stack *stack_entry_of_call(stack_announcer *announce);
const struct cached_stack *stack_cached_for_call(void); /* NULL if it has yet to be unwound */
bool stack_is_current(const struct cached_stack *stack);

struct cached_stack stack_entry_from_here(stack_announcer *announce); /* it is not cached */

/* Without the preload's own frames. Returns how many there are. */
uint32_t stack_unwind(uint64_t frames[STACK_FRAMES]);

#endif
