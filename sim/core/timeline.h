/*
 * Virtual time: a clock, and timers.
 *
 * Timers fire in order of time, and those due at once in the order in which they were armed, so the
 * order never depends on addresses. The clock moves only when the caller moves it, and never back.
 */
#ifndef SIM_CORE_TIMELINE_H
#define SIM_CORE_TIMELINE_H

#include "traces/base/base.h"

/* Starts zeroed, apart from `fire`. */
struct timer {
    void (*fire)(struct timer *);
    uint64_t due_ns, order;
    size_t heap_index; /* in the heap, from 1; 0: not armed */
    bool background;   /* its firing alone changes nothing; set only while not armed */
    bool external;     /* it comes from outside the programs, and not from anything that they did */
};

struct timeline {
    uint64_t now_ns, armings;
    struct timer **heap;
    size_t count, capacity;
    size_t foreground; /* how many armed timers are not in the background */
};

/* Arming again moves the timer. A time in the past means now, and NEVER disarms. */
void timer_arm(struct timeline *timeline, struct timer *timer, uint64_t due_ns);
void timer_cancel(struct timeline *timeline, struct timer *timer);

static inline bool timer_armed(const struct timer *timer)
{
    return timer->heap_index;
}

uint64_t timeline_next(const struct timeline *timeline);

/* Fires the earliest timer, moving the clock to it. False if none is armed. */
bool timeline_step(struct timeline *timeline);

/* Fires all that is due up to the time, and moves the clock there. It never goes back. */
void timeline_run(struct timeline *timeline, uint64_t until_ns);

#endif
