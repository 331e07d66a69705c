/* The encodings are those of the Intel SDM, volume 2, chapter 2 and appendix A. */
#include "shim/sim/process/x86_64/emulation.h"

#include <string.h>

#include "shim/sim/process/x86_64/encoding.h"

enum {
    MAX_PREFIXES = 2, /* with more, an instruction could be longer than the CPU allows */
    JMP_NEAR = 0xe9,
    RETURN = 0xc3,

    /* The fields of a ModRM or SIB byte. */
    MODE_REGISTER = 3,
    CODE_RSP = 4, /* as r/m it brings a SIB byte, and as an index it stands for none */
    CODE_RBP = 5, /* in mode 0 it stands for a displacement */
    CODE_RSI = 6,
    CODE_RDI = 7,
    EXTENSION_CALL = 2,

    STATUS_FLAGS = 0x8d5, /* CF, PF, AF, ZF, SF and OF */
};

/*
 * What follows each opcode, in rows of 16:
 *   m, b, z   a ModRM byte; also an immediate byte; also an immediate of the operand's size
 *   M, B, Z   likewise, and the ModRM byte extends the opcode; see has_extension()
 *   0, 1, 4   nothing; an immediate byte; an immediate of the operand's size
 *   r         the same, and the opcode names the register
 *   j, J, c   the displacement of a short jump, a near jump or a call
 */
static const char plain_forms[] = "mmmm14..mmmm14.."
                                  "mmmm14..mmmm14.."
                                  "mmmm14..mmmm14.."
                                  "mmmm14..mmmm14.."
                                  "................"
                                  "................"
                                  "...m.....z.b...."
                                  "jjjjjjjjjjjjjjjj"
                                  "BZ.Bmmmmmmmm.m.."
                                  "........00......"
                                  "........14......"
                                  "........rrrr.rrr"
                                  "BB....BZ........"
                                  "MMMM............"
                                  "........cJ.j...."
                                  "......BZ......MM";
static const char escaped_forms[] = "................"
                                    "...............M"
                                    "................"
                                    "................"
                                    "mmmmmmmmmmmmmmmm"
                                    "................"
                                    "................"
                                    "................"
                                    "JJJJJJJJJJJJJJJJ"
                                    "MMMMMMMMMMMMMMMM"
                                    "...............m"
                                    "mm....mm......mm"
                                    "mm.............."
                                    "................"
                                    "................"
                                    "................";

_Static_assert(sizeof(plain_forms) == 257 && sizeof(escaped_forms) == 257, "one for each opcode");

struct decoding {
    const uint8_t *next;
    const greg_t *registers;
    uint8_t rex, opcode;
    bool is_escaped, is_narrow, is_relative;
};

/* registers.S. Calls `code` with the general registers, but for RSP, and the flags. */
void call_with_registers(greg_t *registers, const uint8_t *code);

/* A sanitizer or the program may have replaced strchr(). */
static bool is_one_of(char form, const char *forms)
{
    while (*forms && *forms != form)
        forms++;
    return *forms;
}

static int64_t take_signed(struct decoding *decoding, size_t bytes)
{
    int32_t wide = 0;

    memcpy(&wide, decoding->next, bytes);
    decoding->next += bytes;
    return bytes == 1 ? (int8_t)wide : wide;
}

static uint64_t register_value(const struct decoding *decoding, unsigned code, unsigned rex_bit)
{
    return (uint64_t)decoding->registers[register_place(code + (decoding->rex & rex_bit ? 8 : 0))];
}

static uint64_t take_address(struct decoding *decoding, unsigned mode, unsigned rm)
{
    uint64_t address = 0;
    unsigned base = rm;

    if (rm == CODE_RSP) {
        unsigned sib = *decoding->next++, index = sib >> 3 & 7;

        base = sib & 7;
        if (index != CODE_RSP || decoding->rex & REX_X)
            address = register_value(decoding, index, REX_X) << (sib >> 6);
    }
    if (!mode && base == CODE_RBP) {
        decoding->is_relative = rm == CODE_RBP;
        return address + (uint64_t)take_signed(decoding, sizeof(int32_t));
    }
    address += register_value(decoding, base, REX_B);
    return address + (mode ? (uint64_t)take_signed(decoding, mode == 1 ? 1 : sizeof(int32_t)) : 0);
}

/* Left out are division, which may raise a signal, transactions, and indirect jumps and pushes. */
static bool has_extension(const struct decoding *decoding, unsigned extension)
{
    switch (decoding->is_escaped ? 0 : decoding->opcode & ~1) {
    case 0xc6: /* MOV */
        return extension == 0;
    case 0xf6: /* TEST, NOT, NEG, MUL, IMUL */
        return extension != 1 && extension < 6;
    case 0xfe: /* INC, DEC */
        return extension < 2;
    default:
        return true;
    }
}

/* Of the unary group, only TEST has an immediate. */
static size_t immediate_bytes(const struct decoding *decoding, char form, unsigned extension)
{
    if (!decoding->is_escaped && (decoding->opcode & ~1) == 0xf6 && extension)
        return 0;
    if (is_one_of(form, "bB1"))
        return 1;
    if (form == 'r' && decoding->rex & REX_W)
        return sizeof(uint64_t);
    if (!is_one_of(form, "zZ4r"))
        return 0;
    return decoding->is_narrow && !(decoding->rex & REX_W) ? sizeof(uint16_t) : sizeof(uint32_t);
}

/*
 * The copy runs at another address and on another stack. So it reaches its operand through a
 * register that it has no other use for, and must not name the stack pointer.
 */
static bool copy_operands(struct decoding *decoding, char form, struct cpu_instruction *instruction,
                          uint8_t *modrm_copy)
{
    unsigned modrm = *decoding->next++, mode = modrm >> 6, reg = modrm >> 3 & 7, rm = modrm & 7;
    unsigned borrowed = reg == CODE_RSI ? CODE_RDI : CODE_RSI;

    *modrm_copy = (uint8_t)modrm;
    if (mode != MODE_REGISTER) {
        instruction->address = take_address(decoding, mode, rm);
        instruction->borrowed = register_place(borrowed);
        *modrm_copy = (uint8_t)(reg << 3 | borrowed);
    } else if (rm == CODE_RSP && !(decoding->rex & REX_B)) {
        return false;
    }
    if (decoding->opcode == 0xff && reg == EXTENSION_CALL && decoding->is_relative) {
        instruction->kind = INSTRUCTION_CALL;
        return true;
    }
    return is_one_of(form, "MBZ") ? has_extension(decoding, reg)
                                  : reg != CODE_RSP || decoding->rex & REX_R;
}

bool cpu_decode(const uint8_t *code, const ucontext_t *context, struct cpu_instruction *instruction)
{
    struct decoding decoding = {code, context->uc_mcontext.gregs};

    *instruction = (struct cpu_instruction){.borrowed = NO_REGISTER};
    while ((*decoding.next == PREFIX_SIZE || *decoding.next == PREFIX_LOCK) &&
           decoding.next < code + MAX_PREFIXES)
        decoding.is_narrow |= *decoding.next++ == PREFIX_SIZE;

    size_t prefixes = (size_t)(decoding.next - code), immediate = 0;

    if ((*decoding.next & 0xf0) == REX)
        decoding.rex = *decoding.next++;
    decoding.is_escaped = *decoding.next == ESCAPE;
    decoding.next += decoding.is_escaped;
    decoding.opcode = *decoding.next++;

    char form = (decoding.is_escaped ? escaped_forms : plain_forms)[decoding.opcode];
    uint8_t *copy = mempcpy(instruction->copy, code, (size_t)(decoding.next - code));

    if (form == '.')
        return false;
    if (is_one_of(form, "jJc")) {
        bool always = !decoding.is_escaped && decoding.opcode >= JMP_NEAR;

        instruction->kind = form == 'c' ? INSTRUCTION_CALL : INSTRUCTION_JUMP;
        instruction->condition = always ? ALWAYS_TAKEN : decoding.opcode & 0xf;
        instruction->target = (uintptr_t)take_signed(&decoding, form == 'j' ? 1 : sizeof(int32_t));
    } else if (is_one_of(form, "mbzMBZ")) {
        immediate = immediate_bytes(&decoding, form, *decoding.next >> 3 & 7);
        if (!copy_operands(&decoding, form, instruction, copy++))
            return false;
    } else {
        immediate = immediate_bytes(&decoding, form, 0);
    }
    if (decoding.rex && instruction->borrowed != NO_REGISTER)
        instruction->copy[prefixes] &= (uint8_t) ~(REX_X | REX_B);
    *(uint8_t *)mempcpy(copy, decoding.next, immediate) = RETURN;
    instruction->next_pc = cpu_pc(context) + (size_t)(decoding.next - code) + immediate;
    instruction->target += instruction->next_pc;
    instruction->address += decoding.is_relative ? instruction->next_pc : 0;
    return instruction->kind == INSTRUCTION_PLAIN || !prefixes;
}

static void run_copy(const struct cpu_instruction *instruction, uint8_t *slot, greg_t *registers)
{
    greg_t own[REG_EFL + 1];
    int borrowed = instruction->borrowed;

    memcpy(own, registers, sizeof(own));
    own[REG_EFL] &= STATUS_FLAGS;
    if (borrowed != NO_REGISTER)
        own[borrowed] = (greg_t)instruction->address;
    memcpy(slot, instruction->copy, sizeof(instruction->copy));
    call_with_registers(own, slot);
    if (borrowed != NO_REGISTER)
        own[borrowed] = registers[borrowed];
    own[REG_EFL] = (own[REG_EFL] & STATUS_FLAGS) | (registers[REG_EFL] & ~STATUS_FLAGS);
    memcpy(registers, own, sizeof(own));
}

void cpu_emulate(const struct cpu_instruction *instruction, uint8_t *slot, ucontext_t *context)
{
    uintptr_t pc = instruction->next_pc;

    if (instruction->kind == INSTRUCTION_PLAIN) {
        run_copy(instruction, slot, context->uc_mcontext.gregs);
    } else if (instruction->kind == INSTRUCTION_CALL) {
        pc = instruction->address ? *(volatile uintptr_t *)instruction->address
                                  : instruction->target;
        ((volatile uintptr_t *)cpu_sp(context))[-1] = instruction->next_pc;
        cpu_set_sp(context, cpu_sp(context) - sizeof(uintptr_t));
    } else if (jump_is_taken(instruction->condition, context->uc_mcontext.gregs)) {
        pc = instruction->target;
    }
    cpu_set_pc(context, pc);
}
