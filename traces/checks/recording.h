/*
 * What only the recording of a real process holds: how it ended, what the preload could not see,
 * and objects that were imported or re-registered.
 */
#ifndef TRACES_CHECKS_RECORDING_H
#define TRACES_CHECKS_RECORDING_H

#include "traces/checks/state.h"

event_reader on_unseen, on_blocked, on_import_pd, on_import_mr, on_unimport, on_rereg_mr;

/* Where no supervisor says how a host ended. It comes before the process leaves the model. */
event_reader on_recorded_exit;

struct model_cq;

/*
 * How many receive completions the CQ must hold from before it was last armed. A recording does not
 * show a CQ's contents, but the peer's may show that its messages had all arrived by then.
 */
uint64_t count_missed_receives(struct checks *checks, const struct model_cq *cq);

#endif
