/* Breakpoints on jumps. INT3 replaces the jump's first byte, so the jump is emulated. */
#include "shim/sim/process/x86_64/cpu.h"

/* The PC is just after the INT3, unless a debugger has moved it back onto it. */
bool cpu_is_at_breakpoint(const ucontext_t *context, uintptr_t address)
{
    return cpu_pc(context) - address <= 1;
}

bool cpu_emulate_jump(ucontext_t *context, const struct loop_jump *jump)
{
    bool taken = jump_is_taken(jump->condition, context->uc_mcontext.gregs);

    cpu_set_pc(context, taken ? jump->target : jump->address + jump->length);
    return taken;
}
