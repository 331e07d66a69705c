/*
 * Finds the files of a trace's commands on this machine. A trace that was made elsewhere, or was
 * scrubbed, names folders that are not here, but its files have kept their names.
 *
 * They are looked for beside the trace, and then in the current folder and below it. A program must
 * have a recorded build ID, unless no other file has its name. The user sees the outcome in the
 * question before a replay.
 */
#ifndef SIM_REPLAY_LOCATE_H
#define SIM_REPLAY_LOCATE_H

#include <stddef.h>

/* Changes a command line, whose commands are joined by ":::", in place. Its words must be new. */
void locate_files(char **words, char **trace_paths, size_t trace_count);

#endif
