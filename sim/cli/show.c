/* `rdmasim show`. */
#include "sim/cli/cli.h"
#include "traces/print.h"

struct trace_reader *open_trace(const char *path)
{
    char problem[TRACE_PROBLEM_BYTES];
    struct trace_reader *reader = trace_reader_open(path, problem);

    if (!reader)
        die("%s: %s", path, problem);
    return reader;
}

static void show(const char *path, bool json_lines)
{
    struct trace_reader *reader = open_trace(path);
    struct modules modules = {0};
    const struct event *event;
    enum trace_status status;
    uint64_t count = 0;

    while ((status = trace_read(reader, &event)) == TRACE_EVENT) {
        const struct event_row *row = trace_row(reader, event);
        json_t *json = json_lines ? event_json(&modules, count + 1, row, event) : NULL;

        if (json_lines) {
            json_dumpf(json, stdout, JSON_ENSURE_ASCII);
            putchar('\n');
        } else {
            event_print(stdout, &modules, count + 1, row, event);
        }
        json_decref(json);
        modules_learn(&modules, row, event);
        count++;
    }
    if (fflush(stdout) || ferror(stdout))
        die("cannot write the events: %s", strerror(errno));
    if (status == TRACE_DAMAGED)
        die("%s: the trace is damaged after event %lu", path, count);
    if (status == TRACE_TRUNCATED)
        say("warning: %s is cut short after event %lu", path, count);
    modules_free(&modules);
    trace_reader_close(reader);
}

int show_main(char **words)
{
    struct options options = default_options(FOR_SHOW);
    char **paths = NULL;
    size_t count = 0;

    for (char **rest = read_options(&options, words, &paths, &count); rest && *rest; rest++)
        APPEND(paths, count, *rest);
    if (!count)
        die("give a trace: rdmasim show [--json] TRACE...");
    for (size_t i = 0; i < count; i++)
        show(paths[i], options.json_lines);
    free(paths);
    return EXIT_PASS;
}
