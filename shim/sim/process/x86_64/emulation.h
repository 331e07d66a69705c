/*
 * Carrying out one of the program's instructions inside a signal handler. A single step costs a
 * second signal, and in a virtual machine also an exit to the hypervisor.
 *
 * The CPU still does the work: a copy of the instruction is called with the program's registers.
 * Only the common integer instructions are known, since a handler has its own vector registers.
 */
#ifndef SHIM_SIM_PROCESS_X86_64_EMULATION_H
#define SHIM_SIM_PROCESS_X86_64_EMULATION_H

#include "shim/sim/process/x86_64/cpu.h"

enum { MAX_OPERAND_BYTES = 8 };

struct cpu_instruction {
    enum { INSTRUCTION_PLAIN, INSTRUCTION_JUMP, INSTRUCTION_CALL } kind;
    uintptr_t address; /* of its memory operand, or 0. A call finds its target there */
    uintptr_t next_pc, target;
    unsigned condition; /* of a jump, as in struct loop_jump */
    int borrowed;       /* the register that holds `address` for the copy, or NO_REGISTER */
    uint8_t copy[MAX_INSTRUCTION_BYTES + 1];
};

/* `code` has the instruction that belongs at the context's PC. False if it is not a known one. */
bool cpu_decode(const uint8_t *code, const ucontext_t *context,
                struct cpu_instruction *instruction);

/*
 * `slot` is executable memory for the copy. If the instruction faults, it does so here, and the
 * context has not been changed.
 */
void cpu_emulate(const struct cpu_instruction *instruction, uint8_t *slot, ucontext_t *context);

#endif
