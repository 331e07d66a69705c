/*
 * Which instructions of a process get breakpoints, so that its threads can be preempted there:
 * those that forced choices name, and the seed's sample. shim/sim/process/preemption.h has the
 * rest.
 */
#ifndef SIM_OS_X86_64_PREEMPTION_H
#define SIM_OS_X86_64_PREEMPTION_H

#include "sim/os/os.h"

bool preemption_is_wanted(const struct run *run);

/* Answers a REQUEST_INSTRUCTIONS, for the code that starts within the range. */
void preemption_publish(struct process *process, uint64_t start, uint64_t length);

#endif
