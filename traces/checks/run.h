/* Findings about the run as a whole: how its processes ended, and what the simulator says of it. */
#ifndef TRACES_CHECKS_RUN_H
#define TRACES_CHECKS_RUN_H

#include "traces/checks/state.h"

event_reader on_crash, on_sanitizer_report, on_exit_called, on_process_exit, on_host_ended,
    on_host_restarted;

/* These need no model of the program, and are read even when the checks are off. */
event_reader on_unsupported, on_stray_write, on_rule_unfired, on_step_failed, on_child_crashed;

#endif
