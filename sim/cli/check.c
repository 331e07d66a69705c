/* `rdmasim check`: runs the checks on traces, without running any program. */
#include <inttypes.h>

#include "sim/cli/cli.h"
#include "sim/cli/outputs.h"
#include "sim/core/result.h"
#include "sim/replay/trace_files.h"

static void print_verdict(bool failed, enum coverage_level coverage, uint64_t event_count,
                          size_t count)
{
    const char *plural = count == 1 ? "" : "s";

    if (failed || coverage == COVERAGE_WHOLE)
        log_msg("%s in %" PRIu64 " events of %zu trace%s", failed ? "a failure" : "no failure",
                event_count, count, plural);
    else
        log_msg("cannot tell whether the programs failed: %" PRIu64
                " events of %zu trace%s show no error, but they are not the whole run",
                event_count, count, plural);
}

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
    struct coverage *coverage = coverage_new(&merge);
    struct checks *checks =
        check_all_events(&merge, options.config.suppressions, options.config.suppression_count,
                         coverage, &event_count);
    bool failed = checks_conclude(checks);

    checks_print(checks, stderr, failed || options.config.notes);

    enum coverage_level level = coverage_report(coverage);
    bool is_unknown = !failed && level == COVERAGE_BROKEN;
    json_t *result =
        json_pack("{ss sb sI so}", "verdict", failed ? "fail" : (is_unknown ? "unknown" : "pass"),
                  "complete", level == COVERAGE_WHOLE, "events", (json_int_t)event_count,
                  "findings", checks_json(checks));

    close_merged(&merge);
    print_verdict(failed, level, event_count, count);
    if (json && !write_json(result, staged_fd(json), json_path))
        return EXIT_TOOL_ERROR;
    if (json)
        staged_commit(json, true);
    json_decref(result);
    checks_free(checks);
    free(paths);
    if (is_unknown)
        return EXIT_TOOL_ERROR;
    return failed ? EXIT_PROGRAMS_FAILED : EXIT_PASS;
}
