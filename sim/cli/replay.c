/* `rdmasim replay`: the run that a trace describes, with every choice answered from it. */
#include <sys/stat.h>
#include <unistd.h>

#include "sim/cli/cli.h"
#include "sim/sched/choices.h"
#include "traces/print.h"

/* A trace may come from anyone, so it gets no say in which files are read or written. */
static void take_plan(struct options *options, const char *path, const json_t *lines)
{
    struct problem problem;

    for (size_t i = 0; i < json_array_size(lines); i++) {
        char *name = text_of("%s", json_string_value(json_array_get(lines, i)) ?: "");

        if (!take_recorded_line(options, name, split_at(name, " "), &problem))
            die("%s: %s", path, problem.text);
        free(name);
    }
}

static void take_choices(struct options *options, const char *path)
{
    struct trace_reader *reader = open_trace(path);
    const struct event *event;
    enum trace_status status;
    struct problem problem;

    while ((status = trace_read(reader, &event)) == TRACE_EVENT)
        if (strcmp(trace_row(reader, event)->name, "choice") == 0 &&
            !choice_pin(&options->run.choices, event->text ?: "", event->fields[0], &problem))
            die("%s: %s", path, problem.text);
    if (status == TRACE_DAMAGED)
        die("%s: the trace is damaged", path);
    if (status == TRACE_TRUNCATED)
        say("warning: %s is cut short; from there on the replay is calm", path);
    trace_reader_close(reader);
}

static char **recorded_words(const char *path, const json_t *commands)
{
    char **words = NULL;
    size_t count = 0;

    for (size_t i = 0; i < json_array_size(commands); i++) {
        const json_t *command = json_array_get(commands, i);

        if (i)
            APPEND(words, count, ":::");
        for (size_t j = 0; j < json_array_size(command); j++) {
            char *word = json_bytes(json_array_get(command, j));

            if (!word)
                die("%s: the trace's commands are damaged", path);
            APPEND(words, count, word);
        }
    }
    APPEND(words, count, NULL);
    return words;
}

static void get_consent(const struct options *options)
{
    char answer[8] = "";

    for (uint32_t i = 0; i < options->run.host_count; i++) {
        fprintf(stderr, "rdmasim: the trace runs on host%u:", i + 1);
        for (char **word = options->run.commands[i].argv; *word; word++) {
            const char *quote = !**word || strpbrk(*word, " \"$;&|") ? "'" : "";

            fprintf(stderr, " %s", quote);
            print_escaped(stderr, *word);
            fputs(quote, stderr);
        }
        fputc('\n', stderr);
    }
    if (options->yes)
        return;
    if (!isatty(STDIN_FILENO))
        die("a trace can name any command; add --yes to run these, or give your own after --");
    fputs("rdmasim: run these commands? [y/N] ", stderr);
    if (read(STDIN_FILENO, answer, sizeof(answer) - 1) <= 0 ||
        (strcasecmp(trim(answer), "y") != 0 && strcasecmp(trim(answer), "yes") != 0))
        die("nothing was run");
}

int replay_main(char **words)
{
    struct options options = default_options(FOR_REPLAY);
    char **paths = NULL;
    size_t count = 0;
    char **commands = read_options(&options, words, &paths, &count);

    if (count != 1)
        die("give one trace: rdmasim replay [OPTIONS] TRACE [-- COMMAND [::: COMMAND]...]");

    struct trace_reader *reader = options.run.recorded = open_trace(paths[0]);
    const json_t *header = trace_header(reader), *recorded = json_object_get(header, "commands");
    struct stat status;

    if (fstat(trace_fd(reader), &status) || !S_ISREG(status.st_mode))
        die("%s: a replay reads its trace twice, so that must be a regular file", paths[0]);
    if (strcmp(json_string_value(json_object_get(header, "backend")) ?: "", "sim") != 0)
        die("%s was not recorded on the simulator, so it can be shown but not replayed", paths[0]);
    take_plan(&options, paths[0], json_object_get(header, "plan"));
    take_choices(&options, paths[0]);
    add_commands(&options, commands ?: recorded_words(paths[0], recorded));
    if (options.run.host_count != json_array_size(recorded))
        die("%s has %zu hosts, but %u commands were given", paths[0], json_array_size(recorded),
            options.run.host_count);
    if (!commands)
        get_consent(&options);
    free(paths);
    return start_run(&options);
}
