/*
 * See gate.h.
 * The restorer has glibc's name so that gdb unwinds through the preload's signal frames.
 */
#include <sys/syscall.h>

#define FUNCTION(name) .globl name; .hidden name; .type name, @function; name:
#define END(name) .size name, . - name

        .text
        .globl gate_start, gate_end
        .hidden gate_start, gate_end
gate_start:

/* long gate_syscall(long number, long a, long b, long c, long d, long e, long f) */
FUNCTION(gate_syscall)
        .cfi_startproc
        mov %rdi, %rax
        mov %rsi, %rdi
        mov %rdx, %rsi
        mov %rcx, %rdx
        mov %r8, %r10
        mov %r9, %r8
        mov 8(%rsp), %r9
        syscall
        ret
        .cfi_endproc
END(gate_syscall)

/*
 * long gate_clone(long flags, void *stack, int *parent_tid, int *child_tid, long tls,
 *                 struct program_thread *child)
 * The child calls child_start(child) on the new stack, and never returns.
 */
FUNCTION(gate_clone)
        mov %rcx, %r10
        mov $SYS_clone, %eax
        syscall
        test %rax, %rax
        jz 1f
        ret
1:      xor %ebp, %ebp
        mov %r9, %rdi
        call child_start
        ud2
END(gate_clone)

/* void gate_exit(void *memory, size_t bytes, int status): uses no stack after the munmap. */
FUNCTION(gate_exit)
        mov $SYS_munmap, %eax
        syscall
        mov %rdx, %rdi
        mov $SYS_exit, %eax
        syscall
END(gate_exit)

/* void gate_resume(ucontext_t *context) */
FUNCTION(gate_resume)
        mov %rdi, %rsp
        jmp __restore_rt
END(gate_resume)

        nop
FUNCTION(__restore_rt)
        movq $SYS_rt_sigreturn, %rax
        syscall
END(__restore_rt)
        nop
gate_end:

        .section .note.GNU-stack, "", @progbits
