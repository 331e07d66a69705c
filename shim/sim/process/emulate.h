/* The quick way past a breakpoint or a protected page. Where it fails, the thread is stepped. */
#ifndef SHIM_SIM_PROCESS_EMULATE_H
#define SHIM_SIM_PROCESS_EMULATE_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/ucontext.h>

/* Whether an instruction may use the memory operand that starts at `address`. */
typedef bool operand_filter(uintptr_t address, void *data);

/*
 * Carries out the instruction at the context's PC, whose bytes are at `code`. False, with nothing
 * changed, if it is not a known one, if it faults, or if `allows` is given and refuses.
 */
bool emulate_instruction(ucontext_t *context, const uint8_t *code, operand_filter *allows,
                         void *data);

/* For the handlers of faults. True if the fault was such an instruction's. */
bool emulation_abandon(ucontext_t *context);

#endif
