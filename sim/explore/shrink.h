/*
 * The shrinker makes a failing trial simpler while it still fails in the same way. In order, it
 *
 *   1. removes choices, by delta debugging;
 *   2. if many are left, tries other schedules that are made of a few of them;
 *   3. tries one long delay, or one choice for every occurrence, in place of many small ones;
 *   4. drops one of an aimed run's two faults;
 *   5. lowers each delay to the smallest round value (1, 2, 5, 10 us, ...) that still fails;
 *   6. drops the seed.
 *
 * Each step proposes candidates in a fixed order, and the first that fails is taken. Several may
 * run at once, but only those up to the one taken count against the budget. So the result depends
 * on the trial and the budget, and never on the number of jobs or on real time.
 */
#ifndef SIM_EXPLORE_SHRINK_H
#define SIM_EXPLORE_SHRINK_H

#include "sim/explore/trial.h"

/* Enough to isolate a few choices among thousands; runs of 100 ms use it up in a minute. */
enum { DEFAULT_SHRINK_RUNS = 600 };

struct shrink_config {
    /*
     * Runs the candidates, and sets reproduced[i] if candidate i failed in the same way. Returns
     * false if it was interrupted; it is then not called again.
     */
    bool (*run_candidates)(void *context, const struct trial *candidates, size_t count,
                           bool *reproduced);
    void *context;
    size_t jobs;           /* the most candidates in one call; at least 1 */
    uint64_t max_runs;     /* the budget; at least 1 */
    uint64_t max_delay_ns; /* the longest delay that a run allows */
};

/* Shrinks in place. The trial must fail through its forced choices alone, not through its seed's.
 */
void shrink(struct trial *trial, const struct shrink_config *config);

#endif
