#include "sim/os/x86_64/decode.h"

#include <Zydis/Zydis.h>

static uint64_t value_of(ZydisRegister name, const gregset_t registers)
{
    static const int places[] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP,
                                 REG_RSI, REG_RDI, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                 REG_R12, REG_R13, REG_R14, REG_R15};

    if (name == ZYDIS_REGISTER_RIP)
        return (uint64_t)registers[REG_RIP];
    if (name < ZYDIS_REGISTER_RAX || name > ZYDIS_REGISTER_R15)
        return 0;
    return (uint64_t)registers[places[name - ZYDIS_REGISTER_RAX]];
}

/* Some leave the process, some give a new answer each time, and some would show the trap flag. */
static bool is_opaque(const ZydisDecodedInstruction *decoded)
{
    switch (decoded->meta.category) {
    case ZYDIS_CATEGORY_SYSCALL:
    case ZYDIS_CATEGORY_SYSTEM:
    case ZYDIS_CATEGORY_INTERRUPT:
    case ZYDIS_CATEGORY_RDRAND:
    case ZYDIS_CATEGORY_RDSEED:
    case ZYDIS_CATEGORY_RDPID:
    case ZYDIS_CATEGORY_XSAVE:
    case ZYDIS_CATEGORY_XSAVEOPT:
        return true;
    default:
        return decoded->mnemonic == ZYDIS_MNEMONIC_CPUID || decoded->address_width != 64 ||
               decoded->mnemonic == ZYDIS_MNEMONIC_PUSHFQ ||
               decoded->mnemonic == ZYDIS_MNEMONIC_POPFQ;
    }
}

static bool add_access(const ZydisDecodedInstruction *decoded, const ZydisDecodedOperand *operand,
                       const gregset_t registers, uint64_t fs_base, struct instruction *instruction)
{
    const ZydisDecodedOperandMem *memory = &operand->mem;
    struct access access = {value_of(memory->base, registers) + (uint64_t)memory->disp.value +
                                value_of(memory->index, registers) * memory->scale,
                            operand->size / 8, operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE};

    if (memory->type != ZYDIS_MEMOP_TYPE_MEM || memory->segment == ZYDIS_REGISTER_GS ||
        access.length > MAX_ACCESS_BYTES || instruction->access_count == MAX_ACCESSES)
        return false;
    if (memory->base == ZYDIS_REGISTER_RIP)
        access.address += decoded->length;
    if (memory->segment == ZYDIS_REGISTER_FS)
        access.address += fs_base;
    /* A push or a call writes below the stack pointer. */
    if (memory->base == ZYDIS_REGISTER_RSP &&
        operand->visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN && access.writes)
        access.address -= access.length;
    instruction->accesses[instruction->access_count++] = access;
    return true;
}

static struct back_edge edge_of(const ZydisDecodedInstruction *decoded, uint64_t address)
{
    unsigned family = decoded->opcode & 0xf0;
    bool conditional = decoded->meta.category == ZYDIS_CATEGORY_COND_BR &&
                       family == (decoded->opcode_map == ZYDIS_OPCODE_MAP_0F ? 0x80 : 0x70);

    if ((!conditional && decoded->mnemonic != ZYDIS_MNEMONIC_JMP) ||
        !decoded->raw.imm[0].is_relative || decoded->raw.imm[0].value.s >= 0)
        return (struct back_edge){0};
    return (struct back_edge){address,
                              address + decoded->length + (uint64_t)decoded->raw.imm[0].value.s,
                              .length = decoded->length,
                              .condition = conditional ? decoded->opcode & 0xf : ALWAYS_TAKEN};
}

bool decode(const uint8_t *code, size_t length, const gregset_t registers, uint64_t fs_base,
            struct instruction *instruction)
{
    ZydisDecoder decoder;
    ZydisDecodedInstruction decoded;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];

    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    if (ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, code, length, &decoded, operands)) ||
        is_opaque(&decoded))
        return false;
    *instruction = (struct instruction){.edge = edge_of(&decoded, (uint64_t)registers[REG_RIP])};
    if (decoded.meta.category == ZYDIS_CATEGORY_WIDENOP || decoded.mnemonic == ZYDIS_MNEMONIC_NOP ||
        decoded.meta.category == ZYDIS_CATEGORY_PREFETCH)
        return true;
    for (const ZydisDecodedOperand *operand = operands; operand < operands + decoded.operand_count;
         operand++)
        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
            operand->mem.type != ZYDIS_MEMOP_TYPE_AGEN &&
            !add_access(&decoded, operand, registers, fs_base, instruction))
            return false;
    return true;
}
