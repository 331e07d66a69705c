/*
 * Steers a simulation towards the failure that a recording of a real device shows.
 *
 * The programs run many times. The means are tried in this order, and the first that brings the
 * failure is kept:
 *
 *   1. the default schedule, and then the faults that were injected into the recording;
 *   2. timing from the recording: its longest pauses, its script (see prompter.h), the order of its
 *      completions, a late receive, a late peer that has no trace;
 *   3. variations of the script, and seeds as in explore;
 *   4. outside events of which the recording has evidence: a killed peer, or lost packets;
 *   5. any rule that gives the same error.
 *
 * Only the last imitates the failure. With the others it arises from the programs themselves.
 * Timing that brings it is shrunk. steer_delays.c and steer_script.c have the timing, and
 * steer_faults.c the rules.
 */
#ifndef SIM_REPLAY_STEER_H
#define SIM_REPLAY_STEER_H

#include "sim/explore/pool.h"
#include "sim/replay/script.h"

/* What a replay is steered towards. */
struct recorded_run {
    struct run_summary summary;
    struct run_summary before_kill; /* up to a long silence that a kill ended; or zeroed */
    struct script script;
};

enum replay_outcome { REPLAY_NOT_REPRODUCED, REPLAY_REPRODUCED, REPLAY_IMITATED };

/* The run that brought the failure, or else one that follows the recorded order of completions. */
struct steered_run {
    struct trial trial;
    struct outcome outcome; /* with a trace */
    struct run_summary summary;
    enum replay_outcome how;
    uint64_t seeds_tried;
};

/* Lowers the configuration's time limit to what the recording needs. */
void limit_virtual_time(struct run_config *config, const struct run_summary *recorded);

/* How many of the recorded calls the default schedule has; UINT64_MAX if it ends alike too. */
uint64_t default_run_reach(struct run_config *config, struct recorded_run *recorded);

/*
 * With 0 seeds, their number depends on the length of a run. Dies if it is interrupted. It adds the
 * time limit to the configuration's plan if the run reaches it.
 */
struct steered_run steer(struct run_config *config, struct recorded_run *recorded, uint64_t seeds);
void steered_run_free(struct steered_run *steered);

/* How many completions before the first failure came earlier on their CQ than was recorded. */
size_t count_out_of_order(const struct run_summary *recorded, const struct run_summary *replayed);

#endif
