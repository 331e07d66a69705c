/* Any bytes as a plan. */
#include <string.h>

#include "pytests/fuzz/input.h"
#include "shim/faults/plan.h"
#include "sim/cli/cli.h"

/* As in a trace, no line may name a file: that could be a device, or a pipe that never ends. */
static bool take(void *options, char *name, char *value, struct problem *problem)
{
    struct setup setup;

    if (strcmp(name, "set") == 0 && value && strchr(value, '=')) {
        setup_from_profile(&setup, "roce", problem);
        return setup_set(&setup, value, split_at(value, "="), problem);
    }
    return take_recorded_line(options, name, value, problem);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    struct options options = default_options(FOR_RUN);
    struct problem problem = {0};

    if (!plan_read(as_file(bytes, length), take, &options, &problem) && !*problem.text)
        abort();
    for (size_t i = 0; i < options.run.plan_lines; i++)
        free(options.run.plan[i]);
    free(options.run.plan);
    free(options.run.rules);
    return 0;
}
