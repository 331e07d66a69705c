/*
 * What a ConnectX refuses although its reported limits, and the specification, allow it. On such a
 * card that explains a failed call. On the strict profiles, where the call works, it is a warning.
 */
#ifndef TRACES_CHECKS_CONNECTX_H
#define TRACES_CHECKS_CONNECTX_H

#include "traces/checks/verbs.h"

void check_connectx_accepts(struct checks *checks);                /* for a call that succeeded */
bool why_connectx(struct checks *checks, struct finding *finding); /* see why.h */

/* Whether the QP is a ConnectX's on RoCE, whose waits for an ACK are not what `timeout` says. */
bool has_adaptive_retries(const struct model_qp *qp);
uint64_t adaptive_wait_ns(const struct model_qp *qp); /* each of the long ones */
uint64_t first_wait_ns(const struct model_qp *qp);    /* on any device */

#endif
