/* What every part of the preload shares. */
#ifndef SHIM_BASE_PRELOAD_H
#define SHIM_BASE_PRELOAD_H

#include "traces/base/basics.h"

#define EXPORTED __attribute__((visibility("default")))
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

/* Whether this process runs under the simulator. */
extern bool simulated;

/* The verbs call that this thread is in. */
struct scope {
    uint32_t call; /* an event kind, or 0 */
    uint32_t context;
    uint32_t access;       /* of a registration */
    uintptr_t site, frame; /* the program's return address and stack pointer */
};

extern THREAD_LOCAL struct scope current;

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

__attribute__((returns_nonnull)) void *must_have(void *memory); /* gives up on NULL */

#endif
