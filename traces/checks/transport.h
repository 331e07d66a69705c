/*
 * What a simulated device says about its packets: retries, losses, and QPs that it moves to ERR.
 * A QP counts as retrying from a `retry` event until a response covers that PSN, or it fails.
 */
#ifndef TRACES_CHECKS_TRANSPORT_H
#define TRACES_CHECKS_TRANSPORT_H

#include "traces/checks/verbs.h"

event_reader on_qp_failed, on_packet, on_packet_lost, on_retry;

static inline void stop_retrying(struct model_qp *qp)
{
    qp->retry.index = 0;
}

#endif
