/* The options that say when, where and how a host's command starts. */
#ifndef SIM_CLI_HOST_OPTIONS_H
#define SIM_CLI_HOST_OPTIONS_H

#include "sim/cli/option_parsers.h"

option_parser add_after, add_restart, add_variable, add_workdir, set_child_crash, set_steps;
option_parser add_same_host;

/* Moves `*value` past a leading "hostN" that `separator` follows. The host is 0 if there is none.
 */
bool skip_host(char **value, char separator, uint64_t *host, struct errbuf *err);

/* Once the hosts are known: checks these options against them, and applies them. */
void apply_host_options(struct options *options);

#endif
