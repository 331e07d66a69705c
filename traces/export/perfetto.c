/*
 * The Trace Event format, which ui.perfetto.dev opens. A host is a process. Work requests overlap,
 * so they are async slices, and a flow arrow leads from a message's post to its receipt.
 */
#include "traces/export/export.h"
#include "traces/names.h"
#include "traces/print.h"

static FILE *out;
static struct stacks *stacks;
static struct map named;
static bool any;

static void put(const char *phase, const char *category, const char *name, struct place at,
                json_t *more)
{
    json_t *json = json_pack("{ss ss so sf sI sI}", "ph", phase, "cat", category, "name",
                             json_escaped(name), "ts", (double)at.time_ns / MICROSECOND, "pid",
                             (json_int_t)at.host, "tid", (json_int_t)at.host * 100000 + at.thread);

    json_object_update_new(json, more);
    fputs(any ? ",\n" : "\n", out);
    json_dumpf(json, out, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));
    json_decref(json);
    any = true;
}

static void begin(FILE *file, struct stacks *table)
{
    out = file;
    stacks = table;
    fputs("{\"displayTimeUnit\":\"ns\",\"traceEvents\":[", out);
}

static void name_track(struct place at)
{
    uint64_t key = (uint64_t)at.host << 32 | at.thread;

    if (map_get(&named, key))
        return;
    map_put(&named, key, &named);
    put("M", "", "process_name", at,
        json_pack("{s{so}}", "args", "name", json_sprintf("host%u", at.host)));
    put("M", "", "thread_name", at,
        json_pack("{s{so}}", "args", "name",
                  at.thread ? json_sprintf("thread %u", at.thread) : json_string("device")));
}

static void add(const struct event *event, uint64_t number)
{
    struct place at = {number, event->time_ns, event->host, event->stack, event->thread};
    json_t *json = event_json(stacks, number, event), *args = json_object_get(json, "fields");
    bool is_call = event->kind < CALL_KINDS;

    name_track(at);
    json_object_set(args, "number", json_object_get(json, "number"));
    json_object_set(args, "site", json_object_get(json, "site"));
    put(is_call ? "X" : "i", event->kind == EVENT_fault ? "fault" : (is_call ? "call" : "event"),
        event->kind == EVENT_packet ? event->text ?: "" : event_rows[event->kind].name, at,
        is_call ? json_pack("{sO sf}", "args", args, "dur", 0.0)
                : json_pack("{sO ss}", "args", args, "s", event->kind == EVENT_fault ? "g" : "t"));
    json_decref(json);
}

static void completed(const struct completed *work)
{
    const char *name = work->receive ? "RECEIVE" : name_of("wr", work->opcode);
    json_int_t id = (json_int_t)work->posted.event;

    put("b", "work", name, work->posted,
        json_pack("{sI s{sI sI}}", "id", id, "args", "qp", (json_int_t)work->qp, "length",
                  (json_int_t)work->length));
    put("e", "work", name, work->polled,
        json_pack("{sI s{ss}}", "id", id, "args", "status", name_of("status", work->status)));
    if (!work->sent.posted.event)
        return;
    put("s", "message", "message", work->sent.posted, json_pack("{sI}", "id", id));
    put("f", "message", "message", work->polled, json_pack("{sI ss}", "id", id, "bp", "e"));
}

static bool end(const json_t *findings)
{
    const json_t *finding;
    size_t index;

    json_array_foreach (findings, index, finding)
        put("i", "finding", json_string_value(json_object_get(finding, "kind")),
            (struct place){.time_ns =
                               (uint64_t)json_integer_value(json_object_get(finding, "time_ns"))},
            json_pack("{sO ss}", "args", finding, "s", "g"));
    fputs("\n]}\n", out);
    return close_output(out);
}

const struct exporter perfetto_exporter = {"perfetto", begin, add, completed, end};
