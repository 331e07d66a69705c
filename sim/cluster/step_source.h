/*
 * Where steps come from: a driver such as the pytest plugin, a file, or the trace that is replayed.
 * A step, and its reply, is a JSON object on one line; docs/clusters.md has the protocol.
 *
 * Waiting for the next step takes no virtual time, and does not count against the wall limit.
 */
#ifndef SIM_CLUSTER_STEP_SOURCE_H
#define SIM_CLUSTER_STEP_SOURCE_H

#include <jansson.h>

#include "sim/os/os.h"

struct step_source *step_source_open(struct run *run);

/* Whether every run that opens this gets all the steps. A pipe has them only once. */
bool is_repeatable_source(const char *path);

enum step_arrival { STEP_ARRIVED, STEP_NOT_YET, STEP_NO_MORE };

/* STEP_NOT_YET only without `blocks`. The caller owns the step. Dies if it is not JSON. */
enum step_arrival step_source_next(struct step_source *source, bool blocks, json_t **step);
int step_source_fd(const struct step_source *source); /* -1 if a step is always ready */

/* False if nobody reads replies. A mistake in a step must then end the command. */
bool step_source_has_driver(const struct step_source *source);
void step_source_reply(struct step_source *source, const json_t *reply);

/* Journals a step, in as many `step` events as it needs. The second puts such events together. */
void step_journal(struct run *run, uint64_t number, json_t *step);
json_t *steps_of_trace(struct trace_reader *reader); /* an array, or NULL if they are damaged */

#endif
