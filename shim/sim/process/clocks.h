/*
 * Every way to read a clock or to sleep, and what a program may learn about its CPUs. All clocks
 * show virtual time, each from a base of its own (shim/abi/clocks.h).
 */
#ifndef SHIM_SIM_PROCESS_CLOCKS_H
#define SHIM_SIM_PROCESS_CLOCKS_H

#include "shim/abi/clocks.h"

/* Makes the vDSO and the TSC show virtual time. The second must also be trapped: see tsc_trap(). */
void clocks_patch_vdso(void);
bool clocks_emulate_tsc(ucontext_t *context); /* false if the fault was not a read of the TSC */

/* Returns 0 or -EINVAL. A NULL timeout gives NEVER. */
long deadline_after(const struct timespec *timeout, uint64_t *deadline_ns);
struct timespec time_left(uint64_t deadline_ns);

#endif
