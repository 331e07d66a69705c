/*
 * sim/run puts a simulation together. It is the only layer that knows all of the scheduler, the
 * real processes, the simulated kernel and the devices: it gives each its hooks, and passes every
 * request of a thread to the one that serves it.
 */
#ifndef SIM_RUN_SIMULATE_H
#define SIM_RUN_SIMULATE_H

#include "sim/core/run.h"

/* Ends the command, with the reason, where no simulation can run. */
void check_machine(void);

/* A whole run, in a supervisor that is isolated as far as the kernel allows. Returns the status. */
int simulate(const struct run_config *config);

/* The same in steps, inside the supervisor. Virtual time stands still between them. */
void simulation_start(struct run *run, int clone_flags);
bool simulation_step(struct run *run); /* false: the run is over */
void simulation_finish(struct run *run);

#endif
