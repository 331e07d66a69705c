/* What the checks know of the queues at the switch, from `congestion` events. */
#ifndef TRACES_CHECKS_CONGESTION_H
#define TRACES_CHECKS_CONGESTION_H

#include "traces/checks/state.h"

struct queue_report {
    struct event_location at; /* its host is the sender */
    struct congestion_fields attr;
};

/* The latest of each sort that a host had a part in. */
struct model_congestion {
    struct queue_report loss;               /* of a burst that it sent */
    struct queue_report sending, receiving; /* a wait */
};

event_reader on_congestion;

#endif
