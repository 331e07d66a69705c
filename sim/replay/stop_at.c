/* --stop-at: translates an event's number, or the first finding, into a call of one thread. */
#include <inttypes.h>

#include "sim/replay/replay.h"
#include "sim/replay/trace_files.h"

uint64_t event_of_first_finding(char *path, const struct suppression *suppressions,
                                size_t suppression_count)
{
    struct merge merge;
    uint64_t event_count;
    size_t count;

    open_merged(&merge, &path, 1);

    struct checks *checks =
        check_all_events(&merge, suppressions, suppression_count, NULL, &event_count);

    checks_conclude(checks);

    struct finding *const *findings = checks_findings(checks, &count);

    if (!count || !findings[0]->at.event)
        die("--stop-at finding: the trace has none");

    uint64_t number = findings[0]->at.event;

    log_msg("the first finding is %s, at event %" PRIu64, check_kinds[findings[0]->kind].name,
            number);
    checks_free(checks);
    merge_close(&merge);
    return number;
}

/* A copy of the event, without its text. */
static struct event find_event(const char *path, uint64_t wanted)
{
    struct trace_reader *reader = open_trace(path);
    const struct event *event;
    uint64_t count = 0;

    assert(wanted);
    do {
        if (trace_read(reader, &event) != TRACE_EVENT)
            die("--stop-at %" PRIu64 ": the trace has %" PRIu64 " events", wanted, count);
    } while (++count < wanted);

    struct event copy = *event;

    copy.text = NULL;
    trace_reader_close(reader);
    return copy;
}

void replay_set_stop(struct run_config *config, const char *path, uint64_t event_number)
{
    struct event target = find_event(path, event_number);
    struct trace_reader *reader = open_trace(path);
    const struct event *event;

    config->debug_host = config->debug_host ?: target.host;
    config->stop = (struct debug_stop){
        .process = target.process, .thread = target.thread, .kind = target.kind};
    /* A watched buffer faults, which would stop gdb. But only a watch gives an observation. */
    config->watch_budget = is_observation(&target) ? UINT64_MAX : 0;
    for (uint64_t number = 0; number < event_number && trace_read(reader, &event) == TRACE_EVENT;
         number++) {
        config->stop.number += !is_observation(event);
        config->stop.count += event->kind == target.kind && event->host == target.host &&
                              event->thread == target.thread;
    }
    /* A thread can stop itself only at an event that it makes. Otherwise the supervisor stops it.
     */
    if (target.host != config->debug_host || target.kind >= PRELOAD_KINDS)
        config->stop.count = 0;
    trace_reader_close(reader);
}
