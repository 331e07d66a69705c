#include "sim/core/timeline.h"

static bool earlier(const struct timer *a, const struct timer *b)
{
    return a->due_ns != b->due_ns ? a->due_ns < b->due_ns : a->order < b->order;
}

static void put(struct timeline *timeline, size_t heap_index, struct timer *timer)
{
    timeline->heap[heap_index] = timer;
    timer->heap_index = heap_index;
}

static void settle(struct timeline *timeline, size_t heap_index, struct timer *timer)
{
    struct timer **heap = timeline->heap;

    for (; heap_index > 1 && earlier(timer, heap[heap_index / 2]); heap_index /= 2)
        put(timeline, heap_index, heap[heap_index / 2]);
    for (size_t child; (child = 2 * heap_index) <= timeline->count; heap_index = child) {
        if (child < timeline->count && earlier(heap[child + 1], heap[child]))
            child++;
        if (!earlier(heap[child], timer))
            break;
        put(timeline, heap_index, heap[child]);
    }
    put(timeline, heap_index, timer);
}

void timer_arm(struct timeline *timeline, struct timer *timer, uint64_t due_ns)
{
    timer_cancel(timeline, timer);
    if (due_ns == NEVER)
        return;
    if (timeline->count + 1 >= timeline->capacity) {
        timeline->capacity = MAX(64, 2 * timeline->capacity);
        timeline->heap = xrealloc(timeline->heap, timeline->capacity * sizeof(struct timer *));
    }
    timer->due_ns = MAX(due_ns, timeline->now_ns);
    timer->order = timeline->armings++;
    timeline->foreground += !timer->background;
    settle(timeline, ++timeline->count, timer);
}

void timer_cancel(struct timeline *timeline, struct timer *timer)
{
    if (!timer_armed(timer))
        return;

    struct timer *last = timeline->heap[timeline->count--];

    if (last != timer)
        settle(timeline, timer->heap_index, last);
    timer->heap_index = 0;
    timeline->foreground -= !timer->background;
}

uint64_t timeline_next(const struct timeline *timeline)
{
    return timeline->count ? timeline->heap[1]->due_ns : NEVER;
}

bool timeline_step(struct timeline *timeline)
{
    if (!timeline->count)
        return false;

    struct timer *timer = timeline->heap[1];

    timer_cancel(timeline, timer);
    timeline->now_ns = timer->due_ns;
    timer->fire(timer);
    return true;
}

void timeline_run(struct timeline *timeline, uint64_t until_ns)
{
    while (timeline->count && timeline_next(timeline) <= until_ns)
        timeline_step(timeline);
    timeline->now_ns = MAX(timeline->now_ns, until_ns);
}
