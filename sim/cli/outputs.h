/*
 * The output files of a run: --trace, --json and --pcap. No file is emptied until all of them are
 * open and known to differ from each other and from the inputs, so a mistaken call loses nothing.
 * The path "-" is standard output.
 *
 * They are written in place as the run goes, since the programs would see a staged file, and a
 * trace should survive SIGKILL. One that is not whole when the command exits is removed.
 */
#ifndef SIM_CLI_OUTPUTS_H
#define SIM_CLI_OUTPUTS_H

#include "sim/cli/options.h"
#include "traces/base/files.h"

/*
 * Dies if an output would replace an input, a program or another output. `plan_path` is that of
 * --save-plan, or NULL. It changes no file.
 */
void check_outputs(const struct run_config *config, const char *plan_path);

/* Checks the files, and then opens and empties them. */
void open_outputs(struct run_config *config);

/* For a command that only reads traces: stages an output, which must not replace any trace. */
struct staged_file *stage_report(const char *path, const char *option, mode_t mode);

#endif
