/* `rdmasim run`: one run, on any backend. */
#include "sim/cli/backends.h"
#include "sim/cli/cli.h"
#include "sim/cli/outputs.h"
#include "sim/cli/run_setup.h"
#include "sim/cli/verify.h"
#include "sim/cluster/step_source.h"
#include "sim/lab/guest.h"
#include "sim/lab/lab.h"
#include "sim/run/simulate.h"

int run_main(char **words)
{
    struct options options = default_options(FOR_RUN);
    struct run_config *config = &options.config;

    add_commands(config, read_options(&options, words, NULL, NULL) ?: (char *[]){NULL});
    complete_config(&options);
    check_outputs(config, NULL); /* a guest does not know which plans were read */
    if (options.verify && config->steps_path && !is_repeatable_source(config->steps_path))
        die("--verify needs the steps twice, so they must be in a regular file or come from a "
            "socket");
    if (options.verify)
        return run_twice(config);
    if (config->backend == BACKEND_RXE && !lab_is_here())
        rerun_in_guest(config);
    open_outputs(config);
    return config->backend == BACKEND_SIM ? simulate(config) : run_live(config);
}
