/* `rdmasim export`: converts traces to another tool's format. */
#include <inttypes.h>

#include "sim/cli/cli.h"
#include "sim/cli/outputs.h"
#include "sim/replay/trace_files.h"

struct export
{
    const struct export_format *format;
    void *self;
};

static void export_wr(const struct completed_wr *wr, void *data)
{
    const struct export *export = data;

    export->format->completed(export->self, wr);
}

static void check_limit(const struct export_format *format, uint64_t event_count)
{
    if (format->max_events && event_count > format->max_events)
        die("--format %s can hold %" PRIu64 " events; choose some with --events FIRST..LAST",
            format->name, format->max_events);
}

/* Counting is far quicker than exporting. A pipe cannot be read twice, and is counted as it goes.
 */
static void check_limit_first(const struct options *options, char **paths, size_t count)
{
    struct filter filter = options->filter;
    struct merge merge;
    struct stat status;
    uint64_t number = 0, taken = 0;

    for (size_t i = 0; i < count; i++)
        if (stat(paths[i], &status) || !S_ISREG(status.st_mode))
            return;
    open_merged(&merge, paths, count);
    for (const struct event *event;
         (event = merge_next(&merge)) && (!filter.last || number < filter.last);)
        check_limit(options->exporter, taken += filter_takes(&filter, event, ++number));
    merge_close(&merge);
    map_clear(&filter.qps_created);
    map_clear(&filter.qpn_by_host);
}

int export_main(char **words)
{
    struct options options = default_options(FOR_EXPORT);
    size_t count;
    char **paths = read_paths(&options, words, &count);
    const struct export_format *exporter = options.exporter;
    struct merge merge;
    uint64_t number = 0, taken = 0;

    if (!exporter || !options.output_path)
        die("give a format and a file: rdmasim export TRACE... --format pcap|perfetto|html -o "
            "FILE");
    open_merged(&merge, paths, count);
    if (exporter == &pcap_format && !trace_is_of(merge.sources[0].reader, BACKEND_SIM))
        die("%s is of a real device, which shows no packets; `rdmasim replay --pcap FILE` "
            "simulates them",
            paths[0]);

    /* An export holds command lines and addresses, as its trace does. */
    struct staged_file *file = stage_report(options.output_path, "-o", 0600);
    struct checks_config config = checks_config_for(&merge);

    if (exporter->max_events)
        check_limit_first(&options, paths, count);

    struct export export = {exporter, exporter->begin(staged_stream(file), merge.stacks)};

    config.on_wr_done = exporter->completed ? export_wr : NULL;
    config.data = &export;

    struct checks *checks = checks_new(config);

    for (const struct event *event; (event = merge_next(&merge));) {
        checks_add_event(checks, event, ++number);
        if (!filter_takes(&options.filter, event, number))
            continue;
        check_limit(exporter, ++taken);
        exporter->add(export.self, event, number);
    }
    checks_conclude(checks);
    close_merged(&merge);
    staged_commit(file, exporter->end(export.self, checks_json(checks)));
    checks_free(checks);
    free(paths);
    return EXIT_PASS;
}
