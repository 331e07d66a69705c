/*
 * The gate (gate.S): the only code whose system calls reach the kernel. Syscall User Dispatch turns
 * those from anywhere outside gate_start..gate_end into SIGSYS.
 */
#ifndef SHIM_SIM_PROCESS_X86_64_GATE_H
#define SHIM_SIM_PROCESS_X86_64_GATE_H

#include <stddef.h>
#include <stdint.h>
#include <sys/ucontext.h>

enum { SYSCALL_ARGS = 6 };

/* What rt_sigaction(2) takes, which differs from libc's struct sigaction. */
struct kernel_sigaction {
    void *handler;
    uint64_t flags;
    void (*restorer)(void);
    uint64_t mask;
};

#define SA_RESTORER 0x04000000

extern const char gate_start[], gate_end[];

long gate_syscall(long number, long a, long b, long c, long d, long e, long f);

/* The child calls child_start(child) on the new stack. */
struct program_thread;
long gate_clone(long flags, void *stack, long parent_tid, long child_tid, long tls,
                struct program_thread *child);
_Noreturn void child_start(struct program_thread *thread);

/* Unmaps the stack that it runs on, and ends the thread. */
_Noreturn void gate_exit(void *memory, size_t bytes, int status);

/* These return from a signal: to a given context, and to the one on the stack. */
_Noreturn void gate_resume(ucontext_t *context);
void gate_restorer(void) __asm__("__restore_rt");

#endif
