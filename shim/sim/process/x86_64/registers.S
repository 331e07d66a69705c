/* void call_with_registers(greg_t *registers, const uint8_t *code): see emulation.c. */

/* Places in a gregset_t. R8 to R15 come first, then RDI, and then these. */
#define AFTER_RDI rsi, rbp, rbx, rdx, rax, rcx
#define RDI_AT (8 * 8)
#define FLAGS_AT (17 * 8)

        .macro  each_but_rdi action
        .set    at, 0
        .irp    name, r8, r9, r10, r11, r12, r13, r14, r15, rdi, AFTER_RDI
        .ifnc   \name, rdi
        \action \name
        .endif
        .set    at, at + 8
        .endr
        .endm

        .macro  load name
        mov     at(%rdi), %\name
        .endm

        .macro  store name
        mov     %\name, at(%rdi)
        .endm

        .text
        .globl  call_with_registers
        .hidden call_with_registers
        .type   call_with_registers, @function
call_with_registers:
        .irp    name, rbx, rbp, r12, r13, r14, r15, rdi, rsi
        push    %\name
        .endr
        pushq   FLAGS_AT(%rdi)
        popfq
        each_but_rdi load
        mov     RDI_AT(%rdi), %rdi
        call    *(%rsp)
        mov     %rdi, (%rsp)
        mov     8(%rsp), %rdi
        pushfq
        popq    FLAGS_AT(%rdi)
        popq    RDI_AT(%rdi)
        each_but_rdi store
        .irp    name, rdi, r15, r14, r13, r12, rbp, rbx
        pop     %\name
        .endr
        ret
        .size   call_with_registers, . - call_with_registers

        .section .note.GNU-stack, "", @progbits
