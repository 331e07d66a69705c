#include "sim/replay/trace_files.h"

#include <inttypes.h>
#include <libgen.h>
#include <sys/stat.h>

#include "traces/base/files.h"
#include "traces/causes.h"
#include "traces/scrub.h"
#include "traces/symbols.h"

struct trace_reader *open_trace(const char *path)
{
    char err[TRACE_ERROR_BYTES];
    struct trace_reader *reader = trace_reader_open(path, err);

    if (!reader)
        die("%s: %s", path, err);
    protect_file(path, "the trace");
    return reader;
}

bool trace_is_of(const struct trace_reader *reader, enum backend backend)
{
    return strcmp(json_string_value(json_object_get(trace_header(reader), "backend")) ?: "",
                  backend_names[backend]) == 0;
}

void look_for_binaries_beside(const char *path)
{
    symbols_look_in(dirname(xasprintf("%s", path)));
}

void open_merged(struct merge *merge, char **paths, size_t count)
{
    *merge = (struct merge){.stacks = NEW(struct stacks)};
    look_for_binaries_beside(paths[0]);
    for (size_t i = 0; i < count; i++) {
        merge_add(merge, paths[i], open_trace(paths[i]));
        if (count > 1 && !trace_is_of(merge->sources[i].reader, BACKEND_BARE))
            die("%s holds a whole run, and only the traces of single processes can be merged",
                paths[i]);
    }
    if (count > 1)
        causes_find(merge);
}

void open_as_hosts(struct merge *merge, char **paths, size_t count, const uint32_t *hosts)
{
    open_merged(merge, paths, count);
    merge->renames_hosts = hosts;
    for (size_t i = 0; hosts && i < count; i++)
        merge->sources[i].host = hosts[i];
}

bool source_is_cut_short(const struct merge_source *source)
{
    return source->status == TRACE_TRUNCATED || trace_was_cut_short(source->reader);
}

void close_merged(struct merge *merge)
{
    if (fflush(stdout) || ferror(stdout))
        die("cannot write the output: %s", strerror(errno));
    for (const struct merge_source *source = merge->sources; source < merge->sources + merge->count;
         source++) {
        if (source->status == TRACE_DAMAGED)
            die("%s: the trace is damaged after event %" PRIu64, source->path, source->count);
        if (source_is_cut_short(source))
            log_msg("warning: %s is cut short after event %" PRIu64, source->path, source->count);
    }
    merge_close(merge);
}

void require_regular_files(char **paths, size_t count, const char *reader)
{
    struct stat status;

    for (size_t i = 0; i < count; i++)
        if (!stat(paths[i], &status) && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode))
            die("%s: %s reads a trace twice, so that must be a regular file", paths[i], reader);
}

struct checks_config checks_config_for(const struct merge *merge)
{
    const struct trace_reader *first = merge->sources[0].reader;

    return (struct checks_config){.enabled = true,
                                  .simulated = trace_is_of(first, BACKEND_SIM),
                                  .all_hosts = !trace_is_of(first, BACKEND_BARE),
                                  .stacks = merge->stacks};
}

struct checks *check_all_events(struct merge *merge, const struct suppression *suppressions,
                                size_t suppression_count, struct coverage *coverage,
                                uint64_t *count)
{
    struct checks_config config = checks_config_for(merge);

    config.suppressions = suppressions;
    config.suppression_count = suppression_count;

    struct checks *checks = checks_new(config);

    *count = 0;
    for (const struct event *event; (event = merge_next(merge));) {
        checks_add_event(checks, event, ++*count);
        if (coverage)
            coverage_add(coverage, event);
    }
    return checks;
}
