#include "sim/cli/replay_steps.h"

#include "sim/cluster/step_source.h"
#include "sim/replay/trace_files.h"
#include "traces/base/quote.h"

bool take_recorded_steps(struct run_config *config, const char *path, char **commands)
{
    if (!json_is_true(json_object_get(trace_header(config->recorded), "steps")))
        return false;
    if (commands)
        die("%s is of a cluster test, whose steps name its commands; give none after --", path);

    struct trace_reader *reader = open_trace(path);

    if (!(config->recorded_steps = steps_of_trace(reader)))
        die("%s: the trace's steps are damaged", path);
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
