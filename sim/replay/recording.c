#include "sim/replay/recording.h"
#include "sim/run/simulate.h"

#include "sim/replay/difference.h"
#include "sim/replay/replay.h"
#include "sim/replay/trace_files.h"
#include "traces/names.h"

static void read_hosts(struct recording *recording)
{
    struct merge merge;

    open_merged(&merge, recording->paths, recording->path_count);
    recorded_hosts_read(&recording->hosts, &merge);
    close_merged(&merge);
}

/* A command starts once those before it are waiting, so a client must come after its server. */
static void put_servers_first(struct recording *recording)
{
    char **clients = NULL;
    size_t server_count = 0, client_count = 0;

    for (size_t i = 0; i < recording->path_count; i++) {
        if (recorded_host_is_client(&recording->hosts, i + 1))
            APPEND(clients, client_count, recording->paths[i]);
        else
            recording->paths[server_count++] = recording->paths[i];
    }
    for (size_t i = 0; i < client_count; i++)
        recording->paths[server_count + i] = clients[i];
    free(clients);
    /* The order of the paths gives the hosts their numbers. */
    recorded_hosts_free(&recording->hosts);
    read_hosts(recording);
}

struct recording *recording_open(char **paths, size_t count, bool reorder)
{
    struct recording *recording = NEW(struct recording);
    struct merge merge;

    recording->paths = paths;
    recording->path_count = count;
    read_hosts(recording);
    if (reorder && recording->hosts.count == count)
        put_servers_first(recording);
    open_merged(&merge, paths, count);
    recording->commands =
        json_incref(json_object_get(trace_header(merge.sources[0].reader), "commands"));
    recording->binaries_changed = report_changed_modules(paths, count);
    run_summary_read(&recording->summary, &merge, checks_config_for(&merge));
    merge_close(&merge);
    return recording;
}

void recording_free(struct recording *recording)
{
    recorded_hosts_free(&recording->hosts);
    run_summary_free(&recording->summary);
    json_decref(recording->commands);
    free(recording);
}

char **recording_commands(const struct recording *recording)
{
    return recording->commands ? recorded_command_words(recording->paths[0], recording->commands)
                               : recorded_hosts_commands(&recording->hosts);
}

static char *describe_failure(const struct failed_op *op)
{
    const char *what = op->wr.receive ? "receive" : "request";

    if (op->call)
        return xasprintf("%s failed with %s on host%u", event_rows[op->call].name,
                         name_of("errno", op->error), op->host);
    if (op->error == STATUS_NEVER_COMPLETED)
        return xasprintf("a %s on qp %u of host%u never completed", what, op->wr.qp, op->host);
    return xasprintf("a %s on qp %u of host%u ended in IBV_WC_%s", what, op->wr.qp, op->host,
                     name_of("status", op->error));
}

/* Describes the first failure or ending of the recording that the replay lacks; or NULL. */
static char *describe_missing(const struct run_summary *recorded,
                              const struct run_summary *replayed, uint32_t host_count)
{
    bool one_was_killed = false;

    for (size_t i = 0; i < recorded->failure_count; i++)
        if (!run_summary_has_failure(replayed, &recorded->failures[i]))
            return describe_failure(&recorded->failures[i]);
    for (uint32_t host = 1; host <= host_count; host++)
        one_was_killed |= run_summary_ending(recorded, host) == ENDING_UNKNOWN;
    for (uint32_t host = 1; host <= host_count; host++) {
        int ending = run_summary_ending(recorded, host);
        int replayed_ending = run_summary_ending(replayed, host);

        /* Killing one process of a hang often ends its peers. In the replay they still hang. */
        if (one_was_killed && replayed_ending == ENDING_UNKNOWN)
            continue;
        if (ending != ENDING_UNKNOWN && ending != replayed_ending)
            return xasprintf("host%u ended with %s %d", host,
                             ending >= ENDING_SIGNAL ? "signal" : "status", ending % ENDING_SIGNAL);
    }
    return NULL;
}

static bool all_succeeded(const struct run_summary *summary, uint32_t host_count)
{
    for (uint32_t host = 1; host <= host_count; host++)
        if (run_summary_ending(summary, host) != EXIT_SUCCESS)
            return false;
    return true;
}

/* Tells the user whether the replay did what was recorded, and returns that. */
static bool report_match(const struct run_summary *recorded, const struct run_summary *replayed,
                         uint32_t host_count, bool replay_passed)
{
    char *missing = describe_missing(recorded, replayed, host_count);
    char *failure = recorded->failure_count ? describe_failure(recorded->failures) : NULL;
    size_t out_of_order = count_out_of_order(recorded, replayed);
    bool recording_passed = all_succeeded(recorded, host_count);

    if (out_of_order)
        log_msg("%zu completions could not be brought into their recorded order", out_of_order);
    if (!missing && replay_passed && !failure && !recording_passed)
        missing = xasprintf("a process hung, crashed or was killed");
    if (missing)
        log_msg("the failure did not come back: in the recording, %s", missing);
    else if (recording_passed)
        log_msg("the recording shows no failure, and the programs ended alike in the replay");
    else
        log_msg("the failure came back%s%s", failure ? ": " : "", failure ?: "");

    bool matches = !missing;

    free(missing);
    free(failure);
    return matches;
}

int recording_replay(const struct recording *recording, const struct steered_run *steered,
                     struct run_config *config)
{
    trial_apply(&steered->trial, config);

    int status = simulate(config);

    if (status > EXIT_PROGRAMS_FAILED || report_match(&recording->summary, &steered->summary,
                                                      config->host_count, status == EXIT_PASS))
        return status;

    char *path = outcome_trace_path(&steered->outcome);
    const struct diff_side sides[] = {{"recorded", recording->paths, recording->path_count},
                                      {"replayed", &path, 1}};

    print_difference(stderr, sides, DIFF_CALLS);
    free(path);
    return recording->binaries_changed ? status : EXIT_TOOL_ERROR;
}
