/* Any bytes as a plan. */
#include <string.h>

#include "pytests/fuzz/input.h"
#include "sim/cli/cli.h"
#include "traces/rules/plan.h"

/* As in a trace, no line may name a file: that could be a device, or a pipe that never ends. */
static bool take(void *options, char *name, char *value, struct errbuf *err)
{
    struct host_setup setup;

    if (strcmp(name, "set") == 0 && value && strchr(value, '=')) {
        setup_from_profile(&setup, "roce", err);
        return setup_set(&setup, value, split_at(value, "="), err);
    }
    return take_recorded_line(options, name, value, err);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    struct options options = default_options(FOR_RUN);
    struct errbuf err = {0};

    if (!plan_read(as_file(bytes, length), take, &options, &err) && !*err.text)
        abort();
    for (size_t i = 0; i < options.run.plan_lines; i++)
        free(options.run.plan[i]);
    free(options.run.plan);
    free(options.run.rules);
    return 0;
}
