/* One page that needs nothing else: page.html, and then the events and the findings as data. */
#include <string.h>

#include "traces/export/export.h"
#include "traces/filter.h"
#include "traces/print.h"
#include "traces/symbols.h"

enum { MAX_ROWS = 1200000 };                              /* a browser cannot scroll much further */
enum { MARK_ERROR = 1, MARK_FAULT = 2, MARK_PACKET = 4 }; /* page.html has the same values */

extern const char page_html[];

struct html_export {
    FILE *out;
    struct stacks *stacks;
    uint64_t rows;
    uint64_t sent_event; /* the post whose message the next completion received, or 0 */
    bool has_packets;    /* then the packets have the arrows, and the completions have none */
};

/* With no '<' in it, nothing in the data can end its element. */
static void put_json(FILE *out, const json_t *json)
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

static void *begin(FILE *out, struct stacks *stacks)
{
    struct html_export *html = NEW(struct html_export);

    *html = (struct html_export){.out = out, .stacks = stacks};
    fprintf(out, "%s<script type=\"application/json\" id=\"events\">[", page_html);
    return html;
}

static void completed(void *self, const struct completed_wr *wr)
{
    struct html_export *html = self;

    html->sent_event = html->has_packets ? 0 : wr->sent.posted.event;
}

static void add(void *self, const struct event *event, uint64_t number)
{
    struct html_export *html = self;
    bool is_packet = event->kind == EVENT_packet;
    const char *site = stack_site(html->stacks, event->stack);
    char *text;
    size_t length;

    if (event->kind == EVENT_cm_message)
        return;

    FILE *line = open_memstream(&text, &length);

    if (!line)
        die("out of memory");
    fields_print(line, event);
    fclose(line);
    html->has_packets |= is_packet;

    json_t *row = json_pack("[I I I I s o i I I]", (json_int_t)number, (json_int_t)event->time_ns,
                            (json_int_t)event->host, (json_int_t)event->thread, text,
                            json_escaped(site ?: ""),
                            event_is_error(event) * MARK_ERROR |
                                (event->kind == EVENT_fault) * MARK_FAULT | is_packet * MARK_PACKET,
                            (json_int_t)(is_packet ? AS(packet, event)->to : 0),
                            (json_int_t)(event->kind == EVENT_ibv_poll_cq ? html->sent_event : 0));

    fputs(html->rows++ ? ",\n" : "\n", html->out);
    put_json(html->out, row);
    json_decref(row);
    free(text);
    html->sent_event = 0;
}

static bool end(void *self, const json_t *findings)
{
    FILE *out = ((struct html_export *)self)->out;

    free(self);
    fputs("]</script>\n<script type=\"application/json\" id=\"found\">", out);
    put_json(out, findings);
    fputs("</script>\n</html>\n", out);
    return close_output(out);
}

const struct export_format html_format = {"html", begin, add, completed, end, MAX_ROWS};
