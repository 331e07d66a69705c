/*
 * shim/sim/process is a simulated process, seen from the inside. It traps the program's system
 * calls, clock reads and spin loops, keeps virtual time, and hands off to the supervisor. It may
 * use the rest of shim/sim, shim/verbs, shim/base, shim/abi and shim/strategy. Code that knows the
 * registers or the instruction set is in x86_64/.
 *
 * Other folders include this header. syscalls.h, signals.h, clocks.h and spin.h are internal.
 *
 * Invariants:
 * - One thread of the whole run is running at any moment, so nothing here takes a lock.
 * - Most of this code runs in signal handlers on the program's threads, with the program's signals
 *   blocked. There it must not use libc's system-call wrappers, malloc or stdio, nor change errno.
 * - Static variables describe the process. fork() copies them, and execve() starts them anew.
 */
#ifndef SHIM_SIM_PROCESS_PROCESS_H
#define SHIM_SIM_PROCESS_PROCESS_H

#include "shim/sim/process/handoff.h"
#include "shim/sim/process/idle.h"
#include "shim/sim/process/patch.h"
#include "shim/sim/process/points.h"
#include "shim/sim/process/raw.h"
#include "shim/sim/process/thread.h"
#include "shim/sim/process/virtual_time.h"
#include "shim/sim/process/x86_64/cpu.h"

/* Puts the calling process under the supervisor's control. It runs before any other library. */
void process_start(char **argv, char **environment);

/* Parts of that, in exec.c and sanitizers.c. */
void exec_save_environment(char **environment);
void sanitizers_start(void);
void sanitizers_listen(void);

bool sanitizer_is_loaded(void);
bool thread_sanitizer_is_loaded(void);

#endif
