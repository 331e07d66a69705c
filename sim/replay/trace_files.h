/* Opens the trace files that a user names. A file that is no trace ends the command. */
#ifndef SIM_REPLAY_TRACE_FILES_H
#define SIM_REPLAY_TRACE_FILES_H

#include "sim/replay/coverage.h"
#include "traces/checks/checks.h"
#include "traces/merge.h"
#include "traces/rules/rule.h"

struct trace_reader *open_trace(const char *path); /* no output may then replace it */
bool trace_is_of(const struct trace_reader *reader, enum backend backend);

/* A trace may have been sent together with its binaries. open_merged() calls this itself. */
void look_for_binaries_beside(const char *path);

/* Takes one trace of a whole run, or any number of traces of single processes. */
void open_merged(struct merge *merge, char **paths, size_t count);

/* The same, where `hosts` gives the host of each trace of a single process. It may be NULL. */
void open_as_hosts(struct merge *merge, char **paths, size_t count, const uint32_t *hosts);

bool source_is_cut_short(const struct merge_source *source); /* once it has been read */

/* Like merge_close(), but reports a damaged or truncated trace, and a failure to write stdout. */
void close_merged(struct merge *merge);

/* Dies if a path is a pipe or the like. `reader` names who must read it twice, for the message. */
void require_regular_files(char **paths, size_t count, const char *reader);

/* The configuration of the checks for the kind of trace that is open. */
struct checks_config checks_config_for(const struct merge *merge);

/*
 * Runs the checks over all events, and does not conclude them. `coverage` may be NULL. `count` gets
 * the number of events.
 */
struct checks *check_all_events(struct merge *merge, const struct suppression *suppressions,
                                size_t suppression_count, struct coverage *coverage,
                                uint64_t *count);

#endif
