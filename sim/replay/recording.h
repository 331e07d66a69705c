/*
 * Replays a recording of a real device in the simulator. The caller opens the recording, builds a
 * configuration from its commands and hosts, and then calls recording_replay().
 *
 * The replay is a new simulated run, so it has one of three outcomes (see steer.h). Only a failure
 * that is reproduced gives EXIT_PROGRAMS_FAILED. One that is imitated or not reproduced gives
 * EXIT_TOOL_ERROR, so that it is taken neither for the bug nor for a pass. But if a binary has
 * changed and the failure does not come, the user is trying a fix, and the run's own status stands.
 */
#ifndef SIM_REPLAY_RECORDING_H
#define SIM_REPLAY_RECORDING_H

#include "sim/core/config.h"
#include "sim/replay/recorded_hosts.h"
#include "sim/replay/steer.h"

struct recording {
    char **paths; /* the caller's array */
    size_t path_count;
    uint32_t *path_hosts; /* the host of each; NULL for the trace of a whole run */
    struct recorded_hosts hosts;
    struct recorded_run run;
    json_t *commands; /* from the header of a whole run's trace; else NULL */
    bool binaries_changed;
};

/* The configuration holds the user's commands, or none. See pairing.h. */
struct recording *recording_open(char **paths, size_t count, struct run_config *config);
void recording_free(struct recording *recording);

/* A new command line for all hosts, joined by ":::" and ending in NULL. */
char **recording_commands(const struct recording *recording);

/*
 * Commands that ran on one machine get a host each, so that rules and choices can tell them apart.
 * This puts them on one host instead, in the configuration and in its plan, if the default schedule
 * then follows the recording further.
 */
void recording_choose_hosts(struct recording *recording, struct run_config *config);

/* Writes the plan of the run that steer() found, with comments that say what it is good for. */
void recording_write_plan(const struct recording *recording, const struct steered_run *steered,
                          const struct run_config *config, const char *path);

/* Makes the run that steer() found, with the configuration's outputs. Returns the exit status. */
int recording_replay(const struct recording *recording, const struct steered_run *steered,
                     struct run_config *config);

#endif
