#include "sim/cli/replay_steps.h"

#include "sim/cluster/step_source.h"
#include "sim/replay/locate.h"
#include "sim/replay/trace_files.h"
#include "traces/base/quote.h"
#include "traces/scrub.h"

/* Locates the words of the step's member as those of a command, after `first` if that is given. */
static void locate_member(json_t *step, const char *name, char *first, char *path)
{
    json_t *member = json_object_get(step, name);
    char **words = NULL;
    size_t count = 0;

    if (first)
        APPEND(words, count, first);
    for (size_t i = 0; i < json_array_size(member); i++)
        APPEND(words, count, xasprintf("%s", json_string_value(json_array_get(member, i)) ?: ""));
    APPEND(words, count, NULL);
    locate_files(words, &path, 1);
    for (size_t i = 0; i < json_array_size(member); i++) {
        char *word = words[i + (first != NULL)];

        json_string_set(json_array_get(member, i), word); /* what is no string stays as it is */
        free(word);
    }
    free(words);
}

/* A scrubbed folder is nowhere, so its step runs in the current one. */
static void locate_steps(json_t *steps, char *path, bool is_scrubbed)
{
    for (size_t i = 0; i < json_array_size(steps); i++) {
        json_t *step = json_array_get(steps, i);
        const char *folder = json_string_value(json_object_get(step, "cwd"));

        if (is_scrubbed && folder && strstr(folder, SCRUBBED_FOLDER))
            json_object_del(step, "cwd");
        /* A program that is named from another folder cannot be looked for from this one. */
        if (json_object_get(step, "cwd"))
            continue;
        locate_member(step, "command", NULL, path);
        locate_member(step, "env", "env", path);
    }
}

bool take_recorded_steps(struct run_config *config, char *path, char **commands)
{
    if (!json_is_true(json_object_get(trace_header(config->recorded), "steps")))
        return false;
    if (commands)
        die("%s is of a cluster test, whose steps name its commands; give none after --", path);

    struct trace_reader *reader = open_trace(path);

    if (!(config->recorded_steps = steps_of_trace(reader)))
        die("%s: the trace's steps are damaged", path);
    locate_steps(config->recorded_steps, path, trace_is_scrubbed(reader));
    trace_reader_close(reader);
    return true;
}

static void append_words(char **line, const json_t *words)
{
    for (size_t i = 0; i < json_array_size(words); i++) {
        char *word =
            shell_word(json_string_value(json_array_get(words, i)) ?: "", QUOTE_FOR_TERMINAL);

        str_appendf(line, " %s", word);
        free(word);
    }
}

static void print_start(const json_t *step)
{
    const char *directory = json_string_value(json_object_get(step, "cwd"));
    char *line = NULL;

    if (directory) {
        char *word = shell_word(directory, QUOTE_FOR_TERMINAL);

        str_appendf(&line, " cd %s &&", word);
        free(word);
    }
    if (json_array_size(json_object_get(step, "env")))
        str_appendf(&line, " env");
    append_words(&line, json_object_get(step, "env"));
    append_words(&line, json_object_get(step, "command"));
    log_msg("the trace runs on host%lld:%s", json_integer_value(json_object_get(step, "host")),
            line ?: "");
    free(line);
}

static void print_word(const char *what, const char *text)
{
    char *word = shell_word(text, QUOTE_FOR_TERMINAL);

    log_msg("the trace %s %s", what, word);
    free(word);
}

void print_recorded_surroundings(const struct run_config *config)
{
    for (size_t i = 0; i < config->variable_count; i++)
        print_word("sets the variable", config->variables[i].entry);
    for (size_t i = 0; i < config->workdir_count; i++)
        if (*config->workdirs[i].template)
            print_word("works in a copy of", config->workdirs[i].template);
    for (size_t i = 0; i < json_array_size(config->recorded_steps); i++)
        if (json_object_get(json_array_get(config->recorded_steps, i), "command"))
            print_start(json_array_get(config->recorded_steps, i));
}
