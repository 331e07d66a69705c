/*
 * Steers a simulation towards the failure that a recording of a real device shows.
 *
 * The programs run many times. The means are tried in this order, and the first that brings the
 * failure is kept:
 *
 *   1. the default schedule, and then the faults that were injected into the recording;
 *   2. timing from the recording: the order of completions, a late receive, the longest pauses;
 *   3. timing from seeds, as in explore, which is then shrunk;
 *   4. outside events of which the recording has evidence: a killed peer, or lost packets;
 *   5. any rule that gives the same error.
 *
 * Only the last imitates the failure. With the others it arises from the programs themselves.
 * steer.c has the timing, and steer_faults.c the rules.
 */
#ifndef SIM_REPLAY_STEER_H
#define SIM_REPLAY_STEER_H

#include "sim/explore/pool.h"
#include "sim/replay/run_summary.h"

enum replay_outcome { REPLAY_NOT_REPRODUCED, REPLAY_REPRODUCED, REPLAY_IMITATED };

/* The run that brought the failure, or else one that follows the recorded order of completions. */
struct steered_run {
    struct trial trial;
    struct outcome outcome; /* with a trace */
    struct run_summary summary;
    enum replay_outcome how;
    uint64_t seeds_tried;
};

/*
 * With 0 seeds, their number depends on the length of a run. Dies if it is interrupted. It lowers
 * the configuration's time limit, and adds that to its plan if the run reaches it.
 */
struct steered_run steer(struct run_config *config, const struct run_summary *recorded,
                         uint64_t seeds);
void steered_run_free(struct steered_run *steered);

/* How many completions before the first failure came earlier on their CQ than was recorded. */
size_t count_out_of_order(const struct run_summary *recorded, const struct run_summary *replayed);

#endif
