/*
 * sim/replay: repeats a run from its trace. There are two kinds of trace.
 *
 * A trace of the simulator holds every non-default choice, so forcing those repeats the run
 * exactly. This header declares what that needs, and stop_at.c finds the event of --stop-at.
 *
 * A recording of a real device holds no choices, so its replay is an approximation:
 *
 *   recording       the whole procedure, and its verdict
 *   recorded_hosts  the commands and device settings that the recording shows
 *   pairing         which trace goes with which host and command
 *   run_summary     what happened, in terms that a real and a simulated run share
 *   match           whether a simulated run has the recorded failure
 *   steer           searches for the choices and rules that bring it
 *
 * locate finds the files of a trace's commands. trace_files, coverage and difference open, judge
 * and compare traces, also for the commands that only read them.
 *
 * A trace may come from anyone. Nothing in it is trusted, and bad contents end the command with a
 * message. This folder may use traces/ and the sim/ layers up to sim/explore, but not sim/cli.
 */
#ifndef SIM_REPLAY_REPLAY_H
#define SIM_REPLAY_REPLAY_H

#include "sim/core/config.h"
#include "traces/checks/checks.h"

/* The commands of a trace's header as a command line: joined by ":::", and ending in NULL. */
char **recorded_command_words(const char *path, const json_t *commands);

/* Forces every choice that the trace holds. */
void replay_force_choices(struct run_config *config, const char *path);

/* Makes the run stop for gdb at the event that `rdmasim show` gives this number. */
void replay_set_stop(struct run_config *config, const char *path, uint64_t event_number);

/* Names the trace's first finding, and returns its event's number. Dies if there is none. */
uint64_t event_of_first_finding(char *path, const struct suppression *suppressions,
                                size_t suppression_count);

/* Writes a plan that gives the same run with no trace. */
void replay_write_plan(const struct run_config *config, const char *plan_path);

/*
 * Both name the binaries whose build ID has changed, and return whether there was one. The first
 * looks at the files that the traces' stacks refer to. The second looks at the programs that will
 * run, which the user may have replaced.
 */
bool report_changed_modules(char **paths, size_t count);
bool report_changed_commands(const struct run_config *config, const json_t *build_ids);

#endif
