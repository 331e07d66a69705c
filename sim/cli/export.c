/* `rdmasim export`. */
#include <errno.h>
#include <string.h>

#include "sim/cli/cli.h"

int export_main(char **words)
{
    struct options options = default_options(FOR_EXPORT);
    size_t count;
    char **paths = read_paths(&options, words, &count);
    const struct exporter *exporter = options.exporter;
    struct merge merge;
    uint64_t number = 0;

    if (!exporter || !options.output_path)
        die("give a format and a file: rdmasim export TRACE... --format pcap|perfetto|html -o "
            "FILE");
    open_merged(&merge, paths, count);
    if (exporter == &pcap_exporter && !trace_is_of(merge.sources[0].reader, BACKEND_SIM))
        die("%s is of a real device, which shows no packets; `rdmasim replay --pcap FILE` "
            "simulates them",
            paths[0]);

    int fd = open_beside(&merge, options.output_path, "-o");
    FILE *out = fdopen(fd, "w");
    struct stacks *stacks = merge.stacks;

    if (!out)
        die("out of memory");
    empty_file(fd);
    exporter->begin(out, stacks);
    open_checks(&merge, exporter->completed);
    for (const struct event *event; (event = merge_next(&merge));) {
        checks_read(event, ++number);
        if (filter_takes(&options.filter, event, number))
            exporter->add(event, number);
    }
    checks_finish();
    if (!exporter->end(findings_json(stacks)))
        die("cannot write %s: %s", options.output_path, strerror(errno));
    close_merged(&merge);
    free(paths);
    return EXIT_PASS;
}
