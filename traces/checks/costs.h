/*
 * What a run hides by passing: time that is lost to waits and retries, settings that allow no
 * retry, and objects that pile up.
 */
#ifndef TRACES_CHECKS_COSTS_H
#define TRACES_CHECKS_COSTS_H

#include "traces/checks/verbs.h"

void report_retries(struct checks *checks, struct model_qp *qp); /* they have just succeeded */
void report_full_backlog(struct checks *checks);                 /* for a `packet_lost` event */
void check_retry_counts(struct checks *checks, const struct model_qp *qp,
                        const struct model_wr *wr); /* before it is queued */

void check_failed_destroy(const struct model_object *object); /* it has outlived its last chance */
void check_growth(struct checks *checks, const struct model_process *process);

void conclude_costs(struct checks *checks);

#endif
