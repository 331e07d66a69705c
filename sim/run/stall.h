/* A run that hung or reached a limit: who waits for what, as events for the checks to judge. */
#ifndef SIM_RUN_STALL_H
#define SIM_RUN_STALL_H

#include "sim/core/result.h"

/* It also stops the run. */
void report_stall(struct run *run, enum verdict verdict, const char *headline);

#endif
