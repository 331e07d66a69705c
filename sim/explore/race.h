/*
 * Names the two operations whose order decides a failure, by comparing the shrunk run with the
 * nearest one that passes.
 *
 * One of the run's delays is bisected to the point at which the outcome changes. The runs on either
 * side of that point are alike until two operations change places, and those are the race. An
 * operation is a call, a device's step, or the end of a thread's delay. Only those of one host are
 * compared: whatever another host does has its effect through a packet that arrives.
 *
 * If no finding explains the failure, the accesses to registered memory around that point are
 * compared first; see memory_race.h. An access to other memory leaves no event. So if nothing
 * changes places, the two runs are moved apart until the calls next to those accesses do.
 */
#ifndef SIM_EXPLORE_RACE_H
#define SIM_EXPLORE_RACE_H

#include "sim/explore/pool.h"

/*
 * A new array of the two operations, in the failing order, each with "what", "host", "kind",
 * "stack" and "exact", which is false if the runs had to be moved apart. NULL if the trial has no
 * forced choice, or no such pair is found. The pool must be idle.
 */
json_t *find_race(struct pool *pool, const struct trial *failing);

/* Whether they are the same two operations in the source, on whichever host. NULL equals nothing.
 */
bool races_equal(const json_t *a, const json_t *b);

#endif
