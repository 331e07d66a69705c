/* `rdmasim replay` of a recording from a real device. */
#include <inttypes.h>
#include <string.h>

#include "sim/cli/cli.h"
#include "sim/replay/steer.h"
#include "sim/sched/task.h"
#include "traces/names.h"

static size_t learn_hosts(char **paths, size_t count)
{
    struct merge merge;

    likeness_forget();
    open_merged(&merge, paths, count);

    size_t host_count = likeness_learn(&merge);

    close_merged(&merge);
    return host_count;
}

/* A command starts when those before it wait, so those that name no peer must come first. */
static void put_servers_first(char **paths, size_t count)
{
    char **given = memcpy(xzalloc(count * sizeof(*paths)), paths, count * sizeof(*paths));
    size_t placed = 0;

    for (int clients = 0; clients < 2; clients++)
        for (size_t i = 0; i < count; i++)
            if (likeness_names_a_host(i + 1) == clients)
                paths[placed++] = given[i];
    free(given);
}

static char *mishap_text(const struct mishap *it)
{
    if (it->call)
        return xasprintf("%s failed with %s on host%u", event_rows[it->call].name,
                         name_of("errno", it->outcome), it->host);
    return xasprintf("a %s on qp %u of host%u %s%s", it->work.receive ? "receive" : "request",
                     it->work.qp, it->host,
                     it->outcome == MISHAP_UNFINISHED ? "never completed" : "ended in IBV_WC_",
                     it->outcome == MISHAP_UNFINISHED ? "" : name_of("status", it->outcome));
}

/* The first thing of the recording that the replay lacks, or NULL. */
static char *what_is_missing(const struct account *recorded, const struct account *replayed)
{
    bool one_was_killed = false;

    for (uint32_t host = 1; host <= pool_config()->host_count; host++)
        one_was_killed |= account_ending(recorded, host) == ENDING_UNKNOWN;
    for (size_t i = 0; i < recorded->mishap_count; i++)
        if (!account_has(replayed, &recorded->mishaps[i]))
            return mishap_text(&recorded->mishaps[i]);
    for (uint32_t host = 1; host <= pool_config()->host_count; host++) {
        int ending = account_ending(recorded, host);

        /* Whoever killed one process of a hang has ended it for the others too. */
        if (one_was_killed && account_ending(replayed, host) == ENDING_UNKNOWN)
            continue;
        if (ending != ENDING_UNKNOWN && ending != account_ending(replayed, host))
            return xasprintf("host%u ended with %s %d", host,
                             ending >= ENDING_SIGNAL ? "signal" : "status", ending % ENDING_SIGNAL);
    }
    return NULL;
}

static bool all_ended_well(const struct account *account)
{
    for (uint32_t host = 1; host <= pool_config()->host_count; host++)
        if (account_ending(account, host))
            return false;
    return true;
}

static int conclude(const struct account *recorded, const struct account *replayed, int status)
{
    char *missing = what_is_missing(recorded, replayed);
    size_t disorder = count_out_of_order(recorded, replayed, NULL);

    if (disorder)
        log_msg("%zu completions could not be brought into their recorded order", disorder);
    if (!missing && status == EXIT_PASS && !recorded->mishap_count && !all_ended_well(recorded))
        missing = xasprintf("a process hung, crashed or was killed");
    if (missing)
        log_msg("the failure did not come back: in the recording, %s", missing);
    else if (all_ended_well(recorded))
        log_msg("the recording shows no failure, and the programs ended alike in the replay");
    else
        log_msg("the failure came back%s%s", recorded->mishap_count ? ": " : "",
                recorded->mishap_count ? mishap_text(recorded->mishaps) : "");
    return missing ? EXIT_TOOL_ERROR : status;
}

int replay_real(struct options *options, char **paths, size_t count, char **commands)
{
    struct account recorded, replayed;
    struct outcome outcome;
    struct merge merge;

    if (options->stop_at)
        die("--stop-at needs a trace of the simulator; make one with replay --trace FILE");
    if (learn_hosts(paths, count) == count && !commands) {
        put_servers_first(paths, count);
        learn_hosts(paths, count);
    }
    open_merged(&merge, paths, count);

    const json_t *given = json_object_get(trace_header(merge.sources[0].reader), "commands");
    bool changed = report_changed_programs(paths, count);

    add_commands(options,
                 commands ?: (given ? recorded_words(paths[0], given) : likeness_commands()));
    refuse_overwriting(options, &merge);
    account_take(&recorded, &merge, check_setup_for(&merge));
    merge_close(&merge);
    likeness_shape(options);
    if (!commands)
        get_consent(options);
    if (recorded.has_gap)
        log_msg(
            "the recording lacks its middle, so the replay is steered to fail earlier, and not to "
            "the order of completions");
    open_trials(options);

    struct trial trial = steer(&recorded, &outcome, &replayed);
    char *path = xasprintf("/proc/self/fd/%d", outcome.trace_fd);

    if (options->plan_path)
        write_plan(options->plan_path, &options->run, &trial, NULL);
    take_trial(options, &trial);
    open_outputs(&options->run);

    int status = simulate(&options->run),
        verdict = status > EXIT_PROGRAMS_FAILED ? status : conclude(&recorded, &replayed, status);

    if (verdict != status)
        print_difference(
            stderr, (struct side_of_diff[]){{"recorded", paths, count}, {"replayed", &path, 1}},
            false);
    return changed ? status : verdict;
}
