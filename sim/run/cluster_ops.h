/* What sim/cluster needs of a backend, done on simulated hosts. */
#ifndef SIM_RUN_CLUSTER_OPS_H
#define SIM_RUN_CLUSTER_OPS_H

#include "sim/cluster/cluster.h"

/* Sets run->cluster. With steps, it also makes them the scheduler's driver. */
void simulated_cluster_new(struct run *run);

/* Once the commands have ended, stops the daemons. False if the run is over already. */
bool simulated_cluster_shut_down(struct run *run);

#endif
