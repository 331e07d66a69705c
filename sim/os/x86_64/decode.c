#include "sim/os/x86_64/decode.h"

#include <Zydis/Zydis.h>

int decode_register_place(int name)
{
    return name < ZYDIS_REGISTER_RAX || name > ZYDIS_REGISTER_R15
               ? NO_REGISTER
               : register_place((unsigned)(name - ZYDIS_REGISTER_RAX));
}

static uint64_t value_of(ZydisRegister name, const gregset_t registers)
{
    if (name == ZYDIS_REGISTER_RIP)
        return (uint64_t)registers[REG_RIP];
    return decode_register_place(name) < 0 ? 0 : (uint64_t)registers[decode_register_place(name)];
}

static bool is_high_byte(ZydisRegister name)
{
    return name >= ZYDIS_REGISTER_AH && name <= ZYDIS_REGISTER_BH;
}

/* The flags are dealt with apart. */
static uint64_t set_of(ZydisRegister name)
{
    ZydisRegisterClass class = ZydisRegisterGetClass(name);
    int place =
        decode_register_place(ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name));

    if (place >= 0)
        return class == ZYDIS_REGCLASS_GPR8 && !is_high_byte(name) ? LOW_BYTE_OF(place)
                                                                   : WHOLE_OF(place);
    return name == ZYDIS_REGISTER_NONE || class == ZYDIS_REGCLASS_IP ||
                   class == ZYDIS_REGCLASS_FLAGS
               ? 0
               : OTHER_REGISTERS;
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
                            operand->size / 8,
                            operand->actions &
                                (ZYDIS_OPERAND_ACTION_MASK_READ | ZYDIS_OPERAND_ACTION_CONDWRITE),
                            operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE};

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
    instruction->steered_by |= set_of(memory->base) | set_of(memory->index);
    instruction->accesses[instruction->access_count++] = access;
    return true;
}

static struct loop_jump jump_of(const ZydisDecodedInstruction *decoded, const uint8_t *code,
                                uint64_t address)
{
    unsigned family = decoded->opcode & 0xf0;
    bool conditional = decoded->meta.category == ZYDIS_CATEGORY_COND_BR &&
                       family == (decoded->opcode_map == ZYDIS_OPCODE_MAP_0F ? 0x80 : 0x70);
    bool direct =
        (conditional || decoded->mnemonic == ZYDIS_MNEMONIC_JMP) && decoded->raw.imm[0].is_relative;
    struct loop_jump jump = {address,
                             address + decoded->length + (uint64_t)decoded->raw.imm[0].value.s,
                             decoded->length, conditional ? decoded->opcode & 0xf : ALWAYS_TAKEN};

    if ((!direct && decoded->mnemonic != ZYDIS_MNEMONIC_PAUSE) || decoded->length > MAX_JUMP_BYTES)
        return (struct loop_jump){0};
    memcpy(jump.code, code, decoded->length);
    return jump;
}

/* The stack pointer of a push or a call moves by the same amount, whatever the data. */
static void add_register(const ZydisDecodedOperand *operand, struct instruction *instruction)
{
    ZydisRegister name = operand->reg.value;
    uint64_t set = set_of(name);
    bool writes = operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE;
    bool in_part = set == OTHER_REGISTERS || is_high_byte(name) ||
                   ZydisRegisterGetClass(name) == ZYDIS_REGCLASS_GPR16;

    if (name == ZYDIS_REGISTER_RSP && operand->visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN)
        return;
    if (operand->actions & (ZYDIS_OPERAND_ACTION_MASK_READ | ZYDIS_OPERAND_ACTION_CONDWRITE) ||
        in_part)
        instruction->reads |= set;
    instruction->writes |= writes ? set : 0;
}

static void add_flags(const ZydisAccessedFlags *flags, struct instruction *instruction)
{
    const uint32_t status = ZYDIS_CPUFLAG_CF | ZYDIS_CPUFLAG_PF | ZYDIS_CPUFLAG_ZF |
                            ZYDIS_CPUFLAG_SF | ZYDIS_CPUFLAG_OF;
    uint32_t written = (flags->modified | flags->set_0 | flags->set_1 | flags->undefined) & status;

    instruction->reads |= flags->tested & status ? FLAGS_REGISTER : 0;
    instruction->writes |= written ? FLAGS_REGISTER : 0;
    instruction->keeps_flags = written && written != status;
}

static void classify(const ZydisDecodedInstruction *decoded, const ZydisDecodedOperand *operands,
                     struct instruction *instruction)
{
    bool of_constant = operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
    bool of_itself = operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER &&
                     operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER &&
                     operands[0].reg.value == operands[1].reg.value && operands[0].size >= 32;

    switch (decoded->mnemonic) {
    case ZYDIS_MNEMONIC_XOR:
        instruction->reads = of_itself ? 0 : instruction->reads;
        instruction->is_simple = of_itself || of_constant;
        break;
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_SUB:
        instruction->is_simple = instruction->counts = of_constant;
        break;
    case ZYDIS_MNEMONIC_INC:
    case ZYDIS_MNEMONIC_DEC:
    case ZYDIS_MNEMONIC_XADD:
    case ZYDIS_MNEMONIC_LEA:
        instruction->is_simple = instruction->counts = true;
        break;
    case ZYDIS_MNEMONIC_CMP:
    case ZYDIS_MNEMONIC_TEST:
    case ZYDIS_MNEMONIC_AND:
    case ZYDIS_MNEMONIC_CMPXCHG:
        instruction->is_simple = true;
        break;
    default:
        instruction->is_simple = decoded->meta.category == ZYDIS_CATEGORY_DATAXFER ||
                                 decoded->meta.category == ZYDIS_CATEGORY_SETCC ||
                                 (instruction->jump.address && !instruction->pauses);
    }
    for (size_t i = 0; i < decoded->operand_count; i++)
        if (operands[i].type == ZYDIS_OPERAND_TYPE_MEMORY && operands[i].mem.index)
            instruction->is_simple = false;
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

    bool direct = decoded.raw.imm[0].is_relative;

    *instruction = (struct instruction){
        .length = decoded.length,
        .branches = decoded.meta.category == ZYDIS_CATEGORY_COND_BR ||
                    (decoded.meta.branch_type != ZYDIS_BRANCH_TYPE_NONE && !direct),
        .jumps_anywhere = decoded.mnemonic == ZYDIS_MNEMONIC_JMP && !direct,
        .pauses = decoded.mnemonic == ZYDIS_MNEMONIC_PAUSE,
        .jump = jump_of(&decoded, code, (uint64_t)registers[REG_RIP])};
    if (decoded.meta.category == ZYDIS_CATEGORY_WIDENOP || decoded.mnemonic == ZYDIS_MNEMONIC_NOP ||
        decoded.meta.category == ZYDIS_CATEGORY_PREFETCH)
        return instruction->is_simple = true;
    for (const ZydisDecodedOperand *operand = operands; operand < operands + decoded.operand_count;
         operand++) {
        if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER)
            add_register(operand, instruction);
        else if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY)
            continue;
        else if (operand->mem.type == ZYDIS_MEMOP_TYPE_AGEN)
            instruction->reads |= set_of(operand->mem.base) | set_of(operand->mem.index);
        else if (!add_access(&decoded, operand, registers, fs_base, instruction))
            return false;
    }
    if (decoded.attributes &
        (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE))
        instruction->branches = true;
    add_flags(decoded.cpu_flags, instruction);
    classify(&decoded, operands, instruction);
    return true;
}

bool decode_at(const uint8_t *code, size_t length, uint64_t address,
               struct instruction *instruction)
{
    return decode(code, length, (gregset_t){[REG_RIP] = (greg_t)address}, 0, instruction);
}

size_t decode_length(const uint8_t *code, size_t length)
{
    ZydisDecoder decoder;
    ZydisDecodedInstruction decoded;

    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_MINIMAL, true);
    return ZYAN_FAILED(ZydisDecoderDecodeInstruction(&decoder, NULL, code, length, &decoded))
               ? 0
               : decoded.length;
}
