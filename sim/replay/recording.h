/*
 * Replays a recording of a real device in the simulator. The caller opens the recording, builds a
 * configuration from its commands and hosts, and then calls steer() and recording_replay().
 *
 * The replay is a new simulated run, so the failure may not come back. It then says so, shows where
 * the two runs first differ, and exits with EXIT_TOOL_ERROR, so that this is not taken for a pass.
 * If a binary has changed, the user is trying a fix, and the run's own status stands.
 */
#ifndef SIM_REPLAY_RECORDING_H
#define SIM_REPLAY_RECORDING_H

#include "sim/core/config.h"
#include "sim/replay/recorded_hosts.h"
#include "sim/replay/steer.h"

struct recording {
    char **paths; /* the caller's array */
    size_t path_count;
    struct recorded_hosts hosts;
    struct run_summary summary;
    json_t *commands; /* from the header of a whole run's trace; else NULL */
    bool binaries_changed;
};

/* With `reorder`, and one trace for each host, the paths are sorted to put the servers first. */
struct recording *recording_open(char **paths, size_t count, bool reorder);
void recording_free(struct recording *recording);

/* A new command line for all hosts, joined by ":::" and ending in NULL. */
char **recording_commands(const struct recording *recording);

/* Makes the run that steer() found, with the configuration's outputs. Returns the exit status. */
int recording_replay(const struct recording *recording, const struct steered_run *steered,
                     struct run_config *config);

#endif
