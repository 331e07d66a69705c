/*
 * The description of a run that stalled: which thread waits for what, and what each QP has
 * outstanding. The simulator sends `waiting`, `cq_state`, `qp_state` and `unread_events` events,
 * and then `stalled`.
 */
#ifndef TRACES_CHECKS_STALL_H
#define TRACES_CHECKS_STALL_H

#include "traces/checks/state.h"

struct stall *stall_new(void);
void stall_free(struct stall *stall);
size_t stall_thread_count(const struct stall *stall);

event_reader on_waiting, on_qp_state, on_stalled;

#endif
