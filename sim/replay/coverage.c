#include "sim/replay/coverage.h"

#include "sim/replay/trace_files.h"
#include "traces/symbols.h"

/* More would fill the screen, and a damaged trace may have any number. */
enum { MAX_THREADS = 16 };

struct open_call {
    uint32_t thread, stack;
    char *name;
};

struct source_coverage {
    bool has_ended, has_unseen;
    size_t call_count;
    struct open_call calls[MAX_THREADS]; /* that have begun, and were their thread's last event */
};

struct coverage {
    const struct merge *merge;
    struct source_coverage *sources;
};

struct coverage *coverage_new(const struct merge *merge)
{
    struct coverage *coverage = NEW(struct coverage);

    *coverage = (struct coverage){merge, xzalloc(merge->count * sizeof(*coverage->sources))};
    return coverage;
}

void coverage_add(struct coverage *coverage, const struct event *event)
{
    struct source_coverage *source =
        &coverage->sources[coverage->merge->last - coverage->merge->sources];

    source->has_ended |= event->kind == EVENT_process_exit || event->kind == EVENT_crash;
    source->has_unseen |= event->kind == EVENT_unseen;
    for (size_t i = 0; i < source->call_count; i++) {
        if (source->calls[i].thread == event->thread) {
            free(source->calls[i].name);
            source->calls[i] = source->calls[--source->call_count];
            break;
        }
    }
    if ((event->kind == EVENT_call_begun || event->kind == EVENT_blocked) &&
        source->call_count < MAX_THREADS)
        source->calls[source->call_count++] =
            (struct open_call){event->thread, event->stack, xasprintf("%s", event->text ?: "?")};
}

static void report_no_ending(const struct source_coverage *source, const char *path,
                             struct stacks *stacks)
{
    log_msg("%s does not say how its process ended: it was killed, or it still runs", path);
    for (const struct open_call *call = source->calls; call < source->calls + source->call_count;
         call++) {
        const char *site = stack_site(stacks, call->stack);

        log_msg("  its thread %u never returned from %s%s%s", call->thread, call->name,
                site ? " at " : "", site ?: "");
    }
}

enum coverage_level coverage_report(struct coverage *coverage)
{
    const struct merge *merge = coverage->merge;
    enum coverage_level level = COVERAGE_WHOLE;

    for (size_t i = 0; i < merge->count; i++) {
        const struct merge_source *file = &merge->sources[i];
        struct source_coverage *source = &coverage->sources[i];

        if (!file->count || source_is_cut_short(file)) {
            level = COVERAGE_BROKEN;
        } else if (!source->has_ended && trace_is_of(file->reader, BACKEND_BARE)) {
            report_no_ending(source, file->path, merge->stacks);
            level = MAX(level, COVERAGE_PARTIAL);
        }
        if (source->has_unseen) {
            log_msg(
                "%s lacks what the recorder could not see; `rdmasim show --kind unseen` lists it",
                file->path);
            level = MAX(level, COVERAGE_PARTIAL);
        }
        for (size_t j = 0; j < source->call_count; j++)
            free(source->calls[j].name);
    }
    free(coverage->sources);
    free(coverage);
    return level;
}
