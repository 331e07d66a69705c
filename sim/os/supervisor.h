/*
 * The supervisor's process. Where the kernel allows, it is pid 1 of its own namespaces, so that all
 * of the run ends with it. The command stays outside, passes Ctrl-C on, and cleans up after a
 * crash. Without namespaces both are subreapers, and kill what is left.
 */
#ifndef SIM_OS_SUPERVISOR_H
#define SIM_OS_SUPERVISOR_H

#include <signal.h>

#include "sim/core/run.h"

/*
 * Starts the supervisor with the first of these sets of clone flags that the kernel allows. There
 * it makes the run, calls `carry_out`, and reports. Returns the command's exit status.
 */
int supervise(const struct run_config *config, void (*carry_out)(struct run *run, int clone_flags),
              const int *attempts, size_t count);

void stop_signals(sigset_t *set); /* those that end a run early */
void kill_descendants(void);
bool write_file(const char *path, char *text); /* which must exist. It frees the text */

#endif
