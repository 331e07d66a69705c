/* The part of the protocol that depends on the CPU: what spin proofs and preemption need. */
#ifndef SHIM_ABI_X86_64_H
#define SHIM_ABI_X86_64_H

#include <assert.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/ucontext.h>

#include "traces/base/basics.h"

enum {
    GENERAL_REGISTERS = 16,
    MAX_JUMP_BYTES = 8,
    MAX_INSTRUCTION_BYTES = 15,
    NO_REGISTER = -1,
    FORCED_EVERY_TIME = 1 << 30,
    ALWAYS_TAKEN = 16,
    BREAKPOINT = 0xcc /* int3 */
};

/* A thread, between two instructions. */
struct cpu_state {
    gregset_t registers;
    uint64_t vector_hash; /* of the x87, SSE and later registers */
    uint64_t fs_base;
};

/* What is known of a loop that has a breakpoint. */
enum loop_kind {
    LOOP_UNKNOWN,  /* its code looks like a wait. It is stepped when it first goes round */
    LOOP_PURE,     /* it was proved to change nothing, though the same code may also compute */
    LOOP_ENDLESS,  /* it may count, and was proved or declared never to end by itself */
    LOOP_NAMED,    /* the user named its function or line, so it may be a part of a longer wait */
    LOOP_BRIEF,    /* it waits, and may give up after some number of rounds */
    LOOP_BOUNDED,  /* the same, and that number was seen to be large */
    LOOP_SCANNING, /* it never ends by itself, and each round looks at one of several addresses */
};

/* A jump that a waiting loop makes in each round. A PAUSE counts as a jump to what follows it. */
struct loop_jump {
    uint64_t address, target;
    uint8_t length, condition; /* the low four bits of a Jcc opcode, or ALWAYS_TAKEN */
    uint8_t code[MAX_JUMP_BYTES];

    uint8_t kind;     /* enum loop_kind */
    bool falls;       /* the loop goes on when the jump is not taken */
    bool only_leaves; /* another jump of the same loop counts the rounds */

    /*
     * In an interpreter or in generated code, the same jump serves other loops too. This one is
     * then told by the values of some registers, of which the stack pointer is always one.
     */
    uint16_t registers;
    uint64_t registers_hash;
};

struct memory_operand {
    int8_t base, index; /* places in a gregset_t, or NO_REGISTER */
    uint8_t scale;
    int32_t displacement;
};

/* An instruction that is a scheduling point. */
struct instruction_point {
    uint64_t address;
    uint64_t site;   /* for the strategy */
    uint32_t number; /* the point's, in a request */
    uint32_t forced; /* how many forced choices are yet to come up here, or FORCED_EVERY_TIME */
    bool seeded;     /* the seed may pick it */
    bool is_call;
    uint8_t length, code[MAX_INSTRUCTION_BYTES];
    uint8_t operand_count;
    struct memory_operand operands[2];
};

static inline uint64_t operand_address(const struct instruction_point *point, size_t which,
                                       const greg_t *registers)
{
    const struct memory_operand *operand = &point->operands[which];
    uint64_t address = (uint64_t)(int64_t)operand->displacement;

    if (operand->base != NO_REGISTER)
        address += (uint64_t)registers[operand->base];
    if (operand->index != NO_REGISTER)
        address += (uint64_t)registers[operand->index] * operand->scale;
    return operand->base == REG_RIP ? address + point->length : address;
}

/* The place in a gregset_t of the general register that has this number in an instruction. */
static inline int register_place(unsigned number)
{
    static const int places[GENERAL_REGISTERS] = {
        REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
        REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};

    return places[number];
}

/* The upper three bits of a Jcc's condition select a test, and the lowest negates it. */
static inline bool jump_is_taken(unsigned condition, const greg_t *registers)
{
    enum { CARRY_BIT = 0, PARITY_BIT = 2, ZERO_BIT = 6, SIGN_BIT = 7, OVERFLOW_BIT = 11 };
    greg_t flags = registers[REG_EFL];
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

static inline uint64_t hash_some_registers(const greg_t *registers, unsigned which)
{
    uint64_t hash = 0;

    for (int i = 0; i < GENERAL_REGISTERS; i++)
        hash = which >> i & 1 ? hash64(hash, (uint64_t)registers[i]) : hash;
    return hash;
}

#endif
