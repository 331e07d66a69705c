#include "shim/sim/process/emulate.h"

#include <sys/mman.h>

#include "shim/sim/process/process.h"
#include "shim/sim/process/x86_64/emulation.h"

/* After one fault. A loop that waits on the page must come back to the budget and the watchdog. */
enum { MAX_INSTRUCTIONS = 1024 };

/* Static, since a mapping would move the program's, and only in the runs that use it. */
static _Alignas(PAGE_BYTES) uint8_t slot[PAGE_BYTES];
static bool emulating;

struct emulation {
    ucontext_t *context;
    const uint8_t *code;
    uintptr_t page;
    bool (*is_watched)(uintptr_t start, uint64_t length); /* or NULL */
    unsigned count, last_use; /* of instructions: so far, and before the last that used `page` */
};

/* A security policy may forbid memory that is both writable and executable. */
static bool slot_is_usable(void)
{
    static long result = 1;

    if (result > 0)
        result = RAW(SYS_mprotect, slot, sizeof(slot), PROT_READ | PROT_WRITE | PROT_EXEC);
    return !result;
}

static bool is_on_page(uintptr_t address, uintptr_t page)
{
    return address + MAX_OPERAND_BYTES > page && address < page + PAGE_BYTES;
}

static void attempt(void *data)
{
    struct emulation *it = data;
    struct cpu_instruction instruction;

    if (!cpu_decode(it->code, it->context, &instruction))
        return;
    if (it->is_watched && is_on_page(instruction.address, it->page)) {
        if (it->is_watched(instruction.address, MAX_OPERAND_BYTES))
            return;
        it->last_use = it->count;
    }
    cpu_emulate(&instruction, slot, it->context);
    it->count++;
}

/* A watchpoint must stop in the program, and whoever steps the thread waits for a trap. */
static bool emulate_next(struct emulation *emulation)
{
    unsigned before = emulation->count;

    if (shared->debugged || cpu_is_single_stepped(emulation->context) || !slot_is_usable())
        return false;
    emulating = true;
    try_access(attempt, emulation);
    emulating = false;
    return emulation->count > before;
}

bool emulate_instruction(ucontext_t *context, const uint8_t *code)
{
    return emulate_next(&(struct emulation){context, code});
}

/* It stays within one page of code, since the next may not be executable. */
unsigned emulate_on_page(ucontext_t *context, uintptr_t address,
                         bool (*is_watched)(uintptr_t start, uint64_t length))
{
    uintptr_t code_page = page_of(cpu_pc(context));
    struct emulation it = {context, (const uint8_t *)cpu_pc(context), .page = page_of(address)};

    /* After a wild jump, the fault was in fetching the instruction. */
    if (address - cpu_pc(context) < MAX_INSTRUCTION_BYTES)
        return 0;
    while (emulate_next(&it) && it.count < MAX_INSTRUCTIONS &&
           it.count - it.last_use <= SPECULATED_INSTRUCTIONS &&
           cpu_pc(context) - code_page <= PAGE_BYTES - MAX_INSTRUCTION_BYTES) {
        it.code = (const uint8_t *)cpu_pc(context);
        it.is_watched = is_watched;
    }
    return it.count;
}

bool emulation_abandon(ucontext_t *context)
{
    return emulating && thread_abandon_access(context);
}
