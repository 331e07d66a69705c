/* `rdmasim check`: runs the checks on traces, without running any program. */
#include <inttypes.h>

#include "sim/cli/cli.h"
#include "sim/cli/outputs.h"
#include "sim/core/result.h"
#include "sim/replay/trace_files.h"

int check_main(char **words)
{
    struct options options = default_options(FOR_CHECK);
    size_t count;
    char **paths = read_paths(&options, words, &count);
    struct merge merge;
    uint64_t event_count;

    open_merged(&merge, paths, count);

    const char *json_path = options.config.json_path;
    struct staged_file *json = json_path ? stage_report(json_path, "--json", 0666) : NULL;
    struct checks *checks = check_all_events(&merge, options.config.suppressions,
                                             options.config.suppression_count, &event_count);

    close_merged(&merge);

    bool failed = checks_conclude(checks);
    json_t *result = json_pack("{ss sI so}", "verdict", failed ? "fail" : "pass", "events",
                               (json_int_t)event_count, "findings", checks_json(checks));

    checks_print(checks, stderr, failed || options.config.notes);
    log_msg("%s in %" PRIu64 " events of %zu trace%s", failed ? "a failure" : "no failure",
            event_count, count, count == 1 ? "" : "s");
    if (json && !write_json(result, staged_fd(json), json_path))
        return EXIT_TOOL_ERROR;
    if (json)
        staged_commit(json, true);
    json_decref(result);
    checks_free(checks);
    free(paths);
    return failed ? EXIT_PROGRAMS_FAILED : EXIT_PASS;
}
