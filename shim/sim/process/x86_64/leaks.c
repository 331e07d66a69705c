#include "shim/sim/process/x86_64/leaks.h"

#include <cpuid.h>

#include "shim/abi/machine.h"
#include "shim/abi/x86_64.h"
#include "shim/sim/process/x86_64/encoding.h"

enum {
    OPCODE_GROUP_9 = 0xc7,
    OPCODE_CPUID = 0xa2,
    FIRST_MODRM = 0xf0,
    CARRY_FLAG = 1,
    ARITHMETIC_FLAGS = 0x8d5,
    APIC_ID_SHIFT = 24, /* in EBX of leaf 1 */
};

/* The leaves of CPUID that say which core runs it. */
#define LEAF_FEATURES 1U
#define LEAF_TOPOLOGY 0xbU
#define LEAF_TOPOLOGY_2 0x1fU
#define LEAF_AMD_TOPOLOGY 0x8000001eU
#define LEAF_AMD_TOPOLOGY_2 0x80000026U

static void emulate_cpuid(greg_t *r, unsigned cpu)
{
    unsigned leaf = (unsigned)r[REG_RAX], a, b, c, d;

    __cpuid_count(leaf, (unsigned)r[REG_RCX], a, b, c, d);
    if (leaf == LEAF_FEATURES)
        b = (b & ((1U << APIC_ID_SHIFT) - 1)) | cpu << APIC_ID_SHIFT;
    if (leaf == LEAF_TOPOLOGY || leaf == LEAF_TOPOLOGY_2 || leaf == LEAF_AMD_TOPOLOGY_2)
        d = cpu;
    if (leaf == LEAF_AMD_TOPOLOGY) {
        a = b = cpu;
        c = 0;
    }
    r[REG_RAX] = a;
    r[REG_RBX] = b;
    r[REG_RCX] = c;
    r[REG_RDX] = d;
}

bool leaks_emulate(ucontext_t *context, uint64_t (*draw)(void), unsigned cpu)
{
    greg_t *r = context->uc_mcontext.gregs;
    const uint8_t *code = (const uint8_t *)r[REG_RIP];
    uint8_t prefix = *code == PREFIX_SIZE || *code == PREFIX_REP ? *code++ : 0;
    uint8_t rex = (*code & 0xf0) == REX ? *code++ : 0;

    if (code[0] != TRAPPING_OPCODE)
        return false;
    if (code[1] == OPCODE_CPUID) {
        emulate_cpuid(r, cpu);
        r[REG_RIP] = (greg_t)(code + 2);
        return true;
    }
    if (code[1] != OPCODE_GROUP_9 || code[2] < FIRST_MODRM)
        return false;

    greg_t *target = &r[register_place((code[2] & 7) | (rex & REX_B ? 8 : 0))];

    r[REG_RIP] = (greg_t)(code + 3);
    if (prefix == PREFIX_REP) { /* it turns RDSEED into RDPID */
        *target = cpu;
        return true;
    }
    if (rex & REX_W)
        *target = (greg_t)draw();
    else if (prefix == PREFIX_SIZE)
        *target = (*target & ~(greg_t)UINT16_MAX) | (uint16_t)draw();
    else
        *target = (uint32_t)draw();
    r[REG_EFL] = (r[REG_EFL] & ~ARITHMETIC_FLAGS) | CARRY_FLAG;
    return true;
}

/* Both lie in the thread's control block. The canary's first byte is 0, to stop string copies. */
void leaks_replace_guards(void *stack_top, uint64_t canary, uint64_t pointer_guard)
{
    uint64_t *word;

    canary &= ~(uint64_t)UINT8_MAX;
    __asm__ volatile("mov %%rsp, %0" : "=r"(word));
    for (; word < (uint64_t *)stack_top; word++)
        __asm__ volatile("mov %%fs:0x28, %%rax; cmp %%rax, %0; jne 1f; mov %1, %0; 1:"
                         : "+m"(*word)
                         : "r"(canary)
                         : "rax", "cc");
    __asm__ volatile("mov %0, %%fs:0x28; mov %1, %%fs:0x30" ::"r"(canary), "r"(pointer_guard)
                     : "memory");
}
