/* What one x86-64 instruction is about to do, as far as the study of a loop needs to know. */
#ifndef SIM_OS_X86_64_DECODE_H
#define SIM_OS_X86_64_DECODE_H

#include "shim/abi/protocol.h"

enum { MAX_ACCESS_BYTES = 64, MAX_ACCESSES = 4 };

/* In a set of registers, a general one has a bit for its low byte, and another for the rest. */
#define LOW_BYTE_OF(place) (UINT64_C(1) << (place))
#define WHOLE_OF(place) (LOW_BYTE_OF(place) | LOW_BYTE_OF(place) << GENERAL_REGISTERS)
#define FLAGS_REGISTER (UINT64_C(1) << 2 * GENERAL_REGISTERS)
#define OTHER_REGISTERS (FLAGS_REGISTER << 1) /* x87, vector and mask registers, all as one */

struct access {
    uint64_t address;
    uint32_t length;
    bool reads, writes;
};

struct instruction {
    struct access accesses[MAX_ACCESSES];
    uint8_t access_count, length;

    /* A register that is written only in part, or only sometimes, also counts as read. */
    uint64_t reads, writes;
    uint64_t steered_by; /* these decide an address, or how often it repeats */

    bool branches;       /* what it reads decides which instruction comes next */
    bool jumps_anywhere; /* an indirect jump */
    bool keeps_flags;    /* it writes some of them, and leaves the others */
    bool pauses;
    bool counts;    /* it adds a constant */
    bool is_simple; /* it moves, counts, compares or jumps, and indexes no array */

    struct loop_jump jump; /* its address is 0 unless this is a direct jump or a PAUSE */
};

static inline bool jumps_back(const struct instruction *instruction)
{
    return instruction->jump.address && instruction->jump.target <= instruction->jump.address;
}

/* False: it must not be stepped, or its effects cannot be told. */
bool decode(const uint8_t *code, size_t length, const gregset_t registers, uint64_t fs_base,
            struct instruction *instruction);

/* For code that is not running. The addresses of its accesses then mean nothing. */
bool decode_at(const uint8_t *code, size_t length, uint64_t address,
               struct instruction *instruction);
size_t decode_length(const uint8_t *code, size_t length); /* 0: that is no instruction */

/* The index in a gregset_t of a 64-bit general register, given its ZydisRegister; or NO_REGISTER.
 */
int decode_register_place(int name);

#endif
