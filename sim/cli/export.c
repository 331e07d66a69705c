/* `rdmasim export`: converts traces to another tool's format. */
#include <errno.h>
#include <string.h>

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

int export_main(char **words)
{
    struct options options = default_options(FOR_EXPORT);
    size_t count;
    char **paths = read_paths(&options, words, &count);
    const struct export_format *exporter = options.exporter;
    struct merge merge;
    uint64_t number = 0;

    if (!exporter || !options.output_path)
        die("give a format and a file: rdmasim export TRACE... --format pcap|perfetto|html -o "
            "FILE");
    open_merged(&merge, paths, count);
    if (exporter == &pcap_format && !trace_is_of(merge.sources[0].reader, BACKEND_SIM))
        die("%s is of a real device, which shows no packets; `rdmasim replay --pcap FILE` "
            "simulates them",
            paths[0]);

    int fd = open_output_for_traces(&merge, options.output_path, "-o");
    FILE *out = fdopen(fd, "w");
    struct checks_config config = checks_config_for(&merge);

    if (!out)
        die("out of memory");
    empty_file(fd);

    struct export export = {exporter, exporter->begin(out, merge.stacks)};

    config.on_wr_done = exporter->completed ? export_wr : NULL;
    config.data = &export;

    struct checks *checks = checks_new(config);

    for (const struct event *event; (event = merge_next(&merge));) {
        checks_add_event(checks, event, ++number);
        if (filter_takes(&options.filter, event, number))
            exporter->add(export.self, event, number);
    }
    checks_conclude(checks);
    if (!exporter->end(export.self, checks_json(checks)))
        die("cannot write %s: %s", options.output_path, strerror(errno));
    checks_free(checks);
    close_merged(&merge);
    free(paths);
    return EXIT_PASS;
}
