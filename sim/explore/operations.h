/*
 * A run as a list of operations, each with an identity that it also has in a similar run: its host,
 * its thread or queue, what it is, its stack, and which occurrence of all that it is.
 */
#ifndef SIM_EXPLORE_OPERATIONS_H
#define SIM_EXPLORE_OPERATIONS_H

#include "sim/core/choice_names.h"
#include "traces/reader.h"

struct operations;

struct operations *operations_read(struct trace_reader *reader); /* takes the reader over */
void operations_free(struct operations *operations);             /* or NULL */

/*
 * The first two operations of one host that come in the other order in `other`, as find_race()
 * gives them. NULL if there are none before the runs begin to do different things, since what
 * changes places after that is an effect.
 */
json_t *operations_swapped(const struct operations *run, const struct operations *other);

/*
 * For a thread's delay that is just long enough to fail: the operation of another thread of its
 * host that is nearest to its end, and then that end. NULL if no other thread does anything.
 */
json_t *operations_around_delay(const struct operations *run, struct choice_name name);

/* A new sentence on the first send WR that failed, and whether it took effect; or NULL. */
char *operations_failed_wr(const struct operations *run);

/* When the runs first do different things, or do them in another order. NEVER if they do not. */
uint64_t operations_differ_at(const struct operations *run, const struct operations *other);

/* One of the two that find_race() gives. It frees `what`. */
json_t *racing_operation_json(struct trace_reader *reader, char *what, uint32_t host,
                              bool of_device, uint32_t stack);

#endif
