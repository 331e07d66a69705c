/* Opening the traces that a subcommand is given. */
#include <libgen.h>
#include <sys/stat.h>
#include <unistd.h>

#include "sim/cli/cli.h"
#include "traces/causes.h"
#include "traces/symbols.h"

struct trace_reader *open_trace(const char *path)
{
    char err[TRACE_PROBLEM_BYTES];
    struct trace_reader *reader = trace_reader_open(path, err);

    if (!reader)
        die("%s: %s", path, err);
    return reader;
}

bool trace_is_of(const struct trace_reader *reader, enum backend backend)
{
    return strcmp(json_string_value(json_object_get(trace_header(reader), "backend")) ?: "",
                  backend_names[backend]) == 0;
}

char **read_paths(struct options *options, char **words, size_t *count)
{
    char **paths = NULL;

    *count = 0;
    for (char **rest = read_options(options, words, &paths, count); rest && *rest; rest++)
        APPEND(paths, *count, *rest);
    if (!*count)
        die("give a trace; see --help");
    return paths;
}

void open_merged(struct merge *merge, char **paths, size_t count)
{
    *merge = (struct merge){.stacks = NEW(struct stacks)};
    symbols_look_in(dirname(xasprintf("%s", paths[0])));
    for (size_t i = 0; i < count; i++) {
        merge_add(merge, paths[i], open_trace(paths[i]));
        if (count > 1 && !trace_is_of(merge->sources[i].reader, BACKEND_BARE))
            die("%s holds a whole run, and only the traces of single processes can be merged",
                paths[i]);
    }
    if (count > 1)
        causes_find(merge);
}

void close_merged(struct merge *merge)
{
    if (fflush(stdout) || ferror(stdout))
        die("cannot write the output: %s", strerror(errno));
    for (const struct merge_source *source = merge->sources; source < merge->sources + merge->count;
         source++) {
        if (source->status == TRACE_DAMAGED)
            die("%s: the trace is damaged after event %lu", source->path, source->count);
        if (source->status == TRACE_TRUNCATED)
            log_msg("warning: %s is cut short after event %lu", source->path, source->count);
    }
    merge_close(merge);
}

void require_files(char **paths, size_t count, const char *reader)
{
    struct stat status;

    for (size_t i = 0; i < count; i++)
        if (!stat(paths[i], &status) && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode))
            die("%s: %s reads a trace twice, so that must be a regular file", paths[i], reader);
}

int open_beside(const struct merge *merge, const char *path, const char *option)
{
    int fd = open_output(path, option);

    for (size_t i = 0; i < merge->count; i++)
        if (same_file(fd, trace_fd(merge->sources[i].reader)))
            die("%s: that would overwrite the trace %s", option, merge->sources[i].path);
    return fd;
}

void refuse_overwriting(const struct options *options, const struct merge *merge)
{
    const char *const outputs[][2] = {{options->run.trace_path, "--trace"},
                                      {options->run.json_path, "--json"},
                                      {options->run.pcap_path, "--pcap"},
                                      {options->plan_path, "--save-plan"}};

    for (size_t i = 0; i < COUNT(outputs); i++)
        if (outputs[i][0] && !access(outputs[i][0], F_OK))
            close(open_beside(merge, outputs[i][0], outputs[i][1]));
}

struct check_setup check_setup_for(const struct merge *merge)
{
    const struct trace_reader *first = merge->sources[0].reader;

    return (struct check_setup){.on = true,
                                .simulated = trace_is_of(first, BACKEND_SIM),
                                .whole = !trace_is_of(first, BACKEND_BARE),
                                .stacks = merge->stacks};
}

void open_checks(const struct merge *merge, completion_reader *completed)
{
    struct check_setup setup = check_setup_for(merge);

    setup.completed = completed;
    checks_open(setup);
}
