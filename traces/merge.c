#include "traces/merge.h"

#include "traces/causes.h"

enum { PROCESS, THREAD, STACK };

static void advance(struct merge_source *source)
{
    if ((source->status = trace_read(source->reader, &source->next)) != TRACE_EVENT)
        source->next = NULL;
}

void merge_add(struct merge *merge, const char *path, struct trace_reader *reader)
{
    APPEND(merge->sources, merge->count, (struct merge_source){path, reader});
    advance(&merge->sources[merge->count - 1]);
    merge->sources[merge->count - 1].host = (uint32_t)merge->count;
}

static uint64_t time_of(const struct merge_source *source)
{
    return source->next->time_ns + source->offset_ns;
}

static uint32_t renumber(struct merge *merge, struct merge_source *source, uint64_t what,
                         uint32_t number)
{
    uintptr_t new = (uintptr_t)map_get(&source->numbers, what << 32 | number);

    if (new || !number)
        return (uint32_t) new;
    if (what == STACK)
        new = stacks_import(merge->stacks, trace_stacks(source->reader), number);
    else if (merge->count == 1)
        return number;
    else if (what == PROCESS)
        new = ++merge->processes;
    else
        map_put(&merge->threads_by_host, merge->event.host,
                (void *)(new = 1 + (uintptr_t)map_get(&merge->threads_by_host, merge->event.host)));
    if (new)
        map_put(&source->numbers, what << 32 | number, (void *)new);
    return (uint32_t) new;
}

static struct merge_source *earliest(const struct merge *merge, bool heed_causes)
{
    struct merge_source *first = NULL;

    for (struct merge_source *source = merge->sources; source < merge->sources + merge->count;
         source++)
        if (source->next && (!first || time_of(source) < time_of(first)) &&
            !(heed_causes && causes_hold_back(merge, source)))
            first = source;
    return first;
}

const struct event *merge_next(struct merge *merge)
{
    struct event *event = &merge->event;

    if (merge->last)
        advance(merge->last);

    struct merge_source *first = merge->last = earliest(merge, true) ?: earliest(merge, false);

    if (!first)
        return NULL;

    /* What was held back is shown late, and the clock is not blamed for one slow call. */
    uint64_t time_ns = merge->count > 1 ? MAX(time_of(first), event->time_ns) : time_of(first);

    causes_note(first);
    first->count++;
    *event = *first->next;
    event->time_ns = time_ns;
    event->host = event->host || !event->process ? event->host : first->host;
    event->process = renumber(merge, first, PROCESS, event->process);
    event->thread = renumber(merge, first, THREAD, event->thread);
    event->stack = renumber(merge, first, STACK, event->stack);
    if (event->kind >= EVENT_process_start && event->kind <= EVENT_process_exit && event->process)
        event->fields[0] = event->process;
    return event;
}

void merge_close(struct merge *merge)
{
    for (size_t i = 0; i < merge->count; i++) {
        trace_reader_close(merge->sources[i].reader);
        map_clear(&merge->sources[i].numbers);
        causes_free(&merge->sources[i]);
    }
    map_clear(&merge->threads_by_host);
    free(merge->sources);
    *merge = (struct merge){0};
}
