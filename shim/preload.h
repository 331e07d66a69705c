/* What every part of the preload shares. */
#ifndef SHIM_PRELOAD_H
#define SHIM_PRELOAD_H

#include "shim/basics.h"

#define EXPORTED __attribute__((visibility("default")))
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

/* Whether this process runs under the simulator. */
extern bool simulated;

/* The verbs call that this thread is in, as an event kind, and where the program made it. */
extern THREAD_LOCAL uint32_t current_call;
extern THREAD_LOCAL uint64_t current_site;

/* getenv() does not work yet when the preload starts. */
const char *environment_value(char *const *environment, const char *name);

/* Writes "rdmasim: LINE" to standard error. The second then ends the process with status 2. */
void warn(const char *format, ...) __attribute__((format(printf, 1, 2)));
_Noreturn void give_up(const char *format, ...) __attribute__((format(printf, 1, 2)));

__attribute__((returns_nonnull)) void *must_have(void *memory); /* gives up on NULL */

#endif
