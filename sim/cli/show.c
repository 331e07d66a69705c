/* `rdmasim show`: prints the events of traces. */
#include "sim/cli/cli.h"
#include "sim/cli/options.h"
#include "sim/replay/trace_files.h"
#include "traces/print.h"
#include "traces/summary.h"

int show_main(char **words)
{
    struct options options = default_options(FOR_SHOW);
    size_t count;
    char **paths = read_paths(&options, words, &count);
    struct trace_summary *summary = trace_summary_new();
    struct merge merge;
    uint64_t number = 0;

    if (options.summary && options.json_lines)
        die("--summary has no JSON form");
    open_merged(&merge, paths, count);
    for (const struct event *event; (event = merge_next(&merge));) {
        if (!filter_takes(&options.filter, event, ++number))
            continue;
        if (options.summary)
            trace_summary_add(summary, event);
        else if (options.json_lines)
            event_print_json(stdout, merge.stacks, number, event);
        else
            event_print(stdout, merge.stacks, number, event);
    }
    if (options.summary)
        trace_summary_print(summary, stdout, trace_header(merge.sources[0].reader),
                            trace_result(merge.sources[0].reader));
    trace_summary_free(summary);
    close_merged(&merge);
    free(paths);
    return EXIT_PASS;
}
