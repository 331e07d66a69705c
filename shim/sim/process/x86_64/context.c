/*
 * Copying and hashing the registers in a signal frame. The vector registers lie in an XSAVE area:
 * 512 bytes in the FXSAVE layout, a header, and then the later extensions. Linux keeps the area's
 * size in the last part of the 512 bytes (struct _fpx_sw_bytes in asm/sigcontext.h).
 */
#include <asm/prctl.h>
#include <string.h>

#include "shim/sim/process/raw.h"
#include "shim/sim/process/x86_64/cpu.h"
#include "traces/base/basics.h"

enum {
    XSAVE_ALIGNMENT = 64,
    XSAVE_HEADER_BYTES = 64,
    FXSAVE_BYTES = 512,
    FXSAVE_REGISTERS_END = 416,
    /* Indices in __glibc_reserved1. The first size counts the kernel's trailing magic number. */
    EXTENDED_SIZE_WORD = 13,
    XSTATE_SIZE_WORD = 16,
    /* The kernel's ucontext ends after one word of signal mask. A frame's siginfo follows it. */
    KERNEL_CONTEXT_BYTES = offsetof(ucontext_t, uc_sigmask) + sizeof(uint64_t),
    DIRECTION_FLAG = 0x400,
};

_Static_assert(sizeof(struct _libc_fpstate) == FXSAVE_BYTES, "the FXSAVE layout");
_Static_assert(offsetof(struct _libc_fpstate, __glibc_reserved1) == FXSAVE_REGISTERS_END,
               "the FXSAVE layout");
_Static_assert(REG_RIP == 16, "the 16 general registers come first, and then the PC");

void *cpu_stack_reserve(char **top, size_t bytes)
{
    *top = (char *)(((uintptr_t)*top - bytes) / XSAVE_ALIGNMENT * XSAVE_ALIGNMENT);
    return *top;
}

static size_t vector_bytes(const ucontext_t *context)
{
    const struct _libc_fpstate *vectors = context->uc_mcontext.fpregs;

    return MAX(vectors->__glibc_reserved1[EXTENDED_SIZE_WORD], sizeof(*vectors));
}

ucontext_t *cpu_copy_context(char **top, const ucontext_t *context)
{
    size_t bytes = vector_bytes(context);
    void *vectors_copy = memcpy(cpu_stack_reserve(top, bytes), context->uc_mcontext.fpregs, bytes);
    ucontext_t *copy = cpu_stack_reserve(top, KERNEL_CONTEXT_BYTES + sizeof(siginfo_t));

    memcpy(copy, context, KERNEL_CONTEXT_BYTES);
    copy->uc_mcontext.fpregs = vectors_copy;
    return copy;
}

size_t cpu_frame_bytes(const ucontext_t *context)
{
    return vector_bytes(context) + KERNEL_CONTEXT_BYTES + sizeof(siginfo_t) + sizeof(void *) +
           2 * (size_t)XSAVE_ALIGNMENT;
}

/* With no vector area in the context, the kernel gives the handler clean vector registers. */
void cpu_enter_handler(ucontext_t *context, char *top, const struct kernel_sigaction *action,
                       const siginfo_t *info)
{
    ucontext_t *saved = cpu_copy_context(&top, context);
    void *saved_info = memcpy((char *)saved + KERNEL_CONTEXT_BYTES, info, sizeof(*info));
    void (**return_address)(void) = (void (**)(void))saved - 1;
    greg_t *r = context->uc_mcontext.gregs;

    *return_address = action->restorer;
    r[REG_RSP] = (greg_t)return_address;
    r[REG_RIP] = (greg_t)action->handler;
    r[REG_RDI] = info->si_signo;
    r[REG_RSI] = (greg_t)saved_info;
    r[REG_RDX] = (greg_t)saved;
    r[REG_RAX] = 0;
    r[REG_EFL] &= ~(DIRECTION_FLAG | TRAP_FLAG);
    context->uc_mcontext.fpregs = NULL;
}

static uint64_t hash_words(uint64_t hash, const void *words, size_t bytes)
{
    for (size_t i = 0; i < bytes / sizeof(uint64_t); i++)
        hash = hash64(hash, ((const uint64_t *)words)[i]);
    return hash;
}

/* The XSAVE header is left out: the CPU may or may not mark a part that is all zeros as unused. */
static uint64_t hash_vectors(const struct _libc_fpstate *vectors)
{
    size_t extensions = FXSAVE_BYTES + XSAVE_HEADER_BYTES;
    size_t size = vectors->__glibc_reserved1[XSTATE_SIZE_WORD];
    uint64_t hash =
        hash_words(0, vectors->_st, FXSAVE_REGISTERS_END - offsetof(struct _libc_fpstate, _st));

    return hash_words(hash, (const char *)vectors + extensions,
                      size > extensions ? size - extensions : 0);
}

void cpu_save_state(struct cpu_state *state, const ucontext_t *context, bool with_tls_base)
{
    memcpy(state->registers, context->uc_mcontext.gregs, sizeof(gregset_t));
    state->vector_hash = hash_vectors(context->uc_mcontext.fpregs);
    if (with_tls_base)
        RAW(SYS_arch_prctl, ARCH_GET_FS, &state->fs_base);
}

uint64_t cpu_hash_registers(const ucontext_t *context)
{
    return hash_words(0, context->uc_mcontext.gregs, (REG_RIP + 1) * sizeof(greg_t));
}
