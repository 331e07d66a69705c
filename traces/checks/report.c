/* Findings as text and as JSON. */
#include <inttypes.h>

#include "traces/checks/findings.h"
#include "traces/print.h"
#include "traces/symbols.h"

enum { MOST_FRAMES_SHOWN = 6, MOST_OF_A_KIND_SHOWN = 5 };

static char *message_of(const struct finding *finding)
{
    char *text = xasprintf("%s", finding->what);

    if (finding->flushed)
        str_appendf(&text, "; %" PRIu64 " later request%s flushed", finding->flushed,
                    finding->flushed == 1 ? " was" : "s were");
    str_appendf(&text, ".%s", finding->why ?: "");
    return text;
}

static void print_mark(FILE *out, struct stacks *stacks, const struct finding *finding,
                       const struct mark *at)
{
    char *const *lines = stack_lines(stacks, at->place.stack);
    char *label = xasprintf("%s at", at->label);

    for (size_t i = 0; lines[i] && i < MOST_FRAMES_SHOWN; i++) {
        fprintf(out, "  %-18s ", i ? "  from" : label);
        print_escaped(out, lines[i]);
        if (!i && at->place.host != finding->at.host)
            fprintf(out, " on host%u", at->place.host);
        if (!i && at->place.event != finding->at.event)
            fprintf(out, " (event %" PRIu64 ")", at->place.event);
        fputc('\n', out);
    }
    free(label);
}

static void print_finding(FILE *out, struct stacks *stacks, const struct finding *finding)
{
    char *message = message_of(finding), *rest = message;

    fprintf(out, "rdmasim: %s: %s", severity_names[finding->severity],
            check_kinds[finding->kind].name);
    if (finding->at.host)
        fprintf(out, " on host%u", finding->at.host);
    if (finding->at.event)
        fprintf(out, ", at event %" PRIu64 " (%" PRIu64 ".%06" PRIu64 " s)", finding->at.event,
                finding->at.time_ns / SECOND, finding->at.time_ns % SECOND / MICROSECOND);
    if (finding->count > 1)
        fprintf(out, ", %" PRIu64 " times", finding->count);
    for (char *line; (line = strsep(&rest, "\n"));) {
        fputs("\n  ", out);
        print_escaped(out, line);
    }
    fputc('\n', out);
    for (size_t i = 0; i < finding->mark_count; i++)
        print_mark(out, stacks, finding, &finding->marks[i]);
    if (*check_kinds[finding->kind].remedy)
        fprintf(out, "  %s\n", check_kinds[finding->kind].remedy);
    free(message);
}

void findings_print(FILE *out, struct stacks *stacks, bool with_notes)
{
    size_t count, shown[CHECKS] = {0}, suppressed = 0;
    uint64_t left_out;
    struct finding *const *all = findings_list(&count, &left_out);

    left_out *= with_notes;
    for (size_t i = 0; i < count; i++) {
        suppressed += all[i]->suppressed;
        if (all[i]->suppressed || !all[i]->count ||
            (all[i]->severity == SEVERITY_NOTE && !with_notes))
            continue;
        if (shown[all[i]->kind]++ < MOST_OF_A_KIND_SHOWN)
            print_finding(out, stacks, all[i]);
        else
            left_out++;
    }
    if (left_out)
        fprintf(out, "rdmasim: %" PRIu64 " more findings of these kinds are left out\n", left_out);
    if (suppressed)
        fprintf(out, "rdmasim: %zu finding%s suppressed\n", suppressed,
                suppressed == 1 ? " was" : "s were");
}

static json_t *stack_json(struct stacks *stacks, uint32_t number)
{
    json_t *array = json_array();

    for (char *const *line = stack_lines(stacks, number); *line; line++)
        json_array_append_new(array, json_escaped(*line));
    return array;
}

static json_t *finding_json(struct stacks *stacks, const struct finding *finding)
{
    const char *remedy = check_kinds[finding->kind].remedy;
    char *message = message_of(finding);
    json_t *history = json_array();

    str_appendf(&message, "%s%s", *remedy ? "\n" : "", remedy);
    for (const struct mark *at = finding->marks; at < finding->marks + finding->mark_count; at++)
        json_array_append_new(history, json_pack("{ss so sI so}", "what", at->label, "host",
                                                 host_json(at->place.host), "event",
                                                 (json_int_t)at->place.event, "stack",
                                                 stack_json(stacks, at->place.stack)));

    json_t *json = json_pack(
        "{ss ss so so so so sI sI sI sb sb}", "kind", check_kinds[finding->kind].name, "severity",
        severity_names[finding->severity], "host", host_json(finding->at.host), "message",
        json_escaped(message), "stack", stack_json(stacks, finding->marks[0].place.stack),
        "history", history, "event", (json_int_t)finding->at.event, "time_ns",
        (json_int_t)finding->at.time_ns, "count", (json_int_t)finding->count, "cause",
        finding == findings_cause(), "promoted", finding->promoted);

    free(message);
    return json;
}

json_t *findings_json(struct stacks *stacks)
{
    json_t *array = json_array();
    size_t count;
    uint64_t left_out;
    struct finding *const *all = findings_list(&count, &left_out);

    for (size_t i = 0; i < count; i++)
        if (all[i]->count && !all[i]->suppressed)
            json_array_append_new(array, finding_json(stacks, all[i]));
    return array;
}
