/* The quick way past a breakpoint or a protected page. Where it fails, the thread is stepped. */
#ifndef SHIM_SIM_PROCESS_EMULATE_H
#define SHIM_SIM_PROCESS_EMULATE_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/ucontext.h>

/* So many take half as long as a fault, and are tried in the hope of saving one. */
enum { SPECULATED_INSTRUCTIONS = 32 };

/*
 * Carries out the instruction at the context's PC, whose bytes are at `code`. False, with nothing
 * changed, if it is not a known one or if it faults.
 */
bool emulate_instruction(ucontext_t *context, const uint8_t *code);

/*
 * The same after a fault at `address`, whose page is now open. Code that has used a page is likely
 * to use it again at once, so this goes on while it does, up to a use of bytes that are watched.
 * Returns how many instructions it has carried out.
 */
unsigned emulate_on_page(ucontext_t *context, uintptr_t address,
                         bool (*is_watched)(uintptr_t start, uint64_t length));

/* For the handlers of faults. True if the fault was such an instruction's. */
bool emulation_abandon(ucontext_t *context);

#endif
