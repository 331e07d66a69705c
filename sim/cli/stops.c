/* Where --stop-at holds the program: from an event's number, or a finding, to a thread's call. */
#include "sim/cli/cli.h"

/* A finding that the device made is best seen from the program's latest part in it. */
static uint64_t event_of_finding(char **paths)
{
    struct merge merge;
    uint64_t number = 0, left_out;
    size_t count;

    open_merged(&merge, paths, 1);
    open_checks(&merge, NULL);
    for (const struct event *event; (event = merge_next(&merge));)
        checks_read(event, ++number);
    checks_finish();

    struct finding *const *all = findings_list(&count, &left_out);

    if (!count || !all[0]->at.event)
        die("--stop-at finding: the trace has none");
    log_msg("the first finding is %s, at event %lu", check_kinds[all[0]->kind].name,
            number = all[0]->at.event);
    checks_close();
    merge_close(&merge);
    return number;
}

static struct event event_numbered(const char *path, uint64_t wanted)
{
    struct trace_reader *reader = open_trace(path);
    const struct event *event = NULL;

    for (uint64_t number = 0; number < wanted; number++)
        if (trace_read(reader, &event) != TRACE_EVENT)
            die("--stop-at %lu: the trace has %lu events", wanted, number);

    struct event copy = event ? *event : (struct event){0};

    trace_reader_close(reader);
    return copy;
}

void find_stop(struct options *options, char **paths)
{
    struct run_config *wanted = &options->run;
    uint64_t last = options->stop_at == AT_FINDING ? event_of_finding(paths) : options->stop_at;
    struct event target = event_numbered(paths[0], last);
    struct trace_reader *reader = open_trace(paths[0]);
    const struct event *event;

    wanted->debug_host = wanted->debug_host ?: target.host;
    wanted->stop = (struct debug_stop){.thread = target.thread, .kind = target.kind};
    wanted->watch_budget = is_observation(&target) ? UINT64_MAX : 0;
    for (uint64_t number = 0; number < last && trace_read(reader, &event) == TRACE_EVENT;
         number++) {
        wanted->stop.number += !is_observation(event);
        wanted->stop.count += event->kind == target.kind && event->host == target.host &&
                              event->thread == target.thread;
    }
    if (target.host != wanted->debug_host || target.kind >= PRELOAD_KINDS)
        wanted->stop.count = 0;
    trace_reader_close(reader);
}
