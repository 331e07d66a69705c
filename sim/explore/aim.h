/*
 * Aimed runs. Each repeats an earlier run, its parent, up to some time, and then goes its own way
 * with a new strategy or a further fault. The time is just before a moment of interest: something
 * rare in the default schedule, or something that few runs have shown. Since an aimed run can be a
 * parent in turn, delays and faults add up to states that no one seed is likely to reach.
 *
 * An aimed run is a function of its number and of the corpus.
 */
#ifndef SIM_EXPLORE_AIM_H
#define SIM_EXPLORE_AIM_H

#include "sim/explore/corpus.h"
#include "sim/explore/fault_classes.h"

/* Whether the run at this position in the search, from 0, is aimed. `plain` is its trial if not.
 */
bool is_aimed(uint64_t position, const struct trial *plain);

bool has_aimed_runs(uint64_t runs); /* whether a search of that length has any */

/* How many runs the corpus must hold, no more and no fewer, when that run is aimed. */
uint64_t runs_known_at(uint64_t position);

/* Returns `plain` if the corpus has nothing to branch from. The caller frees the trial. */
struct trial aimed_trial(struct corpus *corpus, const struct fault_targets *targets,
                         const struct run_config *config, const struct trial *plain);

#endif
