/*
 * Why what a thread waits for never comes. A simulated run has told the model how each thread waits
 * (stall.h). A recorded process only shows the calls that it began and did not return from.
 */
#ifndef TRACES_CHECKS_HANGS_H
#define TRACES_CHECKS_HANGS_H

#include "traces/checks/state.h"

event_reader on_call_begun, on_cq_state, on_unread_events;

/* `proved`: it is a hang, and not merely a time limit or the end of a trace. */
void find_hang_causes(struct checks *checks, bool proved);

#endif
