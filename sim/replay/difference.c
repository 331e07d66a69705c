#include "sim/replay/difference.h"

#include "sim/replay/trace_files.h"
#include "traces/base/quote.h"
#include "traces/diff.h"
#include "traces/fields.h"
#include "traces/filter.h"
#include "traces/print.h"

/* As many as diff -u shows. */
enum { CONTEXT_LINES = 3 };

static char *event_line(struct stacks *stacks, uint64_t number, const struct event *event)
{
    char *text = NULL;
    size_t length;
    FILE *stream = open_memstream(&text, &length);

    if (!stream)
        die("out of memory");
    event_print(stream, stacks, number, event);
    fclose(stream);
    return text;
}

/* Prints one side's differing event. The first side also shows its thread's events before that. */
static void print_side(FILE *out, const struct diff_side sides[2], size_t side,
                       const struct divergence *where)
{
    char *context[CONTEXT_LINES] = {NULL}; /* a ring */
    const struct event *event;
    struct merge merge;
    uint64_t number = 0, count = 0;

    open_as_hosts(&merge, sides[side].paths, sides[side].count, sides[side].hosts);
    while ((event = merge_next(&merge)) && ++number != where->numbers[side]) {
        if (side || event->host != where->host || event->thread != where->thread ||
            !event_essence(event))
            continue;
        free(context[count % CONTEXT_LINES]);
        context[count++ % CONTEXT_LINES] = event_line(merge.stacks, number, event);
    }
    for (size_t i = 0; i < CONTEXT_LINES; i++) {
        char *line = context[(count + i) % CONTEXT_LINES];

        if (line)
            fprintf(out, "  %s", line);
        free(line);
    }
    fputs(side ? "+ " : "- ", out);
    if (event)
        event_print(out, merge.stacks, number, event);
    else
        fputs("nothing more\n", out);
    merge_close(&merge);
}

static void open_both(struct merge runs[2], const struct diff_side sides[2])
{
    for (size_t i = 0; i < 2; i++)
        open_as_hosts(&runs[i], sides[i].paths, sides[i].count, sides[i].hosts);
}

static bool find_in_calls(const struct diff_side sides[2], bool with_faults,
                          struct divergence *where)
{
    struct merge runs[2];

    open_both(runs, sides);

    bool found = diff_find(runs, with_faults, where);

    close_merged(&runs[0]);
    close_merged(&runs[1]);
    return found;
}

static bool events_are_equal(const struct event *a, const struct event *b)
{
    return a->kind == b->kind && a->time_ns == b->time_ns && a->host == b->host &&
           a->thread == b->thread && event_fields_equal(a, b) &&
           strcmp(a->text ?: "", b->text ?: "") == 0;
}

/* Observations are skipped, since they depend on --watch and are no part of the run. */
static bool find_in_any_field(const struct diff_side sides[2], struct divergence *where)
{
    const struct event *events[2];
    struct merge runs[2];

    *where = (struct divergence){.host = UINT32_MAX}; /* no thread's events are shown as context */
    open_both(runs, sides);
    do {
        for (size_t i = 0; i < 2; i++) {
            do {
                where->numbers[i]++;
                events[i] = merge_next(&runs[i]);
            } while (events[i] && is_observation(events[i]));
        }
    } while (events[0] && events[1] && events_are_equal(events[0], events[1]));

    bool found = events[0] || events[1];

    merge_close(&runs[0]);
    merge_close(&runs[1]);
    return found;
}

bool print_difference(FILE *out, const struct diff_side sides[2], enum diff_scope scope)
{
    struct divergence where;
    bool in_calls = find_in_calls(sides, scope == DIFF_EVERYTHING, &where);

    if (!in_calls && (scope == DIFF_CALLS || !find_in_any_field(sides, &where)))
        return false;
    for (size_t i = 0; i < 2; i++) {
        char *name = shell_word(sides[i].name, QUOTE_FOR_TERMINAL);

        fprintf(out, "%s %s\n", i ? "+++" : "---", name);
        free(name);
    }
    if (!in_calls)
        fputs(
            "Each thread did the same in both. They first differ in timing, addresses, devices or "
            "output:\n",
            out);
    else if (where.thread)
        fprintf(out, "They first differ in thread %u of host%u:\n", where.thread, where.host);
    else
        fprintf(out, "They first differ on host%u:\n", where.host);
    print_side(out, sides, 0, &where);
    print_side(out, sides, 1, &where);
    return true;
}
