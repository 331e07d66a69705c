#include "sim/replay/recording.h"
#include "sim/run/simulate.h"

#include <inttypes.h>
#include <sys/mman.h>
#include <unistd.h>

#include "sim/core/result.h"
#include "sim/explore/plan_file.h"
#include "sim/replay/difference.h"
#include "sim/replay/match.h"
#include "sim/replay/pairing.h"
#include "sim/replay/replay.h"
#include "sim/replay/trace_files.h"
#include "traces/base/quote.h"
#include "traces/print.h"

static const char *const outcome_names[] = {[REPLAY_NOT_REPRODUCED] = "not-reproduced",
                                            [REPLAY_REPRODUCED] = "reproduced",
                                            [REPLAY_IMITATED] = "imitated"};

static void read_hosts(struct recording *recording, bool reports_damage)
{
    struct merge merge;

    open_as_hosts(&merge, recording->paths, recording->path_count, recording->path_hosts);
    recorded_hosts_read(&recording->hosts, &merge);
    if (reports_damage)
        close_merged(&merge);
    else
        merge_close(&merge);
}

static void read_run(const struct recording *recording, const uint32_t *path_hosts,
                     struct recorded_run *run)
{
    const struct silence *silence = &run->summary.last_silence;
    struct merge merge;

    *run = (struct recorded_run){0};
    open_as_hosts(&merge, recording->paths, recording->path_count, path_hosts);
    run_summary_read(&run->summary, &merge, checks_config_for(&merge), NULL, UINT64_MAX);
    merge_close(&merge);
    open_as_hosts(&merge, recording->paths, recording->path_count, path_hosts);
    script_read(&run->script, &merge, event_of_failure(&run->summary), &run->summary);
    merge_close(&merge);
    if (!silence->event || !ends_badly_after(&run->summary, silence->event))
        return;
    open_as_hosts(&merge, recording->paths, recording->path_count, path_hosts);
    run_summary_read(&run->before_kill, &merge, checks_config_for(&merge), NULL, silence->event);
    merge_close(&merge);
}

static void free_run(struct recorded_run *run)
{
    run_summary_free(&run->summary);
    run_summary_free(&run->before_kill);
    script_free(&run->script);
}

struct recording *recording_open(char **paths, size_t count, struct run_config *config)
{
    struct recording *recording = NEW(struct recording);
    struct trace_reader *first = open_trace(paths[0]);

    recording->paths = paths;
    recording->path_count = count;
    recording->commands = json_incref(json_object_get(trace_header(first), "commands"));
    for (size_t i = 0, done = 0; i < count && trace_is_of(first, BACKEND_BARE); i++)
        APPEND(recording->path_hosts, done, (uint32_t)i + 1);
    read_hosts(recording, true);
    if (recording->path_hosts) {
        if (recording->hosts.count != count)
            die("one of the traces has no events of a process, so there is nothing to replay");
        free(recording->path_hosts);
        recording->path_hosts = pair_traces(&recording->hosts, config);
        recorded_hosts_free(&recording->hosts);
        read_hosts(recording, false);
    }
    trace_reader_close(first);
    recording->binaries_changed = report_changed_modules(paths, count);
    read_run(recording, recording->path_hosts, &recording->run);
    return recording;
}

void recording_free(struct recording *recording)
{
    recorded_hosts_free(&recording->hosts);
    free_run(&recording->run);
    json_decref(recording->commands);
    free(recording->path_hosts);
    free(recording);
}

char **recording_commands(const struct recording *recording)
{
    return recording->commands ? recorded_command_words(recording->paths[0], recording->commands)
                               : recorded_hosts_commands(&recording->hosts);
}

/* Returns whether any command has moved. */
static bool move_commands(const struct recorded_hosts *hosts, struct run_config *config,
                          bool together)
{
    bool has_moved = false;

    for (size_t host = 1; host <= MIN(hosts->count, config->command_count); host++) {
        size_t first = recorded_host_machine(hosts, host);

        config->commands[host - 1].runs_on = together && first != host ? (uint32_t)first : 0;
        has_moved |= config->commands[host - 1].runs_on != 0;
    }
    return has_moved;
}

void recording_choose_hosts(struct recording *recording, struct run_config *config)
{
    const struct recorded_hosts *hosts = &recording->hosts;
    bool can_share = recording->path_hosts && move_commands(hosts, config, true);

    move_commands(hosts, config, false);

    uint64_t apart = can_share ? default_run_reach(config, &recording->run) : UINT64_MAX;

    if (apart == UINT64_MAX)
        return;

    uint32_t *path_hosts = xzalloc(recording->path_count * sizeof(*path_hosts));
    struct recorded_run run;

    for (size_t i = 0; i < recording->path_count; i++)
        path_hosts[i] = (uint32_t)recorded_host_machine(hosts, recording->path_hosts[i]);
    read_run(recording, path_hosts, &run);
    for (size_t i = 0; i < recording->path_count; i++)
        if (!host_has_ended(&recording->run.summary, recording->path_hosts[i]) &&
            path_hosts[i] <= run.summary.host_count)
            run.summary.hosts[path_hosts[i] - 1].has_unended_command = true;
    move_commands(hosts, config, true);

    bool shares = default_run_reach(config, &run) > apart;

    move_commands(hosts, config, shares);
    free_run(shares ? &recording->run : &run);
    free(shares ? recording->path_hosts : path_hosts);
    if (!shares)
        return;
    recording->run = run;
    recording->path_hosts = path_hosts;
    for (uint32_t i = 0; i < config->command_count; i++) {
        uint32_t host = config->commands[i].runs_on;

        if (!host)
            continue;
        log_msg("the command of host%u runs on host%u, since they were on one machine", i + 1,
                host);
        APPEND(config->plan, config->plan_lines, xasprintf("same-host host%u=host%u", i + 1, host));
    }
}

/* Takes over the line. */
static void add_comment(json_t *comments, char *line)
{
    json_array_append_new(comments, json_escaped(line));
    free(line);
}

void recording_write_plan(const struct recording *recording, const struct steered_run *steered,
                          const struct run_config *config, const char *path)
{
    char *failure = describe_failure(&recording->run.summary);
    json_t *comments = json_array();

    if (failure)
        add_comment(comments, xasprintf("The recorded failure was %s: %s.",
                                        outcome_names[steered->how], failure));
    if (steered->how == REPLAY_IMITATED)
        add_comment(comments, xasprintf("A rule below makes that symptom. So this plan fails a "
                                        "correct program too, and is no regression test."));
    else if (failure && steered->how == REPLAY_NOT_REPRODUCED)
        add_comment(comments, xasprintf("This plan does not bring it."));
    for (uint32_t i = 0; i < config->command_count; i++) {
        char *line = shell_command(config->commands[i].argv);

        add_comment(comments, xasprintf("host%u ran: %s", i + 1, line));
        free(line);
    }
    plan_file_write(&steered->trial, config, comments, path);
    json_decref(comments);
    free(failure);
}

/* The run writes its result to a scratch file, so that the outcome can be added to it. */
static int simulate_with_outcome(struct run_config *config, enum replay_outcome how)
{
    int json_fd = config->json_fd;

    if (json_fd < 0)
        return simulate(config);
    if ((config->json_fd = memfd_create("rdmasim-result", MFD_CLOEXEC)) < 0)
        die("memfd_create: %s", strerror(errno));

    int status = simulate(config);
    FILE *file = fdopen(config->json_fd, "r");
    json_t *result = file && !fseek(file, 0, SEEK_SET) ? json_loadf(file, 0, NULL) : NULL;

    json_object_set_new(
        result, "replay",
        json_string(outcome_names[status > EXIT_PROGRAMS_FAILED ? REPLAY_NOT_REPRODUCED : how]));
    if (!result || !write_json(result, json_fd, config->json_path))
        status = MAX(status, EXIT_TOOL_ERROR);
    json_decref(result);
    if (file)
        fclose(file);
    return status;
}

/* What the user can do about a failure that did not come by itself. */
static void advise(const struct recording *recording, const struct steered_run *steered,
                   const struct run_config *config)
{
    size_t out_of_order = count_out_of_order(&recording->run.summary, &steered->summary);
    const struct recorded_host *only = recording->hosts.rows;

    if (out_of_order)
        log_msg("%zu completions could not be brought into their recorded order", out_of_order);
    if (config->host_count == 1 && recording->hosts.count == 1 &&
        (only->listens || recorded_host_is_client(&recording->hosts, 1) || only->connects))
        log_msg("the peer is missing. Ask the reporter for its program, its command line and its "
                "trace; or give both commands after --");
    else if (steered->seeds_tried)
        log_msg("%" PRIu64 " seeds did not bring it by timing; --runs tries more. It may depend on "
                "input or variables that were not recorded: ask the reporter for those",
                steered->seeds_tried);
}

static void print_parting(const struct recording *recording, const struct steered_run *steered)
{
    char *path = outcome_trace_path(&steered->outcome);
    const struct diff_side sides[] = {
        {"recorded", recording->paths, recording->path_count, recording->path_hosts},
        {"replayed", &path, 1}};

    print_difference(stderr, sides, DIFF_CALLS);
    free(path);
}

int recording_replay(const struct recording *recording, const struct steered_run *steered,
                     struct run_config *config)
{
    trial_apply(&steered->trial, config);

    int status = simulate_with_outcome(config, steered->how);

    if (status > EXIT_PROGRAMS_FAILED)
        return status;

    char *failure = describe_failure(&recording->run.summary);
    char *missing = describe_missing(&recording->run.summary, &steered->summary);

    if (steered->how == REPLAY_REPRODUCED) {
        log_msg("reproduced: the failure came back: %s", failure);
        status = EXIT_PROGRAMS_FAILED;
    } else if (steered->how == REPLAY_IMITATED) {
        advise(recording, steered, config);
        log_msg("imitated: only an injected rule gave the symptom, so its cause was not found: %s",
                failure);
        status = EXIT_TOOL_ERROR;
    } else if (!missing && !failure) {
        log_msg("the recording shows no failure, and the programs ended alike in the replay");
    } else {
        advise(recording, steered, config);
        log_msg("not reproduced: %s: in the recording, %s",
                failure ? "the failure did not come back" : "the replay ended otherwise",
                missing ?: failure);
        print_parting(recording, steered);
        status = recording->binaries_changed ? status : EXIT_TOOL_ERROR;
    }
    free(failure);
    free(missing);
    return status;
}
