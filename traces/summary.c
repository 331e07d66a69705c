#include "traces/summary.h"

#include <inttypes.h>

#include "traces/base/base.h"
#include "traces/base/map.h"
#include "traces/base/quote.h"
#include "traces/filter.h"
#include "traces/print.h"

enum {
    MAX_FACTS = 48,          /* lines of set-up for one host: about a screen */
    MAX_WORDS = 256,         /* of a command; the summary says if there are more */
    MAX_HOSTS_LISTED = 4096, /* more than a run can have; a damaged trace may name any number */
};

struct host_summary {
    uint32_t number, fact_count;
    char *facts[MAX_FACTS];
    char *words[MAX_WORDS + 1]; /* of its command; they end in NULL */
    size_t word_count;
    uint64_t counts[EVENT_KINDS], errors[EVENT_KINDS];
};

struct trace_summary {
    struct host_summary **hosts; /* in the order of their first events */
    size_t host_count;
    struct map by_number;
    uint64_t event_count, last_ns;
};

/* Whether events of this kind are printed in full, and not counted. */
static bool is_fact(uint32_t kind)
{
    switch (kind) {
    case EVENT_memlock:
    case EVENT_library:
    case EVENT_machine:
    case EVENT_kernel:
    case EVENT_folder:
    case EVENT_variable:
    case EVENT_forked:
    case EVENT_unseen:
    case EVENT_crash:
    case EVENT_blocked:
    case EVENT_gap:
    case EVENT_device:
    case EVENT_firmware:
    case EVENT_port:
    case EVENT_gid:
    case EVENT_process_exec:
    case EVENT_host_ended:
        return true;
    default:
        return false;
    }
}

struct trace_summary *trace_summary_new(void)
{
    return NEW(struct trace_summary);
}

void trace_summary_free(struct trace_summary *summary)
{
    for (size_t i = 0; i < summary->host_count; i++) {
        struct host_summary *host = summary->hosts[i];

        for (uint32_t fact = 0; fact < host->fact_count; fact++)
            free(host->facts[fact]);
        for (size_t word = 0; word < host->word_count; word++)
            free(host->words[word]);
        free(host);
    }
    free(summary->hosts);
    map_clear(&summary->by_number);
    free(summary);
}

void trace_summary_add(struct trace_summary *summary, const struct event *event)
{
    struct host_summary *host = map_get(&summary->by_number, event->host);
    size_t length;

    summary->event_count++;
    summary->last_ns = event->time_ns;
    if (!host && summary->host_count == MAX_HOSTS_LISTED)
        return;
    if (!host) {
        map_put(&summary->by_number, event->host, host = NEW(struct host_summary));
        host->number = event->host;
        APPEND(summary->hosts, summary->host_count, host);
    }
    host->counts[event->kind]++;
    host->errors[event->kind] += event_is_error(event);
    if (event->kind == EVENT_argument && AS(argument, event)->index == host->word_count &&
        host->word_count < MAX_WORDS)
        host->words[host->word_count++] = xasprintf("%s", event->text ?: "");

    /* The exit of a run's process is no news: its host_ended follows. */
    FILE *line =
        (is_fact(event->kind) || (event->kind == EVENT_process_exit && host->word_count)) &&
                host->fact_count < MAX_FACTS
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

/* A bare preload records its arguments as events. A run has them in the header's `command`. */
static void print_command(FILE *out, const struct host_summary *host, const json_t *command)
{
    char **from_header = xzalloc((json_array_size(command) + 1) * sizeof(char *));

    for (size_t i = 0; i < json_array_size(command); i++)
        from_header[i] = json_bytes(json_array_get(command, i)) ?: xasprintf("?");

    char *line = shell_command(host->word_count ? host->words : from_header);

    if (*line)
        fprintf(out, "  command %s\n", line);
    if (host->word_count == MAX_WORDS && host->counts[EVENT_argument] > MAX_WORDS)
        fputs("  show --kind argument has the rest of the command\n", out);
    for (char **word = from_header; *word; word++)
        free(*word);
    free(from_header);
    free(line);
}

static void print_host(FILE *out, const struct host_summary *host, const json_t *command)
{
    fprintf(out, "\nhost%u\n", host->number);
    print_command(out, host, command);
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

void trace_summary_print(const struct trace_summary *summary, FILE *out, const json_t *header,
                         const json_t *result)
{
    const json_t *plan = json_object_get(header, "plan");

    fprintf(out, "%" PRIu64 " events in %.6f s\n", summary->event_count,
            (double)summary->last_ns / SECOND);
    print_text(out, "recorded by rdmasim ", json_string_value(json_object_get(header, "rdmasim")));
    print_text(out, "backend ", json_string_value(json_object_get(header, "backend")));
    print_text(out, "kernel ", json_string_value(json_object_get(header, "kernel")));
    print_text(out, "verdict ", json_string_value(json_object_get(result, "verdict")));
    for (size_t i = 0; i < json_array_size(plan); i++)
        print_text(out, "option ", json_string_value(json_array_get(plan, i)));
    for (size_t i = 0; i < summary->host_count; i++)
        if (summary->hosts[i]->number)
            print_host(
                out, summary->hosts[i],
                json_array_get(json_object_get(header, "commands"), summary->hosts[i]->number - 1));
}
