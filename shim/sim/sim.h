/*
 * The simulated backend: the preload in a process that `rdmasim run` has started.
 *
 *   process/   traps system calls, clocks and signals, and runs one thread of the run at a time
 *   datapath/  posts and polls through shared memory, in place of the provider
 *   runtimes/  reads the frames of Java, Python and Go, for stacks
 *   features/  the optional calls that the provider lacks, such as device memory and domains
 *   guards/    protects pages, to see the program touch freed objects and posted buffers
 *
 * Only one thread runs at a time, so this folder needs no locks. But any call that spends virtual
 * time, or writes to the outbox, may hand off to another thread before it returns.
 *
 * It may use shim/verbs, shim/base, shim/abi, shim/strategy and traces/, and nothing of
 * shim/device.
 */
#ifndef SHIM_SIM_SIM_H
#define SHIM_SIM_SIM_H

#include "shim/verbs/backend.h"

/* backend.c: takes control of the process, and returns the table for the wrappers. */
struct backend_ops sim_backend_start(char **argv, char **environment);

/* events.c: these put an event into the outbox, for the supervisor. */
void record_in_call(struct event *event); /* with the stack of the current verbs call */
void record_here(struct event *event);    /* with the stack as it is; for signal handlers too */

#endif
