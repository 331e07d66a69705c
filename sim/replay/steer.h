/* Steering a simulation to what a recording of a real device shows. */
#ifndef SIM_REPLAY_STEER_H
#define SIM_REPLAY_STEER_H

#include "sim/explore/explore.h"
#include "sim/replay/summary.h"

/* Completions before the first mishap that their CQ gave too early. `mend` may be NULL. */
size_t count_out_of_order(const struct account *recorded, const struct account *replayed,
                          bool (*mend)(const struct completed *, uint64_t early_ns));

/*
 * Runs the programs several times, and adds a choice or a rule only for what does not come by
 * itself. The pool must be open. `outcome` is the last run, and `replayed` its account.
 */
struct trial steer(const struct account *recorded, struct outcome *outcome,
                   struct account *replayed);

#endif
