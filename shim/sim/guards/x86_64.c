/* What the guards need to know about the CPU, for x86-64. */
#include "shim/sim/guards/guards.h"

enum { PAGE_FAULT_WRITE = 1 << 1 }; /* in the error code of a page fault */

struct page_fault page_fault_of(const ucontext_t *context)
{
    const greg_t *registers = context->uc_mcontext.gregs;

    return (struct page_fault){.instruction = (uintptr_t)registers[REG_RIP],
                               .writing = registers[REG_ERR] & PAGE_FAULT_WRITE};
}

void trap_after_instruction(ucontext_t *context, bool on)
{
    greg_t *flags = &context->uc_mcontext.gregs[REG_EFL];

    *flags = on ? *flags | TRAP_FLAG : *flags & ~TRAP_FLAG;
}
