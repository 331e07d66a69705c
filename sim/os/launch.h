/*
 * Starting a command. Nothing that the program can see may depend on how rdmasim was called:
 * the size of its environment, its limits, its signal mask and its descriptors are all fixed.
 */
#ifndef SIM_OS_LAUNCH_H
#define SIM_OS_LAUNCH_H

#include "sim/os/executions.h"

/* The new process runs nothing, not even its exec, before its first timeslice. */
void launch(struct execution *execution);
void launch_done(struct execution *execution); /* one of its processes has loaded the preload */

/* For a process that has died: ends the command, with the reason, if its exec had failed. */
void launch_check(const struct process *process);

#endif
