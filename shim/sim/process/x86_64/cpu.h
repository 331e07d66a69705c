/*
 * The x86-64 registers and instructions, behind names that any CPU could have. A `context` is the
 * state of a thread as a signal handler gets it. Changes take effect when the handler returns.
 */
#ifndef SHIM_SIM_PROCESS_X86_64_CPU_H
#define SHIM_SIM_PROCESS_X86_64_CPU_H

#include <signal.h>
#include <stddef.h>

#include "shim/abi/x86_64.h"
#include "shim/sim/process/x86_64/gate.h"

enum {
    TRAP_FLAG = 0x100,    /* in RFLAGS: raise SIGTRAP after each instruction */
    RED_ZONE_BYTES = 128, /* below the stack pointer, which a function may use */
    ERROR_CODE_WRITE = 2, /* in a page fault's error code */
    SYSCALL_OPCODE_BYTES = 2,
};

static inline uintptr_t cpu_pc(const ucontext_t *context)
{
    return (uintptr_t)context->uc_mcontext.gregs[REG_RIP];
}

static inline void cpu_set_pc(ucontext_t *context, uintptr_t pc)
{
    context->uc_mcontext.gregs[REG_RIP] = (greg_t)pc;
}

static inline uintptr_t cpu_sp(const ucontext_t *context)
{
    return (uintptr_t)context->uc_mcontext.gregs[REG_RSP];
}

static inline void cpu_set_sp(ucontext_t *context, uintptr_t sp)
{
    context->uc_mcontext.gregs[REG_RSP] = (greg_t)sp;
}

static inline void cpu_set_single_step(ucontext_t *context, bool on)
{
    greg_t *flags = &context->uc_mcontext.gregs[REG_EFL];

    *flags = on ? *flags | TRAP_FLAG : *flags & ~TRAP_FLAG;
}

static inline bool cpu_is_single_stepped(const ucontext_t *context)
{
    return context->uc_mcontext.gregs[REG_EFL] & TRAP_FLAG;
}

static inline bool cpu_fault_is_write(const ucontext_t *context)
{
    return context->uc_mcontext.gregs[REG_ERR] & ERROR_CODE_WRITE;
}

/* Of the caller itself: the general registers that a function need not preserve. */
static inline __attribute__((always_inline)) void cpu_clear_scratch_registers(void)
{
    __asm__ volatile(".irp name, eax, ecx, edx, esi, edi, r8d, r9d, r10d, r11d\n"
                     "xor %%\\name, %%\\name\n"
                     ".endr" ::
                         : "rax", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "cc",
                           "memory");
}

/* Returns the number of the trapped system call. */
static inline long cpu_get_syscall(const ucontext_t *context, long args[SYSCALL_ARGS])
{
    const greg_t *r = context->uc_mcontext.gregs;

    args[0] = r[REG_RDI];
    args[1] = r[REG_RSI];
    args[2] = r[REG_RDX];
    args[3] = r[REG_R10];
    args[4] = r[REG_R8];
    args[5] = r[REG_R9];
    return r[REG_RAX];
}

static inline void cpu_set_syscall_result(ucontext_t *context, long result)
{
    context->uc_mcontext.gregs[REG_RAX] = result;
}

static inline void cpu_restart_syscall(ucontext_t *context)
{
    cpu_set_pc(context, cpu_pc(context) - SYSCALL_OPCODE_BYTES);
}

/* context.c. These two take memory from a stack, and move `top` down. */
void *cpu_stack_reserve(char **top, size_t bytes);
ucontext_t *cpu_copy_context(char **top, const ucontext_t *context); /* for gate_resume() */

/*
 * Makes a signal frame below `top`, as Linux does, and changes the context to enter the handler.
 * Each frame takes at most cpu_frame_bytes().
 */
void cpu_enter_handler(ucontext_t *context, char *top, const struct kernel_sigaction *action,
                       const siginfo_t *info);
size_t cpu_frame_bytes(const ucontext_t *context);

/* The TLS base costs a system call, so it is read only if asked for. */
void cpu_save_state(struct cpu_state *state, const ucontext_t *context, bool with_tls_base);
uint64_t cpu_hash_registers(const ucontext_t *context); /* the general ones, and the PC */

/* breakpoints.c */
bool cpu_is_at_breakpoint(const ucontext_t *context, uintptr_t address);

/* Carries out the jump that a breakpoint has replaced. Returns whether it was taken. */
bool cpu_emulate_jump(ucontext_t *context, const struct loop_jump *jump);

#endif
