/*
 * Completes a run's configuration from the options and the commands. Whatever is wrong with the
 * call is found here, before a program starts or an output file is changed.
 */
#ifndef SIM_CLI_RUN_SETUP_H
#define SIM_CLI_RUN_SETUP_H

#include "sim/cli/options.h"

/* Gives each command a host. The words are split at ":::" in place, and must outlive the run. */
void add_commands(struct run_config *config, char **words);

/* Applies the profile and settings, and finds the programs and the preload. Dies if it cannot. */
void complete_config(struct options *options);

#endif
