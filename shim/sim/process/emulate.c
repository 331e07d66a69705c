#include "shim/sim/process/emulate.h"

#include <sys/mman.h>

#include "shim/sim/process/process.h"
#include "shim/sim/process/x86_64/emulation.h"

/* Static, since a mapping would move the program's, and only in the runs that use it. */
static _Alignas(PAGE_BYTES) uint8_t slot[PAGE_BYTES];
static bool emulating;

struct emulation {
    ucontext_t *context;
    const uint8_t *code;
    operand_filter *allows;
    void *data;
    bool done;
};

/* A security policy may forbid memory that is both writable and executable. */
static bool slot_is_usable(void)
{
    static long result = 1;

    if (result > 0)
        result = RAW(SYS_mprotect, slot, sizeof(slot), PROT_READ | PROT_WRITE | PROT_EXEC);
    return !result;
}

static void attempt(void *data)
{
    struct emulation *it = data;
    struct cpu_instruction instruction;

    if (!cpu_decode(it->code, it->context, &instruction) ||
        (it->allows && instruction.address && !it->allows(instruction.address, it->data)))
        return;
    cpu_emulate(&instruction, slot, it->context);
    it->done = true;
}

/* A watchpoint must stop in the program, and whoever steps the thread waits for a trap. */
bool emulate_instruction(ucontext_t *context, const uint8_t *code, operand_filter *allows,
                         void *data)
{
    struct emulation emulation = {context, code, allows, data};

    if (shared->debugged || cpu_is_single_stepped(context) || !slot_is_usable())
        return false;
    emulating = true;
    try_access(attempt, &emulation);
    emulating = false;
    return emulation.done;
}

bool emulation_abandon(ucontext_t *context)
{
    return emulating && thread_abandon_access(context);
}
