/* The part of the protocol that depends on the CPU: what a spin proof passes back and forth. */
#ifndef SHIM_ABI_X86_64_H
#define SHIM_ABI_X86_64_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/ucontext.h>

/* A thread, between two instructions. */
struct cpu_state {
    gregset_t registers;
    uint64_t vector_hash; /* of the x87, SSE and later registers */
    uint64_t fs_base;
};

/* The backward jump that closes a loop which only waits. */
struct back_edge {
    uint64_t address, target;
    uint8_t length, condition; /* the low four bits of a Jcc opcode, or ALWAYS_TAKEN */
    bool declared;             /* not proved, but named by the user */
};

enum { ALWAYS_TAKEN = 16, BREAKPOINT = 0xcc /* int3 */ };

#endif
