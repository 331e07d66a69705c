/* Opens the trace files that a user names. A file that is no trace ends the command. */
#ifndef SIM_REPLAY_TRACE_FILES_H
#define SIM_REPLAY_TRACE_FILES_H

#include "traces/checks/checks.h"
#include "traces/merge.h"
#include "traces/rules/rule.h"

struct trace_reader *open_trace(const char *path); /* no output may then replace it */
bool trace_is_of(const struct trace_reader *reader, enum backend backend);

/* A trace may have been sent together with its binaries. open_merged() calls this itself. */
void look_for_binaries_beside(const char *path);

/* Takes one trace of a whole run, or any number of traces of single processes. */
void open_merged(struct merge *merge, char **paths, size_t count);

/* Like merge_close(), but reports a damaged or truncated trace, and a failure to write stdout. */
void close_merged(struct merge *merge);

/* Dies if a path is a pipe or the like. `reader` names who must read it twice, for the message. */
void require_regular_files(char **paths, size_t count, const char *reader);

/* The configuration of the checks for the kind of trace that is open. */
struct checks_config checks_config_for(const struct merge *merge);

/* Runs the checks over all events. They are not yet concluded. `count` gets how many there were. */
struct checks *check_all_events(struct merge *merge, const struct suppression *suppressions,
                                size_t suppression_count, uint64_t *count);

#endif
