/* What the checks know of the queues at the switch, from `congestion` events. */
#ifndef TRACES_CHECKS_CONGESTION_H
#define TRACES_CHECKS_CONGESTION_H

#include "traces/checks/state.h"

/* The latest congestion that a host had a part in. */
struct model_congestion {
    struct event_location at;
};

#endif
