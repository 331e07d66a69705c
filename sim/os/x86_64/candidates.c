#include "sim/os/x86_64/candidates.h"

#include <Zydis/Zydis.h>

#include "sim/os/x86_64/decode.h"

enum { LOCK_PREFIX = 0xf0, XCHG_BYTE = 0x86, XCHG = 0x87, REGISTER_MODE = 3 };

struct decoded {
    ZydisDecodedInstruction it;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

static bool decode_fully(const struct code_file *file, uint64_t offset, struct decoded *decoded)
{
    ZydisDecoder decoder;

    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    return offset < file->size &&
           ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, file->bytes + offset, file->size - offset,
                                               &decoded->it, decoded->operands));
}

/* An exchange with memory is locked without the prefix. */
static bool is_locked(const ZydisDecodedInstruction *it)
{
    for (size_t i = 0; i < it->raw.prefix_count; i++)
        if (it->raw.prefixes[i].value == LOCK_PREFIX)
            return true;
    return it->opcode_map == ZYDIS_OPCODE_MAP_DEFAULT &&
           (it->opcode == XCHG || it->opcode == XCHG_BYTE) && it->raw.modrm.mod != REGISTER_MODE;
}

static bool sets_frame_pointer(const uint8_t *code, size_t length)
{
    static const uint8_t mov_rbp_rsp[] = {0x48, 0x89, 0xe5};

    return length == sizeof(mov_rbp_rsp) && memcmp(code, mov_rbp_rsp, length) == 0;
}

/* Through the GOT, or through a stub that jumps through it. */
static bool calls_import(const struct code_file *file, uint64_t offset, const struct decoded *call)
{
    const ZydisDecodedOperand *target = &call->operands[0];
    struct decoded stub;

    if (target->type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
        offset += call->it.length + (uint64_t)target->imm.value.s;
        if (!decode_fully(file, offset, &stub) ||
            (stub.it.mnemonic == ZYDIS_MNEMONIC_ENDBR64 &&
             !decode_fully(file, offset + stub.it.length, &stub)) ||
            stub.it.mnemonic != ZYDIS_MNEMONIC_JMP)
            return false;
        target = &stub.operands[0];
    }
    return target->type == ZYDIS_OPERAND_TYPE_MEMORY && target->mem.base == ZYDIS_REGISTER_RIP;
}

static bool only_looks_like_access(const ZydisDecodedInstruction *it)
{
    return it->meta.branch_type != ZYDIS_BRANCH_TYPE_NONE || it->mnemonic == ZYDIS_MNEMONIC_NOP ||
           it->meta.category == ZYDIS_CATEGORY_WIDENOP ||
           it->meta.category == ZYDIS_CATEGORY_PREFETCH ||
           it->meta.category == ZYDIS_CATEGORY_PUSH || it->meta.category == ZYDIS_CATEGORY_POP ||
           it->mnemonic == ZYDIS_MNEMONIC_LEAVE;
}

static bool may_be_shared(const struct code_file *file, const struct instruction_point *point,
                          const ZydisDecodedOperandMem *memory, bool has_frame_pointer)
{
    if (memory->type != ZYDIS_MEMOP_TYPE_MEM || memory->segment == ZYDIS_REGISTER_FS ||
        memory->segment == ZYDIS_REGISTER_GS || memory->base == ZYDIS_REGISTER_RSP ||
        (memory->base == ZYDIS_REGISTER_RBP && has_frame_pointer))
        return false;
    return memory->base != ZYDIS_REGISTER_RIP ||
           code_is_variable(file, point->address + point->length, memory->disp.value);
}

static int8_t place_in_context(ZydisRegister name)
{
    return (int8_t)(name == ZYDIS_REGISTER_RIP ? REG_RIP : decode_register_place(name));
}

static bool describe(const struct code_file *file, uint64_t offset, bool has_frame_pointer,
                     struct instruction_point *point)
{
    struct decoded decoded;
    size_t count = 0;

    /* The address after a breakpoint must not be that of the next instruction. */
    if (!decode_fully(file, offset, &decoded) || decoded.it.length < 2)
        return false;
    *point = (struct instruction_point){.address = offset, .length = decoded.it.length};
    memcpy(point->code, file->bytes + offset, point->length);
    if (decoded.it.mnemonic == ZYDIS_MNEMONIC_CALL) {
        /* The first two arguments, which are those of memcpy() and its like. */
        point->operands[count++] = (struct memory_operand){REG_RDI, NO_REGISTER};
        point->operands[count++] = (struct memory_operand){REG_RSI, NO_REGISTER};
        point->operand_count = (uint8_t)count;
        point->is_call = true;
        return calls_import(file, offset, &decoded);
    }
    for (size_t i = 0; i < decoded.it.operand_count && count < COUNT(point->operands); i++) {
        const ZydisDecodedOperandMem *memory = &decoded.operands[i].mem;

        if (decoded.operands[i].type == ZYDIS_OPERAND_TYPE_MEMORY &&
            may_be_shared(file, point, memory, has_frame_pointer))
            point->operands[count++] = (struct memory_operand){
                place_in_context(memory->base), place_in_context(memory->index), memory->scale,
                (int32_t)memory->disp.value};
    }
    point->operand_count = (uint8_t)count;
    return count && !only_looks_like_access(&decoded.it);
}

void candidates_find(const struct code_file *file, struct span function,
                     const struct candidate_search *search)
{
    ZydisDecoder decoder;
    ZydisDecodedInstruction it;
    struct instruction_point point;
    bool has_frame_pointer = false;

    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_MINIMAL, true);
    for (uint64_t at = function.start;
         at < function.end && ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(
                                  &decoder, NULL, file->bytes + at, function.end - at, &it));
         at += it.length) {
        has_frame_pointer |= sets_frame_pointer(file->bytes + at, it.length);
        if (search->wanted(at, is_locked(&it), search->data) &&
            describe(file, at, has_frame_pointer, &point))
            search->found(&point, search->data);
    }
}
