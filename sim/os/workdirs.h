/*
 * Fresh working directories, for --workdir. Each is a copy of its template, and ends with the run.
 *
 * They lie in the run's own /dev/shm, so their paths are the same in every run. Where the run has
 * none, they lie in a temporary directory with a random name.
 */
#ifndef SIM_OS_WORKDIRS_H
#define SIM_OS_WORKDIRS_H

#include "sim/os/os.h"

void workdirs_create(struct run *run); /* before any program starts */

const char *workdir_of(const struct host *host); /* NULL: it works in rdmasim's own */

#endif
