/* What an instruction does to memory, as far as a few of its bytes tell. */
#ifndef SHIM_SIM_PROCESS_X86_64_ACCESSES_H
#define SHIM_SIM_PROCESS_X86_64_ACCESSES_H

#include "shim/sim/process/x86_64/cpu.h"

enum { MAX_STORE_BYTES = 64 };

struct cpu_access {
    enum {
        ACCESS_PLAIN,
        ACCESS_VECTOR, /* it moves 16 bytes or more */
        ACCESS_SCAN,   /* a string function's search, which may read past the string's end */
        ACCESS_BLOCK,  /* a repeated move or store, whose remaining bytes are given below */
    } kind;
    uintptr_t source, destination; /* the first is 0 for a store */
    uint64_t length;
};

struct cpu_access cpu_classify_access(const ucontext_t *context);

#endif
