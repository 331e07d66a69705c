/* Holding a replay against its recording. */
#ifndef SIM_CORE_COMPARISON_H
#define SIM_CORE_COMPARISON_H

#include <stdbool.h>

#include "traces/print.h"

void comparison_step(const struct event *event, uint64_t number, struct stacks *stacks);

/* Says whether the run came out as recorded, or where it went another way. */
bool comparison_finish(const json_t *result, uint64_t event_count, struct stacks *stacks);

#endif
