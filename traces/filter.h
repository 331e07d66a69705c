/* Selecting events for `show` and `export`, and what counts when two runs are compared. */
#ifndef TRACES_FILTER_H
#define TRACES_FILTER_H

#include <stdbool.h>

#include "traces/base/map.h"
#include "traces/event.h"

/* A zeroed filter passes every event. */
struct filter {
    uint64_t *hosts;
    size_t host_count;
    uint64_t qp; /* a QPN, or with `by_ordinal` the Nth QP that its host created; 0: any */
    bool by_ordinal, errors_only, has_kinds;
    bool kinds[EVENT_KINDS];
    uint64_t first, last;                /* event numbers; a `last` of 0 is no limit */
    struct map qps_created, qpn_by_host; /* both by host, for `by_ordinal` */
};

/* Call it for every event, in order, since it counts the QPs. */
bool filter_takes(struct filter *filter, const struct event *event, uint64_t number);

bool event_is_error(const struct event *event);

/*
 * A hash of what a program did and saw in this event. It leaves out the times, addresses, keys and
 * handles that differ between any two runs, and bookkeeping. 0: the event is not to be compared.
 */
uint64_t event_essence(const struct event *event);

#endif
