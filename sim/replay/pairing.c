#include "sim/replay/pairing.h"

#include "traces/base/quote.h"

/* What makes two commands alike. Each weighs more than all that is usual of the next. */
enum { SAME_PROGRAM = 1000, SAME_ROLE = 100, SAME_WORD = 4, SAME_LENGTH = 3 };

struct ranked_trace {
    size_t index;
    bool is_client;
    uint64_t began_ns;
};

static bool same_command(const struct recorded_host *a, const struct recorded_host *b)
{
    for (size_t i = 0; i < a->argument_count && a->argument_count == b->argument_count; i++)
        if (strcmp(a->arguments[i], b->arguments[i]) != 0)
            return false;
    return a->argument_count == b->argument_count;
}

/* The trace of its parent or of an earlier sibling; or its own. An older recorder gave a child no
 * command. */
static size_t leader_of(const struct recorded_hosts *traces, size_t index)
{
    const struct recorded_host *own = &traces->rows[index];
    size_t leader = index;

    for (size_t i = 0; i < traces->count && (own->is_forked || !own->argument_count); i++) {
        const struct recorded_host *other = &traces->rows[i];

        if (!other->argument_count || strcmp(own->machine ?: "", other->machine ?: "") != 0 ||
            (own->argument_count ? !same_command(own, other)
                                 : strcmp(own->program ?: "", other->program ?: "") != 0))
            continue;
        if (!other->is_forked && (own->argument_count || other->listens))
            return i;
        if (own->argument_count)
            leader = MIN(leader, i);
    }
    return leader;
}

static int servers_first(const void *left, const void *right)
{
    const struct ranked_trace *a = left, *b = right;

    return a->is_client - b->is_client
               ?: ((a->began_ns > b->began_ns) - (a->began_ns < b->began_ns)
                       ?: (a->index > b->index) - (a->index < b->index));
}

static bool names_simulated_host(char *const *words)
{
    for (words++; *words; words++) {
        const char *name = strstr(*words, "host");

        if (strstr(*words, "198.18.") || (name && name[4] >= '1' && name[4] <= '9'))
            return true;
    }
    return false;
}

static int likeness(const struct recorded_host *trace, bool is_client, char *const *words)
{
    size_t count = 1;
    int score = is_client == names_simulated_host(words) ? SAME_ROLE : 0;

    if (!trace->argument_count)
        return score;
    if (strcmp(basename(trace->arguments[0]), basename(words[0])) == 0)
        score += SAME_PROGRAM;
    for (; words[count]; count++) {
        bool is_shared = false;

        for (size_t i = 1; i < trace->argument_count; i++)
            is_shared |= strcmp(words[count], trace->arguments[i]) == 0;
        score += is_shared ? SAME_WORD : -1;
    }
    return score + (count == trace->argument_count ? SAME_LENGTH : 0);
}

/* Takes the most alike pair that is left, again and again. Of equal pairs, the earliest. */
static void pair_with_commands(const struct recorded_hosts *traces,
                               const struct ranked_trace *ranked, size_t count,
                               const struct run_config *config, uint32_t *hosts)
{
    bool *taken = xzalloc(config->command_count);

    if (count > config->command_count)
        die("the traces are of %zu commands, but only %u were given", count, config->command_count);
    for (size_t paired = 0; paired < count; paired++) {
        int best = INT32_MIN;
        uint32_t best_command = 0;
        size_t best_trace = 0;

        for (const struct ranked_trace *trace = ranked; trace < ranked + count; trace++) {
            for (uint32_t i = 0; i < config->command_count && !hosts[trace->index]; i++) {
                int score = taken[i] ? INT32_MIN
                                     : likeness(&traces->rows[trace->index], trace->is_client,
                                                config->commands[i].argv);

                if (score > best) {
                    best = score;
                    best_command = i;
                    best_trace = trace->index;
                }
            }
        }
        taken[best_command] = true;
        hosts[best_trace] = best_command + 1;
    }
    free(taken);
}

/* A command with no trace is a client if it names a host. */
static void put_servers_first(const struct ranked_trace *ranked, size_t count,
                              struct run_config *config, uint32_t *hosts)
{
    struct ranked_trace *order = xzalloc(config->command_count * sizeof(*order));
    struct command *given = xzalloc(config->command_count * sizeof(*given));
    uint32_t *moved_to = xzalloc(config->command_count * sizeof(*moved_to));

    for (uint32_t i = 0; i < config->command_count; i++) {
        given[i] = config->commands[i];
        order[i] = (struct ranked_trace){i, names_simulated_host(given[i].argv)};
    }
    for (size_t i = 0; i < count; i++)
        order[hosts[ranked[i].index] - 1].is_client = ranked[i].is_client;
    /* Names such as host2 count the commands as they were given, so those must keep their places.
     */
    for (uint32_t i = 0; i < config->command_count; i++)
        for (char **word = given[i].argv + 1; *word; word++)
            if (strstr(*word, "host2") || strstr(*word, "198.18.0.2"))
                for (uint32_t j = 0; j < config->command_count; j++)
                    order[j].is_client = false;
    qsort(order, config->command_count, sizeof(*order), servers_first);
    for (uint32_t i = 0; i < config->command_count; i++) {
        char *line = shell_command(given[order[i].index].argv);

        config->commands[i] = given[order[i].index];
        moved_to[order[i].index] = i + 1;
        if (order[i].index != i)
            log_msg("servers start first, so host%u runs %s", i + 1, line);
        free(line);
    }
    for (size_t i = 0; i < count; i++)
        hosts[ranked[i].index] = moved_to[hosts[ranked[i].index] - 1];
    free(order);
    free(given);
    free(moved_to);
}

uint32_t *pair_traces(const struct recorded_hosts *traces, struct run_config *config)
{
    struct ranked_trace *ranked = xzalloc(traces->count * sizeof(*ranked));
    uint32_t *hosts = xzalloc(traces->count * sizeof(*hosts));
    size_t count = 0;

    for (size_t i = 0; i < traces->count; i++)
        if (leader_of(traces, i) == i)
            ranked[count++] = (struct ranked_trace){i, recorded_host_is_client(traces, i + 1),
                                                    traces->rows[i].began_ns};
    qsort(ranked, count, sizeof(*ranked), servers_first);
    if (config->command_count) {
        pair_with_commands(traces, ranked, count, config, hosts);
        put_servers_first(ranked, count, config, hosts);
    }
    for (size_t i = 0; i < count && !config->command_count; i++)
        hosts[ranked[i].index] = (uint32_t)i + 1;
    for (size_t i = 0; i < traces->count; i++)
        hosts[i] = hosts[i] ?: hosts[leader_of(traces, leader_of(traces, i))];
    free(ranked);
    return hosts;
}
