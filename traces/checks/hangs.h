/*
 * A run that stalled: which thread waits for what, and why that never comes. The simulator sends
 * `waiting`, `cq_state` and `qp_state` events, and then `stalled`. A recorded process only shows
 * the calls that it began and did not return from.
 */
#ifndef TRACES_CHECKS_HANGS_H
#define TRACES_CHECKS_HANGS_H

#include "traces/checks/state.h"

struct stall *stall_new(void);
void stall_free(struct stall *stall);

event_reader on_call_begun, on_waiting, on_cq_state, on_qp_state, on_stalled;

/* `proved`: it is a hang, and not merely a time limit or the end of a trace. */
void find_hang_causes(struct checks *checks, bool proved);

#endif
