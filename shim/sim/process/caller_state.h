/* A thread's registers and stack as its program left them, when it called the C library. */
#ifndef SHIM_SIM_PROCESS_CALLER_STATE_H
#define SHIM_SIM_PROCESS_CALLER_STATE_H

#include <stdbool.h>
#include <stdint.h>

enum { KEPT_REGISTERS = 6 }; /* those that a call preserves */

struct caller_state {
    uintptr_t sp, registers[KEPT_REGISTERS];
};

/* For the handler of a system call made at `pc`. False if the C library did not make it. */
bool libc_caller_state(uintptr_t pc, struct caller_state *state);

#endif
