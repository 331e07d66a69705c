/* Each host's set-up, from --profile, --like and --set. */
#ifndef SIM_CLI_SETUPS_H
#define SIM_CLI_SETUPS_H

#include "sim/cli/options.h"

/* Once the hosts are known. It dies on a bad setting, and on a rule for a port that none has. */
void setups_build(struct options *options);

#endif
