/*
 * The preload's lowest layer: the current verbs call, messages, stacks, symbol look-up and a lock.
 * It is portable, may use only traces/, and knows nothing of the wrappers or the backends.
 *
 * This code runs inside the user's program, and before libc's constructors. Its symbols are hidden
 * unless they are marked EXPORTED.
 */
#ifndef SHIM_BASE_PRELOAD_H
#define SHIM_BASE_PRELOAD_H

#include "traces/base/basics.h"

#define EXPORTED __attribute__((visibility("default")))

/* This model needs no call into the loader, so it is safe in a signal handler. */
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

/* The verbs call that this thread is in. */
struct call_scope {
    uint32_t call;         /* an event kind; 0: the thread is in the program's own code */
    uint32_t context;      /* the descriptor of the open device that the call is on; 0: none */
    uint32_t access;       /* the IBV_ACCESS_* flags of an ibv_reg_mr() */
    uintptr_t site, frame; /* the program's return address and stack pointer */
};

extern THREAD_LOCAL struct call_scope current;

/* Whether a code address is the preload's own. */
static inline bool in_preload(uintptr_t address)
{
    extern const char image_start[] __asm__("__ehdr_start"), image_text_end[] __asm__("__etext");

    return address >= (uintptr_t)image_start && address < (uintptr_t)image_text_end;
}

/* getenv() does not work yet when the preload starts. */
const char *environment_value(char *const *environment, const char *name);

/* Writes "rdmasim: LINE" to standard error. The second then ends the process with status 2. */
void warn(const char *format, ...) __attribute__((format(printf, 1, 2)));
_Noreturn void give_up(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Returns the result of an allocation, or ends the process if it is NULL. */
__attribute__((returns_nonnull)) void *check_alloc(void *memory);

#endif
