/*
 * Comparing a replay with its recording, event by event.
 *
 * With the same programs and the same build of rdmasim, the two must agree in everything, and a
 * difference is an error. Otherwise addresses and times differ, so only what each event does is
 * compared, a difference is only reported, and the run keeps its own exit status.
 */
#ifndef SIM_CORE_COMPARISON_H
#define SIM_CORE_COMPARISON_H

#include "sim/core/config.h"

/* Identifies this build of the command and its preload. The caller frees it. */
char *comparison_build_id(const struct run_config *config);

struct comparison *comparison_new(const struct run_config *config, struct stacks *stacks);
void comparison_free(struct comparison *comparison); /* which may be NULL */

void comparison_step(struct comparison *comparison, const struct event *event, uint64_t number);

/* Says how the two compare. False if they had to agree, and do not. */
bool comparison_finish(struct comparison *comparison, const json_t *result, uint64_t event_count);

#endif
