#include "sim/cli/like/like.h"

#include <inttypes.h>

#include "sim/cli/host_options.h"
#include "sim/cli/like/paste.h"
#include "sim/replay/recorded_hosts.h"
#include "sim/replay/trace_files.h"
#include "traces/base/files.h"
#include "traces/format.h"

/* All that was given for one host, or for every host. It is pastes or one trace. */
struct source {
    const char *path; /* the first; NULL: nothing was given */
    struct device_list devices, *machines;
    char **recorded; /* of a trace: "hostN.KEY=VALUE", ending in NULL */
    const char *recorded_profile;
    size_t machine_count;
    size_t uses; /* by so many hosts so far */
};

bool add_like(struct options *options, char *value, struct errbuf *err)
{
    uint64_t host;
    char *given = xasprintf("%s", value);

    APPEND(options->likes, options->like_count, given);
    return (skip_host(&value, '=', &host, err) && (*value || set_error(err, "give a file"))) ||
           prefix_error(err, "--like");
}

static void read_trace(struct source *source, char *path, const char *profile)
{
    struct recorded_hosts hosts;
    struct merge merge;

    open_merged(&merge, &path, 1);
    recorded_hosts_read(&hosts, &merge);
    close_merged(&merge);
    if (!(source->recorded_profile = recorded_hosts_profile(&hosts)))
        die("--like: the trace %s shows no RDMA device", path);
    source->recorded = recorded_hosts_settings(&hosts, profile ?: source->recorded_profile);
    source->machine_count = hosts.count;
    recorded_hosts_free(&hosts);
}

/* `sources` is by host, and its first is for all. */
static void read_file(const struct options *options, char *given, struct source *sources)
{
    uint64_t host = 0;

    skip_host(&given, '=', &host, &(struct errbuf){0});
    if (host > options->config.host_count)
        die("--like names host%" PRIu64 ", but the last host is host%u", host,
            options->config.host_count);

    struct source *source = &sources[host];
    bool is_trace = file_starts_with(given, TRACE_MAGIC);

    if (source->recorded || (source->path && is_trace))
        die("--like: %s and %s are for the same hosts, and a trace cannot be combined with another "
            "file; give each its hostN=",
            source->path, given);
    source->path = source->path ?: given;
    protect_file(given, "the file of --like");
    if (is_trace)
        read_trace(source, given, options->profile);
    else
        paste_read(given, &source->devices);
}

/* What the recorded program was granted says nothing about another program's queues. */
static void add_recorded(struct like_settings *out, const struct source *source, size_t machine,
                         struct like_target target)
{
    char *prefix = xasprintf("host%zu.", machine + 1);

    if (!out->profile)
        APPEND(out->lines, out->count,
               xasprintf("host%u.profile=%s", target.host, source->recorded_profile));
    for (char **line = source->recorded; *line; line++) {
        if (!starts_with(*line, prefix))
            continue;

        char *path = xasprintf("%s", *line + strlen(prefix)), *value = split_at(path, "=");
        const char *key = strrchr(path, '.') ? strrchr(path, '.') + 1 : path;
        char *given = identity_take(out, key, value, target.host);

        if (!starts_with(key, "granted_") && !(target.is_copy && strcmp(key, "name") == 0) &&
            !(out->profile && strcmp(key, "profile") == 0))
            APPEND(out->lines, out->count, xasprintf("host%u.%s=%s", target.host, path, given));
        free(given);
        free(path);
    }
    free(prefix);
}

/* Host N is like a file's Nth machine. Hosts beyond those are like its last. */
static void add_host(struct like_settings *out, struct source *source, uint32_t host, bool is_only)
{
    size_t machine = MIN(host, source->machine_count) - 1;
    struct like_target target = {host, source->uses && host > source->machine_count,
                                 is_only && source->machine_count == 1};

    source->uses++;
    if (source->machine_count > 1 && !target.is_copy)
        like_note((struct origin){source->path}, "host%u is like machine %zu of the %zu in it",
                  host, machine + 1, source->machine_count);
    if (source->recorded)
        add_recorded(out, source, machine, target);
    else
        like_add_machine(out, &source->machines[machine], target);
}

static void source_free(struct source *source)
{
    for (size_t i = 0; source->machines && i < source->machine_count; i++)
        machine_free(&source->machines[i]);
    for (char **line = source->recorded; line && *line; line++)
        free(*line);
    free(source->machines);
    free(source->recorded);
}

/* Takes over `first`, and appends the array to it. */
static void put_before(char ***array, size_t *count, char **first, size_t first_count)
{
    for (size_t i = 0; i < *count; i++)
        APPEND(first, first_count, (*array)[i]);
    free(*array);
    *array = first;
    *count = first_count;
}

static void apply(struct options *options, struct like_settings *out)
{
    char **plan = NULL;
    size_t count = 0;

    for (size_t i = 0; i < out->count; i++)
        APPEND(plan, count, xasprintf("set %s", out->lines[i]));
    put_before(&options->config.plan, &options->config.plan_lines, plan, count);
    put_before(&options->settings, &options->setting_count, out->lines, out->count);
}

void like_expand(struct options *options)
{
    uint32_t hosts = options->config.host_count;
    struct like_settings out = {.profile = options->profile};
    bool has_own = false;

    if (!options->like_count)
        return;
    if (options->config.backend != BACKEND_SIM)
        die("--like shapes a simulation, so it does not go with --backend %s",
            backend_names[options->config.backend]);

    struct source *sources = xzalloc((hosts + 1) * sizeof(*sources));

    for (size_t i = 0; i < options->like_count; i++)
        read_file(options, options->likes[i], sources);
    for (struct source *source = sources; source <= sources + hosts; source++) {
        if (source->devices.count)
            source->machines = machines_from(&source->devices, &source->machine_count);
        for (size_t i = 0; source->machines && i < source->machine_count; i++)
            like_reserve(&out, &source->machines[i]);
        has_own |= source > sources && source->path;
    }
    for (uint32_t host = 1; host <= hosts; host++)
        if (sources[host].path || sources->path)
            add_host(&out, sources[host].path ? &sources[host] : sources, host, !has_own);
    if (sources->path && !sources->uses)
        like_note((struct origin){sources->path},
                  "not used, since each host has a file of its own");
    for (uint32_t i = 0; i <= hosts; i++)
        source_free(&sources[i]);
    free(sources);
    map_clear(&out.reserved);
    map_clear(&out.taken);
    apply(options, &out);
}
