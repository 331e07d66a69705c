/* What the CPU and the x86-64 ABI show of the real machine without a system call. */
#ifndef SHIM_SIM_PROCESS_X86_64_LEAKS_H
#define SHIM_SIM_PROCESS_X86_64_LEAKS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/ucontext.h>

/*
 * If the thread is at an RDRAND, RDSEED, RDPID or CPUID that has TRAPPING_OPCODE in it, completes
 * that instruction. Else false.
 */
bool leaks_emulate(ucontext_t *context, uint64_t (*draw)(void), unsigned cpu);

/*
 * Replaces the stack protector's canary and glibc's pointer guard, which come from AT_RANDOM and
 * end up in uninitialised variables. Frames below `stack_top` get the new canary.
 */
void leaks_replace_guards(void *stack_top, uint64_t canary, uint64_t pointer_guard);

#endif
