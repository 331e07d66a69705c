/*
 * Steers a simulation towards what a recording of a real device shows.
 *
 * The programs run several times, and a choice or a rule is added only for what does not happen by
 * itself. First, completions are delayed until each CQ has its recorded order. Then each missing
 * failure is forced, by its likely cause if that works (lost packets, a late receive), and else by
 * injecting the error itself. An attempt that does not give the failure is taken back.
 */
#ifndef SIM_REPLAY_STEER_H
#define SIM_REPLAY_STEER_H

#include "sim/explore/pool.h"
#include "sim/replay/run_summary.h"

/* The last run that was made. */
struct steered_run {
    struct trial trial;
    struct outcome outcome; /* with a trace */
    struct run_summary summary;
};

/* Dies if it is interrupted. */
struct steered_run steer(const struct run_config *config, const struct run_summary *recorded);
void steered_run_free(struct steered_run *steered);

/* How many completions before the first failure came earlier on their CQ than was recorded. */
size_t count_out_of_order(const struct run_summary *recorded, const struct run_summary *replayed);

#endif
