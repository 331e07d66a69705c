/* `rdmasim run --verify`: makes the run twice, to find out whether it repeats. */
#ifndef SIM_CLI_VERIFY_H
#define SIM_CLI_VERIFY_H

#include "sim/core/config.h"

/*
 * Opens the outputs, which get the first run; the second is silent. Returns the first run's exit
 * status, or EXIT_TOOL_ERROR if the two differ.
 */
int run_twice(struct run_config *config);

#endif
