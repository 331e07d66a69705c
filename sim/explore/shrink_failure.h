/* Connects the shrinker to real runs: it turns a seed's choices into forced ones, and shrinks them.
 */
#ifndef SIM_EXPLORE_SHRINK_FAILURE_H
#define SIM_EXPLORE_SHRINK_FAILURE_H

#include "sim/explore/pool.h"

/*
 * Returns a new trial that fails with the same cause, through forced choices alone. With a budget
 * of 0 runs it has all the seed's choices. If the first run is interrupted, it equals `failing`.
 */
struct trial shrink_failure(struct pool *pool, const struct run_config *config,
                            const struct trial *failing, const char *cause, uint64_t max_runs);

#endif
