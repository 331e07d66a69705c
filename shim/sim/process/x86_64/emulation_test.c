/* Random instructions are emulated, and also stepped on the real CPU from the same state. */
#include "shim/sim/process/x86_64/emulation.h"

#include <Zydis/Zydis.h>
#include <string.h>
#include <sys/mman.h>

#include "traces/base/testing.h"

enum { TRIES = 150000, COMPARED_FLAGS = 0xcd5, CACHE_LINE_BYTES = 64 };

/* It is low in memory, so that a displacement or a scaled index alone can reach it. */
static struct arena {
    uint8_t data[PAGE_BYTES], code[PAGE_BYTES], slot[PAGE_BYTES];
} *const arena = (struct arena *)0x1000000;

static gregset_t stepped, resumed;

static void swap_in(int signal, siginfo_t *info, void *context)
{
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;

    memcpy(resumed, registers, sizeof(resumed));
    memcpy(registers, stepped, (REG_EFL + 1) * sizeof(greg_t));
    cpu_set_single_step(context, true);
}

static void swap_out(int signal, siginfo_t *info, void *context)
{
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;

    memcpy(stepped, registers, sizeof(stepped));
    memcpy(registers, resumed, sizeof(resumed));
}

static int set_up(void **state)
{
    static uint8_t stack[1 << 16];
    const int flags = SA_SIGINFO | SA_ONSTACK;

    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof(stack)}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_sigaction = swap_in, .sa_flags = flags}, NULL);
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = swap_out, .sa_flags = flags}, NULL);
    return mmap(arena, sizeof(*arena), PROT_READ | PROT_WRITE | PROT_EXEC,
                MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) != arena;
}

static uint64_t draw(uint64_t limit)
{
    static uint64_t count;

    return hash64(1, count++) % limit;
}

static void draw_instruction(uint8_t *code)
{
    const int32_t displacements[] = {(int32_t)draw(128), -1024, 0x1000400, (int32_t)draw(1U << 31)};

    for (size_t i = 0; i < 2 * (size_t)MAX_INSTRUCTION_BYTES; i++)
        code[i] = (uint8_t)draw(256);
    if (!draw(4))
        *code++ = 0x66;
    if (!draw(16))
        *code++ = 0xf0;
    if (draw(2))
        *code++ = (uint8_t)(0x40 + draw(16));
    if (!draw(4))
        *code++ = 0x0f;
    memcpy(code + 2 + draw(2), &displacements[draw(COUNT(displacements))], sizeof(int32_t));
}

static void draw_registers(greg_t *registers)
{
    for (int i = 0; i < GENERAL_REGISTERS; i++) {
        const uint64_t values[] = {draw(64), (uintptr_t)arena + 2048 + draw(64), draw(UINT64_MAX)};

        registers[i] = (greg_t)values[draw(COUNT(values))];
    }
    registers[REG_RSP] = (greg_t)arena + 2048;
    registers[REG_RIP] = (greg_t)arena->code;
    registers[REG_EFL] = (greg_t)(draw(1 << 12) & COMPARED_FLAGS);
}

/* A locked operand in two cache lines may be refused. A call must go to a canonical address. */
static bool can_be_stepped(const struct cpu_instruction *it)
{
    if (it->borrowed == NO_REGISTER)
        return true;
    if (it->address - (uintptr_t)arena->data > sizeof(arena->data) - MAX_OPERAND_BYTES ||
        it->address % CACHE_LINE_BYTES > CACHE_LINE_BYTES - MAX_OPERAND_BYTES)
        return false;
    *(volatile uint8_t *)it->address = (uint8_t)draw(256);
    if (it->kind == INSTRUCTION_CALL)
        memcpy((void *)it->address, &(uint64_t){draw(1U << 31)}, sizeof(uint64_t));
    return true;
}

static void emulation_matches_the_cpu(void **state)
{
    static uint8_t before[PAGE_BYTES], after[PAGE_BYTES];
    unsigned kinds[INSTRUCTION_CALL + 1] = {0}, with_operand = 0;
    ZydisDecoder decoder;

    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    for (size_t i = 0; i < sizeof(arena->data); i++)
        arena->data[i] = (uint8_t)draw(256);
    for (int i = 0; i < TRIES; i++) {
        ucontext_t context = {0};
        greg_t *registers = context.uc_mcontext.gregs;
        struct cpu_instruction it;
        ZydisDecodedInstruction decoded;

        draw_instruction(arena->code);
        draw_registers(registers);
        if (!cpu_decode(arena->code, &context, &it) ||
            ZYAN_FAILED(ZydisDecoderDecodeInstruction(&decoder, NULL, arena->code,
                                                      MAX_INSTRUCTION_BYTES, &decoded)))
            continue;
        assert_int_equal(it.next_pc - cpu_pc(&context), decoded.length);
        if (!can_be_stepped(&it))
            continue;
        memcpy(before, arena->data, sizeof(before));
        memcpy(stepped, registers, sizeof(stepped));
        raise(SIGUSR1);
        memcpy(after, arena->data, sizeof(after));
        memcpy(arena->data, before, sizeof(before));
        cpu_emulate(&it, arena->slot, &context);
        assert_memory_equal(registers, stepped, (REG_RIP + 1) * sizeof(greg_t));
        assert_int_equal(registers[REG_EFL] & COMPARED_FLAGS, stepped[REG_EFL] & COMPARED_FLAGS);
        assert_int_equal(memcmp(after, arena->data, sizeof(after)), 0);
        kinds[it.kind]++;
        with_operand += it.address != 0;
    }
    assert_true(kinds[INSTRUCTION_JUMP] > 1000 && kinds[INSTRUCTION_CALL] > 100);
    assert_true(with_operand > 1000);
}

static void what_a_handler_cannot_do_is_refused(void **state)
{
    static const uint8_t refused[][MAX_INSTRUCTION_BYTES] = {
        {0x48, 0x89, 0x20},       /* mov %rsp, (%rax) */
        {0x48, 0x83, 0xec, 0x08}, /* sub $8, %rsp */
        {0x64, 0x8b, 0x00},       /* mov %fs:(%rax), %eax */
        {0xf7, 0x30},             /* divl (%rax) */
        {0x0f, 0x10, 0x00},       /* movups (%rax), %xmm0 */
        {0xf3, 0x90},             /* pause */
        {0x0f, 0x05},             /* syscall */
        {BREAKPOINT},
    };
    struct cpu_instruction it;

    for (size_t i = 0; i < COUNT(refused); i++)
        assert_false(cpu_decode(refused[i], &(ucontext_t){0}, &it));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(emulation_matches_the_cpu),
                                       cmocka_unit_test(what_a_handler_cannot_do_is_refused)};

    return cmocka_run_group_tests(tests, set_up, NULL);
}
