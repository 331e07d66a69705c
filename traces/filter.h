/* Choosing among events, and what of an event counts when two runs are compared. */
#ifndef TRACES_FILTER_H
#define TRACES_FILTER_H

#include <stdbool.h>

#include "traces/base/map.h"
#include "traces/event.h"

/* Zeroed, it takes everything. */
struct filter {
    uint64_t *hosts;
    size_t host_count;
    uint64_t qp; /* a QP's number, or with `by_ordinal` its place on its host */
    bool by_ordinal, errors_only, has_kinds;
    bool kinds[EVENT_KINDS];
    uint64_t first, last; /* the second may be 0 */
    struct map qps_created, qpn_by_host;
};

/* It must be shown every event, in order. */
bool filter_takes(struct filter *filter, const struct event *event, uint64_t number);

bool event_is_error(const struct event *event);

/*
 * What a program did and saw, without the times, addresses, keys and handles that any two runs
 * differ in. 0: it is not an event of that sort.
 */
uint64_t event_essence(const struct event *event);

#endif
