/*
 * Decides whether a simulated run has the failure of a recording. It does not ask how the run came
 * to have it: steer.h does. When in doubt the answer is no.
 *
 * The failure consists of:
 *
 * - the recording's first failed call or WR, and the first of each host that ended badly, each with
 *   its error, its opcode and its call site;
 * - each bad ending: an exit status, or a crash with its site;
 * - where no call or WR failed, the site of that exit and the last call before it;
 * - where nothing failed and a process never ended, a stall with every thread after the same call.
 *
 * The simulator reports the use of a destroyed object and goes on. That counts as a crash there.
 *
 * Sites are compared only within one build of a file (see builds.h). A process that got SIGKILL,
 * SIGTERM or the like was stopped from outside, and counts as one that never ended.
 */
#ifndef SIM_REPLAY_MATCH_H
#define SIM_REPLAY_MATCH_H

#include "sim/replay/run_summary.h"

/* A new phrase for the recorded failure, or NULL if the recording shows none. */
char *describe_failure(const struct run_summary *recorded);

/* A new phrase for the first part of the recording that the replay lacks, or NULL. */
char *describe_missing(const struct run_summary *recorded, const struct run_summary *replayed);

/* The number of the event that shows the failure; UINT64_MAX for a hang. */
uint64_t event_of_failure(const struct run_summary *recorded);

/* Whether a process was killed, and the first error or bad ending came only after that event. */
bool ends_badly_after(const struct run_summary *recorded, uint64_t event);

bool has_failed_op(const struct run_summary *summary, const struct failed_op *like);

/* Whether a process of the host ended by itself, well or badly. */
bool host_has_ended(const struct run_summary *summary, uint32_t host);

#endif
