/* `rdmasim diff`. */
#include "traces/diff.h"

#include <string.h>

#include "sim/cli/cli.h"
#include "traces/print.h"

enum { CONTEXT_LINES = 3 };

/* The event with that number, after the last few that its thread had. */
static void print_side(FILE *out, struct side_of_diff side, const struct parting *parting,
                       uint64_t wanted, bool with_context)
{
    char *earlier[CONTEXT_LINES] = {NULL};
    const struct event *event;
    struct merge merge;
    uint64_t number = 0, count = 0;
    size_t length;

    open_merged(&merge, side.paths, side.count);
    while ((event = merge_next(&merge)) && ++number != wanted) {
        if (!with_context || event->host != parting->host || event->thread != parting->thread ||
            !event_essence(event))
            continue;
        free(earlier[count % CONTEXT_LINES]);

        FILE *line = open_memstream(&earlier[count++ % CONTEXT_LINES], &length);

        if (!line)
            die("out of memory");
        event_print(line, merge.stacks, number, event);
        fclose(line);
    }
    for (size_t i = 0; i < CONTEXT_LINES; free(earlier[(count + i++) % CONTEXT_LINES]))
        if (earlier[(count + i) % CONTEXT_LINES])
            fprintf(out, "  %s", earlier[(count + i) % CONTEXT_LINES]);
    fputs(with_context ? "- " : "+ ", out);
    if (event)
        event_print(out, merge.stacks, number, event);
    else
        fputs("nothing more\n", out);
    merge_close(&merge);
}

static bool are_equal(const struct event *a, const struct event *b)
{
    return a->kind == b->kind && a->time_ns == b->time_ns && a->host == b->host &&
           a->thread == b->thread && memcmp(a->fields, b->fields, sizeof(a->fields)) == 0 &&
           strcmp(a->text ?: "", b->text ?: "") == 0;
}

static bool find_any_difference(struct merge runs[2], struct parting *parting)
{
    const struct event *events[2];

    *parting = (struct parting){.host = UINT32_MAX};
    do {
        for (size_t i = 0; i < 2; i++)
            while (parting->numbers[i]++,
                   (events[i] = merge_next(&runs[i])) && is_observation(events[i]))
                continue;
    } while (events[0] && events[1] && are_equal(events[0], events[1]));
    return events[0] || events[1];
}

bool print_difference(FILE *out, const struct side_of_diff sides[2], bool exactly)
{
    struct merge runs[2];
    struct parting parting;
    bool in_deeds = false, differ = false;

    for (int pass = 0; pass <= exactly && !differ; pass++) {
        for (size_t i = 0; i < 2; i++)
            open_merged(&runs[i], sides[i].paths, sides[i].count);
        differ = pass ? find_any_difference(runs, &parting)
                      : (in_deeds = diff_find(runs, exactly, &parting));
        for (size_t i = 0; i < 2; i++)
            (pass ? merge_close : close_merged)(&runs[i]);
    }
    if (!differ)
        return false;
    fprintf(out, "--- %s\n+++ %s\n", sides[0].name, sides[1].name);
    if (!in_deeds)
        fputs(
            "Each thread did the same in both. They first differ in timing, addresses or output:\n",
            out);
    else if (parting.thread)
        fprintf(out, "They part in thread %u of host%u:\n", parting.thread, parting.host);
    else
        fprintf(out, "They part on host%u:\n", parting.host);
    for (size_t i = 0; i < 2; i++)
        print_side(out, sides[i], &parting, parting.numbers[i], !i);
    return true;
}

int diff_main(char **words)
{
    struct options options = default_options(FOR_DIFF);
    size_t count;
    char **paths = read_paths(&options, words, &count);

    if (count != 2)
        die("give two traces: rdmasim diff GOOD BAD");
    require_files(paths, count, "diff");

    bool differ = print_difference(
        stdout, (struct side_of_diff[]){{paths[0], paths, 1}, {paths[1], paths + 1, 1}}, true);

    if (!differ)
        puts("The traces have the same events.");
    free(paths);
    return differ ? EXIT_PROGRAMS_FAILED : EXIT_PASS;
}
