/*
 * The Trace Event format, which ui.perfetto.dev opens. A host is a process. Work requests overlap,
 * so they are async slices, and a flow arrow leads from a message's post to its receipt.
 */
#include <inttypes.h>

#include "traces/export/export.h"
#include "traces/names.h"
#include "traces/print.h"
#include "traces/symbols.h"

/* A track's ID is global, while threads are numbered per host. */
enum { TRACKS_PER_HOST = 100000 };

struct perfetto_export {
    FILE *out;
    struct stacks *stacks;
    struct map named_tracks;
    bool has_events;
};

/* Leaves the entry's object open. `phase` is the format's one-letter type of event. */
static FILE *begin_entry(struct perfetto_export *perfetto, char phase, const char *category,
                         const char *name, struct event_location at)
{
    FILE *out = perfetto->out;

    fprintf(out,
            "%s\n{\"ph\":\"%c\",\"cat\":\"%s\",\"ts\":%" PRIu64 ".%03" PRIu64
            ",\"pid\":%u,\"tid\":%" PRIu64 ",\"name\":",
            perfetto->has_events ? "," : "", phase, category, at.time_ns / MICROSECOND,
            at.time_ns % MICROSECOND, at.host, (uint64_t)at.host * TRACKS_PER_HOST + at.thread);
    print_json_string(out, name);
    perfetto->has_events = true;
    return out;
}

static void *begin(FILE *out, struct stacks *stacks)
{
    struct perfetto_export *perfetto = NEW(struct perfetto_export);

    *perfetto = (struct perfetto_export){.out = out, .stacks = stacks};
    fputs("{\"displayTimeUnit\":\"ns\",\"traceEvents\":[", out);
    return perfetto;
}

static void name_track(struct perfetto_export *perfetto, struct event_location at)
{
    uint64_t key = (uint64_t)at.host << 32 | at.thread;

    if (map_get(&perfetto->named_tracks, key))
        return;
    map_put(&perfetto->named_tracks, key, perfetto);
    fprintf(begin_entry(perfetto, 'M', "", "process_name", at), ",\"args\":{\"name\":\"host%u\"}}",
            at.host);

    FILE *out = begin_entry(perfetto, 'M', "", "thread_name", at);

    if (at.thread)
        fprintf(out, ",\"args\":{\"name\":\"thread %u\"}}", at.thread);
    else
        fputs(",\"args\":{\"name\":\"device\"}}", out);
}

static void add(void *self, const struct event *event, uint64_t number)
{
    struct perfetto_export *perfetto = self;
    struct event_location at = {number, event->time_ns, event->host, event->stack, event->thread};
    const char *name =
        event->kind == EVENT_packet ? event->text ?: "" : event_rows[event->kind].name;
    FILE *out = perfetto->out;

    name_track(perfetto, at);
    if (event->kind < CALL_KINDS)
        fputs(",\"dur\":0.0", begin_entry(perfetto, 'X', "call", name, at));
    else if (event->kind == EVENT_fault)
        fputs(",\"s\":\"g\"", begin_entry(perfetto, 'i', "fault", name, at));
    else
        fputs(",\"s\":\"t\"", begin_entry(perfetto, 'i', "event", name, at));
    fputs(",\"args\":{", out);
    if (fields_print_json(out, event, true))
        fputc(',', out);
    fprintf(out, "\"number\":%" PRIu64 ",\"site\":", number);
    print_json_string(out, stack_site(perfetto->stacks, event->stack));
    fputs("}}", out);
}

static void completed(void *self, const struct completed_wr *wr)
{
    struct perfetto_export *perfetto = self;
    const char *name = wr->receive ? "RECEIVE" : name_of("wr", wr->opcode);
    uint64_t id = wr->posted.event;

    fprintf(begin_entry(perfetto, 'b', "work", name, wr->posted),
            ",\"id\":%" PRIu64 ",\"args\":{\"qp\":%u,\"length\":%" PRIu64 "}}", id, wr->qp,
            wr->length);
    fprintf(begin_entry(perfetto, 'e', "work", name, wr->polled),
            ",\"id\":%" PRIu64 ",\"args\":{\"status\":\"%s\"}}", id, name_of("status", wr->status));
    if (!wr->sent.posted.event)
        return;
    fprintf(begin_entry(perfetto, 's', "message", "message", wr->sent.posted),
            ",\"id\":%" PRIu64 "}", id);
    fprintf(begin_entry(perfetto, 'f', "message", "message", wr->polled),
            ",\"id\":%" PRIu64 ",\"bp\":\"e\"}", id);
}

static bool end(void *self, const json_t *findings)
{
    struct perfetto_export *perfetto = self;
    FILE *out = perfetto->out;
    const json_t *finding;
    size_t index;

    json_array_foreach (findings, index, finding) {
        const char *kind = json_string_value(json_object_get(finding, "kind"));
        struct event_location at = {
            .time_ns = (uint64_t)json_integer_value(json_object_get(finding, "time_ns"))};

        fputs(",\"s\":\"g\",\"args\":", begin_entry(perfetto, 'i', "finding", kind, at));
        json_dumpf(finding, out, JSON_COMPACT | JSON_ENSURE_ASCII);
        fputc('}', out);
    }
    fputs("\n]}\n", out);
    map_clear(&perfetto->named_tracks);
    free(perfetto);
    return close_output(out);
}

const struct export_format perfetto_format = {"perfetto", begin, add, completed, end};
