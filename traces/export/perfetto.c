/*
 * The Trace Event format, which ui.perfetto.dev opens. A host is a process. Work requests overlap,
 * so they are async slices, and a flow arrow leads from a message's post to its receipt.
 */
#include "traces/export/export.h"
#include "traces/names.h"
#include "traces/print.h"

/* A track's ID is global, while threads are numbered per host. */
enum { TRACKS_PER_HOST = 100000 };

struct perfetto_export {
    FILE *out;
    struct stacks *stacks;
    struct map named_tracks;
    bool has_events;
};

/* `phase` is the format's one-letter type of event. This takes over `more`. */
static void put(struct perfetto_export *perfetto, const char *phase, const char *category,
                const char *name, struct event_location at, json_t *more)
{
    json_t *json =
        json_pack("{ss ss so sf sI sI}", "ph", phase, "cat", category, "name", json_escaped(name),
                  "ts", (double)at.time_ns / MICROSECOND, "pid", (json_int_t)at.host, "tid",
                  (json_int_t)at.host * TRACKS_PER_HOST + at.thread);

    json_object_update_new(json, more);
    fputs(perfetto->has_events ? ",\n" : "\n", perfetto->out);
    json_dumpf(json, perfetto->out, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));
    json_decref(json);
    perfetto->has_events = true;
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
    put(perfetto, "M", "", "process_name", at,
        json_pack("{s{so}}", "args", "name", json_sprintf("host%u", at.host)));
    put(perfetto, "M", "", "thread_name", at,
        json_pack("{s{so}}", "args", "name",
                  at.thread ? json_sprintf("thread %u", at.thread) : json_string("device")));
}

static void add(void *self, const struct event *event, uint64_t number)
{
    struct perfetto_export *perfetto = self;
    struct event_location at = {number, event->time_ns, event->host, event->stack, event->thread};
    json_t *json = event_json(perfetto->stacks, number, event),
           *args = json_object_get(json, "fields");
    bool is_call = event->kind < CALL_KINDS;

    name_track(perfetto, at);
    json_object_set(args, "number", json_object_get(json, "number"));
    json_object_set(args, "site", json_object_get(json, "site"));
    put(perfetto, is_call ? "X" : "i",
        event->kind == EVENT_fault ? "fault" : (is_call ? "call" : "event"),
        event->kind == EVENT_packet ? event->text ?: "" : event_rows[event->kind].name, at,
        is_call ? json_pack("{sO sf}", "args", args, "dur", 0.0)
                : json_pack("{sO ss}", "args", args, "s", event->kind == EVENT_fault ? "g" : "t"));
    json_decref(json);
}

static void completed(void *self, const struct completed_wr *wr)
{
    struct perfetto_export *perfetto = self;
    const char *name = wr->receive ? "RECEIVE" : name_of("wr", wr->opcode);
    json_int_t id = (json_int_t)wr->posted.event;

    put(perfetto, "b", "work", name, wr->posted,
        json_pack("{sI s{sI sI}}", "id", id, "args", "qp", (json_int_t)wr->qp, "length",
                  (json_int_t)wr->length));
    put(perfetto, "e", "work", name, wr->polled,
        json_pack("{sI s{ss}}", "id", id, "args", "status", name_of("status", wr->status)));
    if (!wr->sent.posted.event)
        return;
    put(perfetto, "s", "message", "message", wr->sent.posted, json_pack("{sI}", "id", id));
    put(perfetto, "f", "message", "message", wr->polled, json_pack("{sI ss}", "id", id, "bp", "e"));
}

static bool end(void *self, const json_t *findings)
{
    struct perfetto_export *perfetto = self;
    FILE *out = perfetto->out;
    const json_t *finding;
    size_t index;

    json_array_foreach (findings, index, finding)
        put(perfetto, "i", "finding", json_string_value(json_object_get(finding, "kind")),
            (struct event_location){
                .time_ns = (uint64_t)json_integer_value(json_object_get(finding, "time_ns"))},
            json_pack("{sO ss}", "args", finding, "s", "g"));
    fputs("\n]}\n", out);
    map_clear(&perfetto->named_tracks);
    free(perfetto);
    return close_output(out);
}

const struct export_format perfetto_format = {"perfetto", begin, add, completed, end};
