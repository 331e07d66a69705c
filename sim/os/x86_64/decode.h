/* What one x86-64 instruction is about to do, as far as the proof of a spin needs to know. */
#ifndef SIM_OS_X86_64_DECODE_H
#define SIM_OS_X86_64_DECODE_H

#include "shim/abi/protocol.h"

enum { MAX_INSTRUCTION_BYTES = 15, MAX_ACCESS_BYTES = 64, MAX_ACCESSES = 4 };

struct access {
    uint64_t address;
    uint32_t length;
    bool writes;
};

struct instruction {
    struct access accesses[MAX_ACCESSES];
    size_t access_count;
    struct back_edge edge; /* its address is 0 unless this is a plain backward jump */
};

/* False: it must not be stepped, or its effects cannot be told. */
bool decode(const uint8_t *code, size_t length, const gregset_t registers, uint64_t fs_base,
            struct instruction *instruction);

#endif
