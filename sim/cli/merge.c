/* `rdmasim merge`: one result from the searches of several machines. */
#include "sim/cli/cli.h"
#include "sim/cli/outputs.h"
#include "sim/explore/judge.h"
#include "sim/explore/reports.h"

int merge_main(char **words)
{
    struct options options = default_options(FOR_MERGE);
    char **paths = NULL;
    size_t count = 0, index;
    json_t *total = json_object(), *failure;

    for (char **rest = read_options(&options, words, &paths, &count); rest && *rest; rest++)
        APPEND(paths, count, *rest);
    if (!count)
        die("give the results of `rdmasim explore --json`: rdmasim merge RESULT... [--json FILE]");
    for (size_t i = 0; i < count; i++) {
        json_t *result = search_result_read(paths[i]);

        protect_file(paths[i], "a result to merge");
        search_result_merge(total, result);
        json_decref(result);
    }
    if (options.junit_path && options.config.json_path &&
        same_output(options.junit_path, options.config.json_path))
        die("--junit and --json name the same file");

    struct staged_file *json =
        options.config.json_path ? stage_report(options.config.json_path, "--json", 0666) : NULL;

    if (options.junit_path)
        search_result_save_junit(total, stage_report(options.junit_path, "--junit", 0666));
    if (json) {
        FILE *out = staged_stream(json);

        json_dumpf(total, out, JSON_INDENT(2));
        fputc('\n', out);
        staged_commit(json, close_output(out));
    }

    const json_t *failures = json_object_get(total, "failures");
    int status = json_array_size(failures) ? EXIT_PROGRAMS_FAILED : EXIT_PASS;

    json_array_foreach (failures, index, failure)
        log_msg("%s, in %lld runs\n  trace: %s", json_member_text(failure, "id"),
                json_integer_value(json_object_get(failure, "count")),
                json_member_text(failure, "trace"));
    log_msg("%lld runs; causes of failure: %zu new, %zu known",
            json_integer_value(json_object_get(total, "runs")), json_array_size(failures),
            json_array_size(json_object_get(total, "known")));
    json_decref(total);
    free(paths);
    return status;
}
