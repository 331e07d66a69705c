/*
 * Describes a shrunk failure in words: its injected fault, and a sentence for each forced choice,
 * with the source line and what another thread did during the delay.
 */
#ifndef SIM_EXPLORE_STORY_H
#define SIM_EXPLORE_STORY_H

#include "sim/explore/pool.h"

/* A new array of strings, never empty. The outcome must have a trace. */
json_t *story_of(const struct outcome *outcome, const struct run_config *config);

/* After the injected faults, names the first WR that they made fail. That takes a run of the pool.
 */
void story_add_failed_wr(json_t *story, struct pool *pool, const struct trial *failing);

/* A new string: " (function file:line, from caller file:line)", or "". */
char *story_location(struct stacks *stacks, uint32_t stack);

/*
 * Prints a failure's entry in the result of the search: its story, its main finding (or NULL), its
 * race and the programs' last lines. Those lines come first if the finding names no cause.
 */
void story_print(const json_t *entry, const json_t *finding);
void story_print_finding(const json_t *finding); /* its message and its stacks, indented */

#endif
