#include "sim/replay/replay.h"

#include "sim/explore/plan_file.h"
#include "sim/replay/trace_files.h"
#include "traces/print.h"
#include "traces/symbols.h"

char **recorded_command_words(const char *path, const json_t *commands)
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

void replay_force_choices(struct run_config *config, const char *path)
{
    struct trace_reader *reader = open_trace(path);
    const struct event *event;
    enum trace_status status;
    struct errbuf err;

    while ((status = trace_read(reader, &event)) == TRACE_EVENT) {
        struct choice_name name;

        if (event->kind != EVENT_choice)
            continue;
        if (!choice_name_read(event->text ?: "", &name, &err))
            die("%s: %s", path, err.text);
        forced_add(&config->choices, name, AS(choice, event)->value);
    }
    if (status == TRACE_DAMAGED)
        die("%s: the trace is damaged", path);
    if (status == TRACE_TRUNCATED)
        log_msg("warning: %s is cut short; from there on the replay follows the default schedule",
                path);
    trace_reader_close(reader);
}

void replay_write_plan(const struct run_config *config, const char *plan_path)
{
    struct trial trial = {.seed = config->seed, .default_schedule = true};

    trial_add_choices(&trial, &config->choices);
    plan_file_write(&trial, config, NULL, plan_path);
    trial_free(&trial);
}

/* A file that is missing, or has no build ID, is given the benefit of the doubt. */
static bool report_if_changed(const char *path, const char *recorded_id)
{
    char *id = recorded_id ? file_build_id(path) : NULL;
    bool changed = id && strcmp(id, recorded_id) != 0;

    if (changed)
        log_msg("the binary has changed since the recording: %s", path);
    free(id);
    return changed;
}

bool report_changed_modules(char **paths, size_t count)
{
    bool changed = false;

    for (size_t i = 0; i < count; i++) {
        struct trace_reader *reader = open_trace(paths[i]);
        const struct stacks *stacks = trace_stacks(reader);

        /* A module is defined where it is first used, so the whole trace must be read. */
        for (const struct event *event; trace_read(reader, &event) == TRACE_EVENT;)
            continue;
        for (size_t j = 0; j < stacks->module_count; j++) {
            const struct module *module = &stacks->modules[j];

            /* A recording may come from another machine, whose system libraries always differ. */
            if (trace_is_of(reader, BACKEND_SIM) || !is_system_library(basename(module->path)))
                changed |= report_if_changed(module->path, module->build_id);
        }
        trace_reader_close(reader);
    }
    return changed;
}

bool report_changed_commands(const struct run_config *config, const json_t *build_ids)
{
    bool changed = false;

    for (uint32_t i = 0; i < config->command_count; i++)
        changed |= report_if_changed(config->commands[i].path,
                                     json_string_value(json_array_get(build_ids, i)));
    return changed;
}
