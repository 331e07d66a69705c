/* One page that needs nothing else: page.html, and then the events and the findings as data. */
#include <string.h>

#include "traces/export/export.h"
#include "traces/filter.h"
#include "traces/print.h"
#include "traces/symbols.h"

/* A browser cannot scroll much further. */
enum { MOST_ROWS = 1200000 };
enum { MARK_ERROR = 1, MARK_FAULT = 2, MARK_PACKET = 4 };

extern const char page_html[];

static FILE *out;
static struct stacks *stacks;
static uint64_t rows, sent_event;
static bool has_packets;

/* With no '<' in it, nothing in the data can end its element. */
static void put_json(const json_t *json)
{
    char *text = json_dumps(json, JSON_COMPACT | JSON_ENSURE_ASCII);

    for (const char *at = text ?: "null"; *at;) {
        at += fwrite(at, 1, strcspn(at, "<"), out);
        if (*at == '<' && *at++)
            fputs("\\u003c", out);
        if (ferror(out))
            break;
    }
    free(text);
}

static void begin(FILE *file, struct stacks *table)
{
    out = file;
    stacks = table;
    fprintf(out, "%s<script type=\"application/json\" id=\"events\">[", page_html);
}

static void completed(const struct completed *work)
{
    sent_event = has_packets ? 0 : work->sent.posted.event;
}

static void add(const struct event *event, uint64_t number)
{
    bool is_packet = event->kind == EVENT_packet;
    const char *site = stack_site(stacks, event->stack);
    char *text;
    size_t length;

    if (event->kind == EVENT_cm_message)
        return;
    if (rows == MOST_ROWS)
        die("a page can hold %d events; choose some with --events FIRST..LAST", MOST_ROWS);

    FILE *line = open_memstream(&text, &length);

    if (!line)
        die("out of memory");
    fields_print(line, event);
    fclose(line);
    has_packets |= is_packet;

    json_t *row = json_pack("[I I I I s o i I I]", (json_int_t)number, (json_int_t)event->time_ns,
                            (json_int_t)event->host, (json_int_t)event->thread, text,
                            json_escaped(site ?: ""),
                            event_is_error(event) * MARK_ERROR |
                                (event->kind == EVENT_fault) * MARK_FAULT | is_packet * MARK_PACKET,
                            (json_int_t)(is_packet ? AS(packet, event)->to : 0),
                            (json_int_t)(event->kind == EVENT_ibv_poll_cq ? sent_event : 0));

    fputs(rows++ ? ",\n" : "\n", out);
    put_json(row);
    json_decref(row);
    free(text);
    sent_event = 0;
}

static bool end(const json_t *findings)
{
    fputs("]</script>\n<script type=\"application/json\" id=\"found\">", out);
    put_json(findings);
    fputs("</script>\n</html>\n", out);
    return close_output(out);
}

const struct exporter html_exporter = {"html", begin, add, completed, end};
