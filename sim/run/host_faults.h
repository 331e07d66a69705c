/* Faults that hit a whole host: its processes, its ports or its devices. */
#ifndef SIM_RUN_HOST_FAULTS_H
#define SIM_RUN_HOST_FAULTS_H

#include "sim/core/run.h"

void host_faults_start(struct run *run);

/*
 * Kills the processes that a fault has condemned. A rule's timer may fire in the middle of a
 * thread's request, when its process must not go, so this is a step of its own.
 */
void host_faults_kill_pending(struct run *run);

#endif
