/* Which options each backend supports, and how a run on Soft-RoCE gets into the lab's guest. */
#ifndef SIM_CLI_BACKENDS_H
#define SIM_CLI_BACKENDS_H

#include "sim/cli/options.h"

/* Dies unless the backend can do what the options ask, on this machine. */
void check_backend(const struct options *options);

/* Runs the same `rdmasim run` inside the guest, and exits with its status. */
_Noreturn void rerun_in_guest(const struct run_config *config);

#endif
