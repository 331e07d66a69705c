/*
 * Decides which host each trace of a single process belongs to, whatever the order in which traces
 * and commands were given.
 *
 * A forked child is on the host of its parent. A command starts once those before it are waiting,
 * so servers come before clients; otherwise the hosts are in the order in which they began, or in
 * that of the user's commands. A trace goes with the command that is most like its own.
 */
#ifndef SIM_REPLAY_PAIRING_H
#define SIM_REPLAY_PAIRING_H

#include "sim/core/config.h"
#include "sim/replay/recorded_hosts.h"

/*
 * `traces` has a row for each trace. Returns a new array with the host of each. The configuration
 * holds the user's commands, which may be put into another order, or none.
 */
uint32_t *pair_traces(const struct recorded_hosts *traces, struct run_config *config);

#endif
