/* Findings as text and as JSON. */
#include <inttypes.h>

#include "traces/checks/phrases.h"
#include "traces/print.h"
#include "traces/symbols.h"

/* What a terminal shows. The JSON has every frame, and every finding that was kept. */
enum { MAX_OF_A_KIND_SHOWN = 5 };

/* By severity: for a finding's first location, and for its others. Notes must not bury the cause.
 */
static const size_t frames_shown[SEVERITIES][2] = {{8, 5}, {6, 3}, {3, 2}};

static char *message_of(const struct finding *finding)
{
    char *text = xasprintf("%s", finding->what);

    if (finding->flushed)
        str_appendf(&text, "; %" PRIu64 " later request%s flushed", finding->flushed,
                    finding->flushed == 1 ? " was" : "s were");
    if (finding->lost_ns)
        str_appendf(&text, "; that cost %s%s", time_text(finding->lost_ns),
                    finding->count > 1 ? " in all" : "");
    str_appendf(&text, ".%s", finding->why ?: "");
    return text;
}

static void print_related(FILE *out, const struct checks *checks, const struct finding *finding,
                          const struct related_location *related)
{
    char *const *lines = stack_lines(checks->config.stacks, related->at.stack);
    const char *thread = model_thread_name(checks, related->at.host, related->at.thread);
    char *label = xasprintf("%s at", related->label);
    size_t most = frames_shown[finding->kind == CHECK_CRASH ? SEVERITY_ERROR : finding->severity]
                              [related != finding->related];

    for (size_t i = 0; lines[i] && i < most; i++) {
        fprintf(out, "  %-18s ", i ? "  from" : label);
        print_escaped(out, lines[i]);
        if (!i && thread) {
            fputs(" in thread ", out);
            print_escaped(out, thread);
        }
        if (!i && related->at.host != finding->at.host)
            fprintf(out, " on host%u", related->at.host);
        if (!i && related->at.event != finding->at.event)
            fprintf(out, " (event %" PRIu64 ")", related->at.event);
        fputc('\n', out);
    }
    free(label);
}

static void print_other_hosts(FILE *out, const struct checks *checks, const struct finding *finding)
{
    size_t count, others = 0;
    struct finding *const *all = checks_findings(checks, &count);

    for (size_t i = 0; i < count; i++) {
        if (all[i]->same_as != finding || others++ >= MAX_OF_A_KIND_SHOWN)
            continue;
        fprintf(out, "  The same on host%u, at event %" PRIu64, all[i]->at.host, all[i]->at.event);
        if (all[i]->count > 1)
            fprintf(out, ", %" PRIu64 " times", all[i]->count);
        fputs(".\n", out);
    }
    if (others > MAX_OF_A_KIND_SHOWN)
        fprintf(out, "  And on %s.\n", counted(others - MAX_OF_A_KIND_SHOWN, "more host"));
}

static void print_finding(FILE *out, const struct checks *checks, const struct finding *finding)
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
    for (size_t i = 0; i < finding->related_count; i++)
        print_related(out, checks, finding, &finding->related[i]);
    print_other_hosts(out, checks, finding);
    if (*check_kinds[finding->kind].remedy)
        fprintf(out, "  %s\n", check_kinds[finding->kind].remedy);
    free(message);
}

void checks_print(const struct checks *checks, FILE *out, bool with_notes)
{
    size_t count, shown[CHECKS] = {0}, suppressed = 0;
    uint64_t left_out = with_notes ? checks->findings.left_out : 0;
    struct finding *const *all = checks_findings(checks, &count);

    for (size_t i = 0; i < count; i++) {
        suppressed += all[i]->suppressed;
        if (all[i]->suppressed || !all[i]->count || all[i]->same_as ||
            (all[i]->severity == SEVERITY_NOTE && !with_notes))
            continue;
        if (shown[all[i]->kind]++ < MAX_OF_A_KIND_SHOWN)
            print_finding(out, checks, all[i]);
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

static json_t *finding_json(const struct checks *checks, const struct finding *finding)
{
    struct stacks *stacks = checks->config.stacks;
    const char *remedy = check_kinds[finding->kind].remedy;
    char *message = message_of(finding);
    json_t *history = json_array();

    str_appendf(&message, "%s%s", *remedy ? "\n" : "", remedy);
    for (const struct related_location *related = finding->related;
         related < finding->related + finding->related_count; related++) {
        const char *thread = model_thread_name(checks, related->at.host, related->at.thread);

        json_array_append_new(
            history, json_pack("{ss so sI so so}", "what", related->label, "host",
                               host_json(related->at.host), "event", (json_int_t)related->at.event,
                               "stack", stack_json(stacks, related->at.stack), "thread_name",
                               thread ? json_escaped(thread) : json_null()));
    }

    json_t *json = json_pack(
        "{ss ss so so so so sI sI sI sb sb}", "kind", check_kinds[finding->kind].name, "severity",
        severity_names[finding->severity], "host", host_json(finding->at.host), "message",
        json_escaped(message), "stack", stack_json(stacks, finding->related[0].at.stack), "history",
        history, "event", (json_int_t)finding->at.event, "time_ns", (json_int_t)finding->at.time_ns,
        "count", (json_int_t)finding->count, "cause", finding == checks_cause(checks), "promoted",
        finding->promoted);

    if (finding->same_as)
        json_object_set_new(json, "same_as",
                            json_pack("{so sI}", "host", host_json(finding->same_as->at.host),
                                      "event", (json_int_t)finding->same_as->at.event));
    free(message);
    return json;
}

json_t *checks_json(const struct checks *checks)
{
    json_t *array = json_array();
    size_t count;
    struct finding *const *all = checks_findings(checks, &count);

    for (size_t i = 0; i < count; i++)
        if (all[i]->count && !all[i]->suppressed)
            json_array_append_new(array, finding_json(checks, all[i]));
    return array;
}
