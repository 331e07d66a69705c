/* rdma_cm ids, and why a connection did not come about. */
#ifndef TRACES_CHECKS_CM_H
#define TRACES_CHECKS_CM_H

#include "traces/checks/objects.h"

struct model_cm_id {
    struct model_object base;
    char address[64];       /* its own if it listens, and else its peer's */
    uint64_t space;         /* an enum rdma_port_space */
    uint64_t listener_port; /* of the listener that its connection request came to */
    int64_t backlog;
    bool route_resolved;
    struct event_location bound, resolving, listening, connecting, requested, accepted, rejected;
};

event_reader on_create_id, on_cm_step, on_cm_event, on_ack_cm_event;

uint64_t port_in(const char *address); /* or 0 */

#endif
