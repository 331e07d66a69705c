/* Fuzzes the plan parser: any bytes must give a plan or an error message. */
#include <string.h>

#include "pytests/fuzz/input.h"
#include "sim/cli/options.h"
#include "sim/fabric/profile.h"
#include "traces/rules/plan.h"

/* As in a trace, no line may name a file: that could be a device, or a pipe that never ends. */
static bool apply_line(void *options, char *name, char *value, struct errbuf *err)
{
    struct host_setup setup;

    if (strcmp(name, "set") == 0 && value && strchr(value, '=')) {
        setup_from_profile(&setup, "roce", err);
        return setup_set(&setup, value, split_at(value, "="), err);
    }
    return apply_trace_line(options, name, value, err);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    struct options options = default_options(FOR_RUN);
    struct errbuf err = {0};

    if (!plan_read(as_file(bytes, length), apply_line, &options, &err) && !*err.text)
        abort();
    for (size_t i = 0; i < options.config.plan_lines; i++)
        free(options.config.plan[i]);
    free(options.config.plan);
    free(options.config.rules);
    return 0;
}
