#include "traces/merge.h"

#include "traces/causes.h"

enum number_space { NUMBER_PROCESS, NUMBER_THREAD, NUMBER_STACK };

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

static uint32_t next_thread_number(struct merge *merge, uint32_t host)
{
    uintptr_t number = (uintptr_t)map_get(&merge->threads_by_host, host) + 1;

    map_put(&merge->threads_by_host, host, (void *)number);
    return (uint32_t)number;
}

/* 0 stays 0. A single trace keeps its process and thread numbers. */
static uint32_t renumber(struct merge *merge, struct merge_source *source, enum number_space space,
                         uint32_t number)
{
    uint64_t key = (uint64_t)space << 32 | number;
    uint32_t merged = (uint32_t)(uintptr_t)map_get(&source->numbers, key);

    if (merged || !number)
        return merged;
    if (space == NUMBER_STACK)
        merged = stacks_import(merge->stacks, trace_stacks(source->reader), number);
    else if (merge->count == 1)
        return number;
    else if (space == NUMBER_PROCESS)
        merged = ++merge->processes;
    else
        merged = next_thread_number(merge, merge->event.host);
    if (merged)
        map_put(&source->numbers, key, (void *)(uintptr_t)merged);
    return merged;
}

/* An event about a process repeats its number in a field. */
static void renumber_pid_field(struct event *event)
{
    if (event->kind == EVENT_process_start)
        event->as_process_start.pid = event->process;
    else if (event->kind == EVENT_process_exec)
        event->as_process_exec.pid = event->process;
    else if (event->kind == EVENT_process_exit)
        event->as_process_exit.pid = event->process;
}

static struct merge_source *earliest(const struct merge *merge, bool respect_causes)
{
    struct merge_source *first = NULL;

    for (struct merge_source *source = merge->sources; source < merge->sources + merge->count;
         source++)
        if (source->next && (!first || time_of(source) < time_of(first)) &&
            !(respect_causes && causes_hold_back(merge, source)))
            first = source;
    return first;
}

const struct event *merge_next(struct merge *merge)
{
    struct event *event = &merge->event;

    if (merge->last)
        advance(merge->last);

    /* If every source waits for another, the pairing of QPs was wrong, and time alone decides. */
    struct merge_source *first = merge->last = earliest(merge, true) ?: earliest(merge, false);

    if (!first)
        return NULL;

    /* An event that was held back gets a later time. One slow call does not move its clock's
     * offset. */
    uint64_t time_ns = merge->count > 1 ? MAX(time_of(first), event->time_ns) : time_of(first);

    causes_note(first);
    first->count++;
    *event = *first->next;
    event->time_ns = time_ns;
    if (event->process && (!event->host || merge->renames_hosts))
        event->host = first->host;
    event->process = renumber(merge, first, NUMBER_PROCESS, event->process);
    event->thread = renumber(merge, first, NUMBER_THREAD, event->thread);
    event->stack = renumber(merge, first, NUMBER_STACK, event->stack);
    if (event->process)
        renumber_pid_field(event);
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
