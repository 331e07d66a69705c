/* `rdmasim replay`: the run that a trace describes, with every choice answered from it. */
#include <sys/stat.h>
#include <unistd.h>

#include "sim/cli/cli.h"
#include "sim/core/choices.h"
#include "traces/print.h"
#include "traces/symbols.h"

/* A trace may come from anyone, so it gets no say in which files are read or written. */
static void take_plan(struct options *options, const char *path, const json_t *lines)
{
    struct errbuf err;

    for (size_t i = 0; i < json_array_size(lines); i++) {
        char *name = xasprintf("%s", json_string_value(json_array_get(lines, i)) ?: "");

        if (!take_recorded_line(options, name, split_at(name, " "), &err))
            die("%s: %s", path, err.text);
        free(name);
    }
}

static void take_choices(struct options *options, const char *path)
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
        forced_add(&options->run.choices, name, event->fields[0]);
    }
    if (status == TRACE_DAMAGED)
        die("%s: the trace is damaged", path);
    if (status == TRACE_TRUNCATED)
        log_msg("warning: %s is cut short; from there on the replay is calm", path);
    trace_reader_close(reader);
}

char **recorded_words(const char *path, const json_t *commands)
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

void get_consent(const struct options *options)
{
    char answer[8] = "";

    for (uint32_t i = 0; i < options->run.command_count; i++) {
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

bool report_changed_programs(char **paths, size_t count)
{
    bool changed = false;

    for (size_t i = 0; i < count; i++) {
        struct trace_reader *reader = open_trace(paths[i]);
        const struct stacks *stacks = trace_stacks(reader);

        for (const struct event *event; trace_read(reader, &event) == TRACE_EVENT;)
            continue;
        for (const struct module *it = stacks->modules; it < stacks->modules + stacks->module_count;
             it++) {
            /* Another machine's libraries are bound to differ. */
            char *id = it->build_id && (trace_is_of(reader, BACKEND_SIM) ||
                                        !is_system_library(basename(it->path)))
                           ? file_build_id(it->path)
                           : NULL;

            if (id && strcmp(id, it->build_id) != 0) {
                fputs("rdmasim: the binary has changed since the recording: ", stderr);
                print_escaped(stderr, it->path);
                fputc('\n', stderr);
                changed = true;
            }
            free(id);
        }
        trace_reader_close(reader);
    }
    return changed;
}

/* Commands that were given may name other files than the recording did. */
static bool report_other_programs(const struct run_config *wanted, const json_t *build_ids)
{
    bool changed = false;

    for (uint32_t i = 0; i < wanted->command_count; i++) {
        const char *recorded = json_string_value(json_array_get(build_ids, i));
        char *id = file_build_id(wanted->commands[i].path);

        if (recorded && id && strcmp(id, recorded) != 0) {
            log_msg("the binary has changed since the recording: %s", wanted->commands[i].path);
            changed = true;
        }
        free(id);
    }
    return changed;
}

static void save_pinned_plan(const struct options *options)
{
    const struct forced_choices *choices = &options->run.choices;
    struct trial trial = {.seed = options->run.seed, .calm = true};

    for (const struct forced_choice *row = choices->rows; row < choices->rows + choices->count;
         row++)
        APPEND(trial.departures, trial.departure_count, (struct departure){row->name, row->value});
    write_plan(options->plan_path, &options->run, &trial, NULL);
    free(trial.departures);
}

static int replay_simulated(struct options *options, char **paths, char **commands)
{
    struct run_config *wanted = &options->run;
    const json_t *header = trace_header(wanted->recorded),
                 *recorded = json_object_get(header, "commands");
    struct merge merge;

    open_merged(&merge, paths, 1);
    refuse_overwriting(options, &merge);
    merge_close(&merge);
    take_plan(options, paths[0], json_object_get(header, "plan"));
    take_choices(options, paths[0]);
    add_commands(options, commands ?: recorded_words(paths[0], recorded));
    if (wanted->host_count != json_array_size(recorded))
        die("%s has %zu hosts, but %u commands were given", paths[0], json_array_size(recorded),
            wanted->host_count);
    if (options->stop_at)
        find_stop(options, paths);
    if (!commands)
        get_consent(options);
    prepare_run(options);
    wanted->changed = report_other_programs(wanted, json_object_get(header, "build_ids")) ||
                      report_changed_programs(paths, 1);
    if (options->plan_path)
        save_pinned_plan(options);
    open_outputs(wanted);
    return simulate(wanted);
}

int replay_main(char **words)
{
    struct options options = default_options(FOR_REPLAY);
    char **paths = NULL;
    size_t count = 0;
    char **commands = read_options(&options, words, &paths, &count);

    if (!count)
        die("give a trace: rdmasim replay [OPTIONS] TRACE... [-- COMMAND [::: COMMAND]...]");
    require_files(paths, count, "a replay");
    if (options.run.debug_host)
        options.run.watch_budget = 0;

    struct trace_reader *reader = open_trace(paths[0]);

    if (count > 1 || !trace_is_of(reader, BACKEND_SIM))
        exit(replay_real(&options, paths, count, commands));
    options.run.recorded = reader;
    exit(replay_simulated(&options, paths, commands));
}
