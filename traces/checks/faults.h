/*
 * Injected faults. Each rule gets one finding, and the failures that it causes are merged into
 * that, so that the program is not blamed for them.
 */
#ifndef TRACES_CHECKS_FAULTS_H
#define TRACES_CHECKS_FAULTS_H

#include "traces/checks/state.h"

struct model_fault {
    struct event_location at; /* `event` is 0 if there has been none */
    uint64_t rule;
    char kind[32];
};

event_reader on_fault;

/* Turns a draft into an effect of the fault. */
void blame_fault(struct finding *finding, const struct model_fault *fault);

/*
 * The latest fault on the network between two hosts, or NULL. A rule that separates hosts fires on
 * only one of them, so if `b` is NULL, a fault on any host counts.
 */
const struct model_fault *fault_between(struct checks *checks, const struct model_host *a,
                                        const struct model_host *b);

#endif
