/* Breakpoints on jumps. INT3 replaces the jump's first byte, so the jump is emulated. */
#include <assert.h>

#include "shim/sim/process/patch.h"
#include "shim/sim/process/x86_64/cpu.h"

enum { CARRY_BIT = 0, PARITY_BIT = 2, ZERO_BIT = 6, SIGN_BIT = 7, OVERFLOW_BIT = 11 }; /* RFLAGS */

bool cpu_set_breakpoint(uintptr_t address)
{
    const uint8_t breakpoint = BREAKPOINT;

    return patch_code((void *)address, &breakpoint, sizeof(breakpoint));
}

/* The PC is just after the INT3, unless a debugger has moved it back onto it. */
bool cpu_is_at_breakpoint(const ucontext_t *context, uintptr_t address)
{
    return cpu_pc(context) - address <= 1;
}

/* The upper three bits of a Jcc's condition select a test, and the lowest negates it. */
static bool is_taken(unsigned condition, greg_t flags)
{
    bool carry = flags >> CARRY_BIT & 1, parity = flags >> PARITY_BIT & 1;
    bool zero = flags >> ZERO_BIT & 1, sign = flags >> SIGN_BIT & 1;
    bool overflow = flags >> OVERFLOW_BIT & 1;
    const bool tests[] = {
        overflow,                 /* JO */
        carry,                    /* JB */
        zero,                     /* JE */
        carry || zero,            /* JBE */
        sign,                     /* JS */
        parity,                   /* JP */
        sign != overflow,         /* JL */
        zero || sign != overflow, /* JLE */
    };

    assert(condition <= ALWAYS_TAKEN);
    return condition == ALWAYS_TAKEN || tests[condition / 2] != condition % 2;
}

bool cpu_emulate_jump(ucontext_t *context, const struct loop_jump *jump)
{
    bool taken = is_taken(jump->condition, context->uc_mcontext.gregs[REG_EFL]);

    cpu_set_pc(context, taken ? jump->target : jump->address + jump->length);
    return taken;
}
