/* Checks: they read the stream of events, and report what they find in it. */
#ifndef TRACES_CHECKS_CHECKS_H
#define TRACES_CHECKS_CHECKS_H

#include "traces/event.h"

enum severity { SEVERITY_ERROR, SEVERITY_WARNING, SEVERITY_NOTE };

struct finding {
    const char *kind;
    enum severity severity;
    uint32_t host; /* 0: the run as a whole */
    const char *message;
    uint64_t site; /* 0: none */
};

void checks_read(const struct event *event, uint64_t number,
                 void (*report)(const struct finding *));

#endif
