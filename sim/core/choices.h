/*
 * Every choice of a run goes through here. A choice has a name, and its default value is 0.
 *
 * A forced value comes first. Otherwise the seed's strategy gives one; a replay has only forced
 * values. Each value other than 0 is recorded as a `choice` event, so a run with all of those
 * forced, and no seed, is the same run. Replay and shrinking rest on that.
 */
#ifndef SIM_CORE_CHOICES_H
#define SIM_CORE_CHOICES_H

#include "sim/core/run.h"

/* A choice as it comes up. */
struct choice_point {
    struct choice_name name; /* with an ordinal of 0, the occurrences are counted here */

    /*
     * For a thread's choice, the site and the visit that the preload picked; a visit of 0 was not
     * picked. For any other, `site` tells unlike steps of one kind apart, and the rest is done
     * here.
     */
    uint64_t site, visit;

    bool has_proposal; /* a seed takes `proposal` in place of a value of its own */
    uint64_t proposal;

    bool forced; /* set by choice_value() */
};

struct choices *choices_new(const struct run_config *config);
void choices_free(struct choices *choices);

bool choices_are_made(const struct run *run); /* false under the default schedule */
const struct strategy *choices_strategy(const struct run *run);

/* Between 0 and `max`. A value other than 0 must be recorded before it is acted on. */
uint64_t choice_value(struct run *run, struct choice_point *point, uint64_t max);

/* Whose choice it was, within the host. Members are as in struct event, and may be 0. */
struct choice_origin {
    uint32_t process, thread, stack;
};

void choice_record(struct run *run, const struct choice_point *point, uint64_t value,
                   struct choice_origin origin);

/* Both at once, for a choice of the host's. `variant` tells unlike steps of one kind apart. */
uint64_t choose(const struct host *host, enum choice kind, uint64_t variant, uint64_t max);

/* The sum of all delays that have been chosen so far, and when the last of them ends. */
uint64_t choices_delayed_ns(const struct run *run);
uint64_t choices_delayed_until_ns(const struct run *run);

/* A new list of the forced choices that never came up, or were cut short. A replay has none. */
json_t *choices_ineffective(const struct run *run);

#endif
