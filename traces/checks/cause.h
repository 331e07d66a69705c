/*
 * Which findings a failure follows from. Each check ranks its own findings (findings.h). At the end
 * those ranks are lowered for whatever the programs got over:
 *
 * - a failed connect, once the host has made a connection
 * - a failed WR, once a QP that was connected later has worked
 * - anything in a process that has ended, once another has opened a device; or, if it ended with
 *   status 0, when the script around it fails
 * - anything, once the host that fails has gone on with its work
 * - a symptom, unless it is the last thing that the failing thread saw
 *
 * Damage to data is never got over, since it may be noticed at any later time.
 *
 * An injected fault is the cause if a program reports it and exits. If one crashes or hangs over
 * it, the cause is that mishandling, and the fault is its context.
 */
#ifndef TRACES_CHECKS_CAUSE_H
#define TRACES_CHECKS_CAUSE_H

#include "traces/checks/verbs.h"

/* These are about the current event. */
void note_success(struct checks *checks, const struct model_qp *qp, const struct model_wr *wr);
void note_error_told(struct checks *checks, const char *call, const char *error);
void note_death(struct checks *checks, struct finding *crash /* or NULL */);
void note_process_exit(struct checks *checks);
void note_failure(struct checks *checks, struct model_host *host /* or NULL */);

/* Picks the cause, if `failure_event` is not 0, and sorts the findings. */
void conclude_cause(struct checks *checks, uint64_t failure_event, enum cause_rank least);

#endif
