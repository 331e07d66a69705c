/* `rdmasim scrub`: copies of traces that are packed, and say nothing of where they were made. */
#include "traces/scrub.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "sim/cli/cli.h"
#include "traces/writer.h"

static void learn_names(const char *path)
{
    struct trace_reader *reader = open_trace(path);
    const struct event *event;
    enum trace_status status;

    while ((status = trace_read(reader, &event)) == TRACE_EVENT) {
        if (event->kind != EVENT_machine || !event->text)
            continue;

        char *name = xasprintf("%.*s", (int)strcspn(event->text, "."), event->text);

        scrub_learn_name(name);
        free(name);
    }
    if (status == TRACE_DAMAGED)
        die("%s: the trace is damaged", path);
    if (status == TRACE_TRUNCATED)
        log_msg("warning: %s is cut short", path);
    trace_reader_close(reader);
}

/* Versions look like addresses, and the names of calls and packets are rdmasim's own. */
static bool may_tell(uint32_t kind)
{
    return kind != EVENT_library && kind != EVENT_firmware && kind != EVENT_kernel &&
           kind != EVENT_build_id && kind != EVENT_packet && kind != EVENT_choice &&
           kind != EVENT_call_begun;
}

static void copy_scrubbed(const char *from, const char *to)
{
    struct trace_reader *reader = open_trace(from);
    int fd = open(to, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    json_t *header = scrub_json(trace_header(reader));
    struct trace_writer *writer = fd < 0 ? NULL : trace_writer_open(fd, header);
    const struct event *event;

    if (!writer)
        die("cannot write %s: %s", to, strerror(errno));
    while (trace_read_any(reader, &event) == TRACE_EVENT) {
        struct event copy = *event;
        char *text = event->text && may_tell(event->kind) ? scrub_text(event->text) : NULL;

        copy.text = text ?: event->text;
        trace_write(writer, &copy);
        free(text);
    }

    json_t *result = trace_result(reader) ? scrub_json(trace_result(reader)) : json_object();

    if ((errno = -trace_writer_close(writer, result)))
        die("cannot write %s: %s", to, strerror(errno));
    json_decref(header);
    json_decref(result);
    trace_reader_close(reader);
}

int scrub_main(char **words)
{
    struct options options = default_options(FOR_SCRUB);
    size_t count;
    char **paths = read_paths(&options, words, &count);

    if (!options.search.folder)
        die("give a folder for the copies: rdmasim scrub TRACE... --out DIR");
    require_files(paths, count, "scrub");
    for (size_t i = 0; i < count; i++)
        learn_names(paths[i]);
    make_folder(options.search.folder);
    /* A file's own name may hold that of its machine. */
    for (size_t i = 0; i < count; i++) {
        char *name = scrub_text(basename(paths[i])),
             *to = xasprintf("%s/%s", options.search.folder, name);

        copy_scrubbed(paths[i], to);
        puts(to);
        free(name);
        free(to);
    }
    free(paths);
    return EXIT_PASS;
}
