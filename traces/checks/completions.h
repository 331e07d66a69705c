/*
 * Which WR each polled CQE, and each failure that a device reports, belongs to. They are matched by
 * serial within the QP's queues. A real device or an old trace gives none, and then the wr_id has
 * to do, which programs often use for many WRs at once.
 */
#ifndef TRACES_CHECKS_COMPLETIONS_H
#define TRACES_CHECKS_COMPLETIONS_H

#include "traces/checks/state.h"

event_reader on_poll, on_work_failed;

#endif
