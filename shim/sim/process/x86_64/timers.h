/* The two ways to read a clock without a system call: the TSC and the vDSO. */
#ifndef SHIM_SIM_PROCESS_X86_64_TIMERS_H
#define SHIM_SIM_PROCESS_X86_64_TIMERS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/ucontext.h>

/* While this is on, RDTSC and RDTSCP raise SIGSEGV. See PR_SET_TSC in prctl(2). */
void tsc_trap(bool on);

/* If the thread is at one of those, completes it with the value of read_ticks(). Else false. */
bool tsc_emulate(ucontext_t *context, uint64_t (*read_ticks)(void), unsigned cpu);

struct vdso_functions {
    void *clock_gettime, *gettimeofday, *time, *clock_getres, *getcpu, *getrandom;
};

/* Makes each entry point that this kernel's vDSO has jump to its replacement. */
bool vdso_redirect(const struct vdso_functions *replacements);

#endif
