/* `rdmasim replay`: builds a run's options from its trace, and asks before it runs the commands. */
#include "sim/replay/replay.h"
#include "sim/run/simulate.h"

#include <unistd.h>

#include "sim/cli/cli.h"
#include "sim/cli/outputs.h"
#include "sim/cli/replay_steps.h"
#include "sim/cli/run_setup.h"
#include "sim/replay/locate.h"
#include "sim/replay/recording.h"
#include "sim/replay/trace_files.h"
#include "traces/base/quote.h"

static void print_commands(const struct run_config *config)
{
    for (uint32_t i = 0; i < config->command_count; i++) {
        char *line = shell_command(config->commands[i].argv);

        log_msg("the trace runs on host%u: %s", i + 1, line);
        free(line);
    }
}

/* As in explore: a replay makes many runs, and one that spins for ever costs this much. */
#define STEERING_WALL_LIMIT_NS (60 * SECOND)

/* A trace may come from anyone, so its commands run only with the user's consent. */
static void get_consent(const struct options *options)
{
    char answer[8] = "";

    print_recorded_surroundings(&options->config);
    print_commands(&options->config);
    if (options->yes)
        return;
    if (!isatty(STDIN_FILENO))
        die("a trace can name any command; add --yes to run these, or give your own after --");
    fputs("rdmasim: run these commands? [y/N] ", stderr);
    if (read(STDIN_FILENO, answer, sizeof(answer) - 1) <= 0 ||
        (strcasecmp(trim(answer), "y") != 0 && strcasecmp(trim(answer), "yes") != 0))
        die("nothing was run");
}

/* Takes over the line. */
static void apply_line(struct options *options, const char *path, char *line)
{
    struct errbuf err;

    if (!apply_trace_line(options, line, split_at(line, " "), &err))
        die("%s: %s", path, err.text);
    free(line);
}

static char **located(char **words, char **paths, size_t count)
{
    locate_files(words, paths, count);
    return words;
}

static int replay_simulation(struct options *options, char *path, char **commands)
{
    struct run_config *config = &options->config;
    const json_t *header = trace_header(config->recorded);
    const json_t *plan = json_object_get(header, "plan");
    const json_t *recorded_commands = json_object_get(header, "commands");

    look_for_binaries_beside(path);
    for (size_t i = 0; i < json_array_size(plan); i++)
        apply_line(options, path,
                   xasprintf("%s", json_string_value(json_array_get(plan, i)) ?: ""));
    replay_force_choices(config, path);
    if (!take_recorded_steps(config, path, commands))
        add_commands(
            config, commands ?: located(recorded_command_words(path, recorded_commands), &path, 1));
    if (config->host_count != json_array_size(recorded_commands))
        die("%s has %zu hosts, but %u commands were given", path,
            json_array_size(recorded_commands), config->host_count);
    if (options->stop_at == STOP_AT_FINDING)
        options->stop_at = event_of_first_finding(path, options->config.suppressions,
                                                  options->config.suppression_count);
    if (options->stop_at)
        replay_set_stop(config, path, options->stop_at);
    if (!commands || trace_sets_surroundings(config))
        get_consent(options);
    complete_config(options);
    check_outputs(config, options->saved_plan_path);
    config->changed = report_changed_commands(config, json_object_get(header, "build_ids")) ||
                      report_changed_modules(&path, 1);
    if (options->saved_plan_path)
        replay_write_plan(config, options->saved_plan_path);
    open_outputs(config);
    return simulate(config);
}

/* They are applied as options, so that the replay's trace and a saved plan hold them too. */
static void apply_recorded_hosts(struct options *options, const struct recording *recording)
{
    const char *profile = recorded_hosts_profile(&recording->hosts);

    if (!profile) {
        log_msg("the recording shows no device, so the hosts have the default profile");
        return;
    }
    apply_line(options, recording->paths[0], xasprintf("profile %s", profile));

    char **settings = recorded_hosts_settings(&recording->hosts, profile);

    for (char **setting = settings; *setting; setting++) {
        apply_line(options, recording->paths[0], xasprintf("set %s", *setting));
        free(*setting);
    }
    free(settings);
}

/* The user has not agreed to the trace's variables, and may count on the usual addresses. */
static void fit_to_own_commands(struct recorded_hosts *hosts, const struct run_config *config)
{
    for (uint32_t i = 0; i < config->command_count; i++)
        for (char **word = config->commands[i].argv; *word; word++)
            hosts->keeps_addresses &= !strstr(*word, "198.18.");
    for (size_t i = 0; i < hosts->count; i++)
        for (size_t j = 0; j < hosts->rows[i].variable_count; j++)
            log_msg("host%zu was recorded with %s; your own command must set that, if it matters",
                    i + 1, hosts->rows[i].variables[j]);
}

static int replay_recording(struct options *options, char **paths, size_t count, char **commands)
{
    struct run_config *config = &options->config;

    if (options->stop_at)
        die("--stop-at needs a trace of the simulator; make one with replay --trace FILE");

    if (commands)
        add_commands(config, commands);

    struct recording *recording = recording_open(paths, count, config);

    if (commands)
        fit_to_own_commands(&recording->hosts, config);
    else
        add_commands(config, located(recording_commands(recording), paths, count));
    apply_recorded_hosts(options, recording);
    if (!commands)
        get_consent(options);
    if (recording->run.summary.has_gap)
        log_msg("the recording lacks its middle, so the replay is steered by its last events");
    config->wall_limit_ns = config->wall_limit_ns ?: STEERING_WALL_LIMIT_NS;
    complete_config(options);
    check_outputs(config, options->saved_plan_path);
    limit_virtual_time(config, &recording->run.summary);
    recording_choose_hosts(recording, config);

    struct steered_run steered = steer(config, &recording->run, options->search.runs);

    if (options->saved_plan_path)
        recording_write_plan(recording, &steered, config, options->saved_plan_path);
    open_outputs(config);

    int status = recording_replay(recording, &steered, config);

    steered_run_free(&steered);
    recording_free(recording);
    return status;
}

int replay_main(char **words)
{
    struct options options = default_options(FOR_REPLAY);
    char **paths = NULL;
    size_t count = 0;
    char **commands = read_options(&options, words, &paths, &count);

    if (!count)
        die("give a trace: rdmasim replay [OPTIONS] TRACE... [-- COMMAND [::: COMMAND]...]");
    require_regular_files(paths, count, "a replay");
    /* A watched buffer faults, which would stop gdb. */
    if (options.config.debug_host)
        options.config.watch_budget = 0;

    struct trace_reader *reader = open_trace(paths[0]);

    if (count > 1 || !trace_is_of(reader, BACKEND_SIM)) {
        trace_reader_close(reader);
        exit(replay_recording(&options, paths, count, commands));
    }
    options.config.recorded = reader;
    exit(replay_simulation(&options, paths[0], commands));
}
