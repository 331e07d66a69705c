/* The encodings are those of the Intel SDM, volume 2, chapter 2 and appendix A. */
#include "shim/sim/process/x86_64/accesses.h"

#include "shim/sim/process/x86_64/encoding.h"

enum {
    VEX2 = 0xc5,
    VEX3 = 0xc4,
    EVEX = 0x62,
    MAP_0F = 1,
    MAP_0F3A = 3,

    /* Each of these two has a wider form, one above. */
    MOVSB = 0xa4,
    STOSB = 0xaa,
    MOVUPS = 0x10, /* with PREFIX_REP or PREFIX_REPNE it moves one number */
    MOVDQU = 0x6f, /* with either of those; with PREFIX_SIZE it is the aligned form */
    PCMPEQB = 0x74,
    PMINUB = 0xda,
    VPCMPUB = 0x3e, /* VPCMPB is one above */
    DIRECTION_FLAG = 0x400,
};

static struct cpu_access block_access(const ucontext_t *context, uint8_t opcode, unsigned unit)
{
    const greg_t *r = context->uc_mcontext.gregs;

    if (((opcode & ~1) != MOVSB && (opcode & ~1) != STOSB) || r[REG_EFL] & DIRECTION_FLAG)
        return (struct cpu_access){ACCESS_PLAIN};
    return (struct cpu_access){ACCESS_BLOCK, (opcode & ~1) == MOVSB ? (uintptr_t)r[REG_RSI] : 0,
                               (uintptr_t)r[REG_RDI],
                               (uint64_t)r[REG_RCX] * (opcode & 1 ? unit : 1)};
}

static struct cpu_access vector_access(unsigned map, uint8_t opcode, bool repeats)
{
    if (map == MAP_0F && opcode == (repeats ? MOVDQU : MOVUPS))
        return (struct cpu_access){ACCESS_VECTOR};
    if ((map == MAP_0F && (opcode == PCMPEQB || opcode == PMINUB)) ||
        (map == MAP_0F3A && (opcode & ~1) == VPCMPUB))
        return (struct cpu_access){ACCESS_SCAN};
    return (struct cpu_access){ACCESS_PLAIN};
}

struct cpu_access cpu_classify_access(const ucontext_t *context)
{
    const uint8_t *code = (const uint8_t *)cpu_pc(context);
    bool repeats = false;
    unsigned unit = sizeof(uint32_t);

    for (; *code == PREFIX_SIZE || *code == PREFIX_REP || *code == PREFIX_REPNE; code++) {
        repeats |= *code != PREFIX_SIZE;
        unit = *code == PREFIX_SIZE ? sizeof(uint16_t) : unit;
    }
    if ((*code & 0xf0) == REX && *code++ & REX_W)
        unit = sizeof(uint64_t);
    /* VEX and EVEX hold the prefix in two bits, of which the upper stands for either repeat. */
    if (*code == VEX2)
        return vector_access(MAP_0F, code[2], code[1] & 2);
    if (*code == VEX3)
        return vector_access(code[1] & 0x1f, code[3], code[2] & 2);
    /* Under a mask register it may move a single byte. */
    if (*code == EVEX)
        return code[3] & 7 ? (struct cpu_access){ACCESS_PLAIN}
                           : vector_access(code[1] & 7, code[4], code[2] & 2);
    if (*code == ESCAPE)
        return vector_access(MAP_0F, code[1], repeats);
    return repeats ? block_access(context, *code, unit) : (struct cpu_access){ACCESS_PLAIN};
}
