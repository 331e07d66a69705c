#include "traces/summary.h"

#include <inttypes.h>

#include "traces/base/base.h"
#include "traces/base/map.h"
#include "traces/filter.h"
#include "traces/print.h"

enum { MOST_FACTS = 48, MOST_HOSTS_LISTED = 4096 };

static struct host_summary {
    uint32_t number, fact_count;
    char *facts[MOST_FACTS], *command;
    uint64_t counts[EVENT_KINDS], errors[EVENT_KINDS];
} * *summaries;

static size_t summary_count;
static struct map by_number;
static uint64_t total, last_ns;

static bool is_fact(uint32_t kind)
{
    return kind == EVENT_memlock || kind == EVENT_host_ended || kind == EVENT_process_exec ||
           (kind >= EVENT_library && kind <= EVENT_gid && kind != EVENT_argument &&
            kind != EVENT_clock);
}

void summary_add(const struct event *event)
{
    struct host_summary *host = map_get(&by_number, event->host);
    size_t length;

    total++;
    last_ns = event->time_ns;
    if (!host && summary_count == MOST_HOSTS_LISTED)
        return;
    if (!host) {
        map_put(&by_number, event->host, host = NEW(struct host_summary));
        host->number = event->host;
        APPEND(summaries, summary_count, host);
    }
    host->counts[event->kind]++;
    host->errors[event->kind] += event_is_error(event);
    if (event->kind == EVENT_argument && host->counts[event->kind] <= MOST_FACTS)
        str_appendf(&host->command, " %s", event->text ?: "");

    FILE *line = is_fact(event->kind) && host->fact_count < MOST_FACTS
                     ? open_memstream(&host->facts[host->fact_count++], &length)
                     : NULL;

    if (line) {
        fields_print(line, event);
        fclose(line);
    }
}

static void print_text(FILE *out, const char *label, const char *text)
{
    if (!text)
        return;
    fputs(label, out);
    print_escaped(out, text);
    fputc('\n', out);
}

static void print_host(FILE *out, struct host_summary *host, const json_t *command)
{
    for (size_t i = 0; !host->counts[EVENT_argument] && i < json_array_size(command); i++)
        str_appendf(&host->command, " %s", json_string_value(json_array_get(command, i)) ?: "?");
    fprintf(out, "\nhost%u\n", host->number);
    print_text(out, "  command", host->command);
    for (uint32_t i = 0; i < host->fact_count; i++)
        fprintf(out, "  %s\n", host->facts[i]);
    for (uint32_t kind = 0; kind < EVENT_KINDS; kind++) {
        if (!host->counts[kind] || is_fact(kind) || kind == EVENT_argument)
            continue;
        fprintf(out, "  %10" PRIu64 " %s", host->counts[kind], event_rows[kind].name);
        if (host->errors[kind])
            fprintf(out, ", %" PRIu64 " in error", host->errors[kind]);
        fputc('\n', out);
    }
}

void summary_print(FILE *out, const json_t *header, const json_t *result)
{
    const json_t *plan = json_object_get(header, "plan");

    fprintf(out, "%" PRIu64 " events in %.6f s\n", total, (double)last_ns / SECOND);
    print_text(out, "recorded by rdmasim ", json_string_value(json_object_get(header, "rdmasim")));
    print_text(out, "backend ", json_string_value(json_object_get(header, "backend")));
    print_text(out, "kernel ", json_string_value(json_object_get(header, "kernel")));
    print_text(out, "verdict ", json_string_value(json_object_get(result, "verdict")));
    for (size_t i = 0; i < json_array_size(plan); i++)
        print_text(out, "option ", json_string_value(json_array_get(plan, i)));
    for (size_t i = 0; i < summary_count; i++)
        if (summaries[i]->number)
            print_host(
                out, summaries[i],
                json_array_get(json_object_get(header, "commands"), summaries[i]->number - 1));
}
