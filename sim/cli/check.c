/* `rdmasim check`: findings from traces alone. */
#include <unistd.h>

#include "sim/cli/cli.h"
#include "sim/core/result.h"

int check_main(char **words)
{
    struct options options = default_options(FOR_CHECK);
    size_t count;
    char **paths = read_paths(&options, words, &count);
    struct merge merge;
    uint64_t number = 0;

    open_merged(&merge, paths, count);
    options.run.json_fd = open_beside(&merge, options.run.json_path, "--json");
    open_checks(&merge, NULL);
    for (const struct event *event; (event = merge_next(&merge));)
        checks_read(event, ++number);

    struct stacks *stacks = merge.stacks;

    close_merged(&merge);

    bool failed = checks_finish();
    json_t *result = json_pack("{ss sI so}", "verdict", failed ? "fail" : "pass", "events",
                               (json_int_t)number, "findings", findings_json(stacks));

    findings_print(stderr, stacks, failed || options.run.notes);
    log_msg("%s in %lu events of %zu trace%s", failed ? "a failure" : "no failure", number, count,
            count == 1 ? "" : "s");
    empty_file(options.run.json_fd);
    if (!write_json(result, options.run.json_fd, options.run.json_path))
        return EXIT_TOOL_ERROR;
    free(paths);
    return failed ? EXIT_PROGRAMS_FAILED : EXIT_PASS;
}
