/*
 * Calls that failed, and whether the program recovered. Each failure is a note, ranked as a likely
 * cause. Its rank falls when a retry succeeds or the program makes progress, because correct
 * programs try out limits, and post again to a queue that was full.
 */
#ifndef TRACES_CHECKS_CALLS_H
#define TRACES_CHECKS_CALLS_H

#include "traces/checks/processes.h"

event_reader on_failed_call, on_good_call;

void process_progressed(struct model_process *process); /* it polled a successful CQE */

/* Lowers a finding's rank to at most `most`. The finding may be NULL. */
void lower_rank(struct finding *finding, enum cause_rank most);

#endif
