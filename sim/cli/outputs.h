/*
 * Output files. No file is emptied until all of them are open and known to differ from each other
 * and from the input, so a mistaken call loses nothing. The path "-" is standard output.
 */
#ifndef SIM_CLI_OUTPUTS_H
#define SIM_CLI_OUTPUTS_H

#include "sim/cli/options.h"
#include "traces/merge.h"

/* Opens and empties the files of --trace, --json and --pcap. */
void open_outputs(struct run_config *config);

/* Opens a file that must not be one of the traces, and does not empty it. -1 if `path` is NULL. */
int open_output_for_traces(const struct merge *traces, const char *path, const char *option);

/* Does nothing for -1, or for the file that standard output or error is redirected to. */
void empty_file(int fd);

/* Dies if any output of a replay is one of its traces. */
void refuse_overwriting(const struct options *options, char **trace_paths, size_t count);

#endif
