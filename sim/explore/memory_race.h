/*
 * The accesses to registered memory that a trace has, and the two whose order differs in another.
 *
 * An access's identity is its process, its use, its stack, its address, and which occurrence of all
 * that it is. So both runs must be alike until they begin to record accesses.
 */
#ifndef SIM_EXPLORE_MEMORY_RACE_H
#define SIM_EXPLORE_MEMORY_RACE_H

#include "traces/reader.h"

/*
 * The first two accesses of `run` that share bytes, of which one writes, and that come in the other
 * order in `other`; as find_race() gives them. NULL if there are none. It closes both readers.
 */
json_t *memory_race_between(struct trace_reader *run, struct trace_reader *other);

#endif
