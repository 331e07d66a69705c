/* Starting a command on a real device, under a preload that is told the run's rules. */
#ifndef SIM_LAB_SPAWN_H
#define SIM_LAB_SPAWN_H

#include "sim/lab/network.h"
#include "sim/os/executions.h"

/* It gets a session of its own. `network` is NULL unless the backend is rxe. */
void spawn(struct execution *execution, const struct spool *spool, const struct network *network);

bool is_asleep(pid_t pid); /* with all its threads and descendants */

#endif
