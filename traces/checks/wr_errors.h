/*
 * Findings for WRs that fail, are flushed, or never complete. One failure gives one finding: the
 * flushes that follow it, and the error that it causes at the peer, are counted under it.
 */
#ifndef TRACES_CHECKS_WR_ERRORS_H
#define TRACES_CHECKS_WR_ERRORS_H

#include "traces/checks/verbs.h"

/* `device_says` is a simulated device's own reason, or NULL. */
void report_failed_wr(struct checks *checks, struct model_qp *qp, struct model_wr *wr,
                      uint64_t status, const char *device_reason);

/* For the current CQE. `wr` is NULL if no post matches it. */
void report_flushed_wr(struct checks *checks, struct model_qp *qp, const struct model_wr *wr);

/* Reports any WR that is still being retried, when the QP ends or (`for_ever`) the run stalls. */
void report_stuck_wr(struct checks *checks, struct model_qp *qp, bool for_ever);

#endif
