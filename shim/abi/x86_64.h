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

/* What is known of a loop that has a breakpoint. */
enum loop_kind {
    LOOP_PURE,    /* it was proved to change nothing, though the same code may also compute */
    LOOP_ENDLESS, /* it may count, and was proved or declared never to end by itself */
    LOOP_NAMED,   /* the user named its function or line, so it may be a part of a longer wait */
    LOOP_BOUNDED, /* it seems to wait, and may give up after some number of rounds */
};

/* A jump that a waiting loop makes in each round. Most often it is the one that closes the loop. */
struct back_edge {
    uint64_t address, target;
    uint64_t stack; /* not 0: it is in an interpreter or generated code, and holds for this frame */
    uint8_t length, condition; /* the low four bits of a Jcc opcode, or ALWAYS_TAKEN */
    uint8_t kind;              /* enum loop_kind */
};

enum { GENERAL_REGISTERS = 16, ALWAYS_TAKEN = 16, BREAKPOINT = 0xcc /* int3 */ };

#endif
