/*
 * The run's own /dev/shm, which is also its TMPDIR. Every run has the same pids and host names, so
 * two at once would otherwise meet in files that are named after those.
 */
#ifndef SIM_OS_SCRATCH_H
#define SIM_OS_SCRATCH_H

#include <stdbool.h>

#define SCRATCH_FOLDER "/dev/shm"

bool scratch_mount(void); /* only in a mount namespace of the run's own */

/* After a mount: a line that names a file which the programs left there, or NULL. */
char *scratch_leftovers(void);

#endif
