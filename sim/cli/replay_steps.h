/* The part of `rdmasim replay` that a trace with steps, variables or working directories needs. */
#ifndef SIM_CLI_REPLAY_STEPS_H
#define SIM_CLI_REPLAY_STEPS_H

#include "sim/core/config.h"

/* If the trace is of steps, makes them the run's and returns true. Such a run takes no commands. */
bool take_recorded_steps(struct run_config *config, char *path, char **commands);

/* Whether the trace decides anything that could run code of its choosing, besides its commands. */
static inline bool trace_sets_surroundings(const struct run_config *config)
{
    return config->variable_count || config->workdir_count;
}

/* Shows those things, and the commands of the steps, for the user's consent. */
void print_recorded_surroundings(const struct run_config *config);

#endif
