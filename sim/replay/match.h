/*
 * Decides whether a simulated run has the failure of a recording. It does not ask how the run came
 * to have it: steer.h does. When in doubt the answer is no.
 *
 * The failure consists of:
 *
 * - the recording's first failed call or WR, and the first of each host that ended badly, each with
 *   its error, its opcode and its call site;
 * - each bad ending: an exit status, or a crash with its site;
 * - where no call or WR failed, the last call before that ending;
 * - where nothing failed and a process never ended, a stall with every thread after the same call.
 *
 * Sites are compared only within one build of a file. A process that got SIGKILL, SIGTERM or the
 * like was stopped from outside, and counts as one that never ended.
 */
#ifndef SIM_REPLAY_MATCH_H
#define SIM_REPLAY_MATCH_H

#include "sim/replay/run_summary.h"

/* A new phrase for the recorded failure, or NULL if the recording shows none. */
char *describe_failure(const struct run_summary *recorded);

/* A new phrase for the first part of the recording that the replay lacks, or NULL. */
char *describe_missing(const struct run_summary *recorded, const struct run_summary *replayed);

bool has_failed_op(const struct run_summary *summary, const struct failed_op *like);

/* Whether a process of the host ended by itself, well or badly. */
bool host_has_ended(const struct run_summary *summary, uint32_t host);

#endif
