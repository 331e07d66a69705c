/* `rdmasim scrub`: writes compressed copies of traces, without names, addresses or paths. */
#include "traces/scrub.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "sim/cli/cli.h"
#include "sim/cli/options.h"
#include "sim/explore/save.h"
#include "sim/replay/trace_files.h"
#include "traces/writer.h"

static void learn_machine_names(struct scrubber *scrubber, const char *path)
{
    struct trace_reader *reader = open_trace(path);
    const struct event *event;
    enum trace_status status;

    while ((status = trace_read(reader, &event)) == TRACE_EVENT) {
        if (event->kind != EVENT_machine || !event->text)
            continue;

        char *name = xasprintf("%.*s", (int)strcspn(event->text, "."), event->text);

        scrubber_hide_name(scrubber, name);
        free(name);
    }
    if (status == TRACE_DAMAGED)
        die("%s: the trace is damaged", path);
    if (status == TRACE_TRUNCATED)
        log_msg("warning: %s is cut short", path);
    trace_reader_close(reader);
}

/* Version numbers would be mistaken for addresses. The other texts are rdmasim's own names. */
static bool text_may_be_private(uint32_t kind)
{
    return kind != EVENT_library && kind != EVENT_firmware && kind != EVENT_kernel &&
           kind != EVENT_build_id && kind != EVENT_packet && kind != EVENT_choice &&
           kind != EVENT_call_begun;
}

static void copy_scrubbed(struct scrubber *scrubber, const char *from, const char *to)
{
    struct trace_reader *reader = open_trace(from);
    int fd = open(to, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    json_t *header = scrubber_json(scrubber, trace_header(reader));
    struct trace_writer *writer = fd < 0 ? NULL : trace_writer_open(fd, header);
    const struct event *event;

    if (!writer)
        die("cannot write %s: %s", to, strerror(errno));
    while (trace_read_any(reader, &event) == TRACE_EVENT) {
        struct event copy = *event;
        char *text = event->text && text_may_be_private(event->kind)
                         ? scrubber_text(scrubber, event->text)
                         : NULL;

        copy.text = text ?: event->text;
        trace_write(writer, &copy);
        free(text);
    }

    json_t *result =
        trace_result(reader) ? scrubber_json(scrubber, trace_result(reader)) : json_object();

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

    if (!options.out_dir)
        die("give a folder for the copies: rdmasim scrub TRACE... --out DIR");
    require_regular_files(paths, count, "scrub");

    struct scrubber *scrubber = scrubber_new();

    for (size_t i = 0; i < options.hidden_name_count; i++)
        scrubber_hide_name(scrubber, options.hidden_names[i]);
    for (size_t i = 0; i < count; i++)
        learn_machine_names(scrubber, paths[i]);
    make_out_dir(options.out_dir);
    /* A file's name is scrubbed too, since it may contain the machine's name. */
    for (size_t i = 0; i < count; i++) {
        char *name = scrubber_text(scrubber, basename(paths[i])),
             *to = xasprintf("%s/%s", options.out_dir, name);

        copy_scrubbed(scrubber, paths[i], to);
        puts(to);
        free(name);
        free(to);
    }
    scrubber_free(scrubber);
    free(paths);
    return EXIT_PASS;
}
