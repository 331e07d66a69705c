#include "traces/diff.h"

#include "traces/base/base.h"
#include "traces/filter.h"

/* One run may be this many unmatched events ahead, which bounds memory. More is a divergence. */
enum { MAX_AHEAD = 1 << 21 };

struct pending_event {
    STAILQ_ENTRY(pending_event) link;
    uint64_t essence, number;
};

/* One thread's events that the other run has yet to match. */
struct backlog {
    STAILQ_HEAD(, pending_event) entries;
    struct backlog *next;
    uint32_t host, thread;
    bool side; /* which run the entries are from */
    bool diverged;
};

struct diff_state {
    struct map by_thread;
    struct backlog *all;
    uint64_t ahead[2];
    struct divergence first;
};

/* A thread that only stops early has usually been stopped by what went wrong in another. */
static bool is_earlier(const struct divergence *a, const struct divergence *b)
{
    bool a_both = a->numbers[0] && a->numbers[1], b_both = b->numbers[0] && b->numbers[1];

    if (a_both != b_both || !(b->numbers[0] | b->numbers[1]))
        return a_both || !(b->numbers[0] | b->numbers[1]);
    return (a->numbers[1] ?: a->numbers[0]) < (b->numbers[1] ?: b->numbers[0]);
}

static void diverge(struct diff_state *c, struct backlog *backlog, uint64_t other_number)
{
    struct divergence divergence = {.host = backlog->host, .thread = backlog->thread};

    divergence.numbers[backlog->side] = STAILQ_FIRST(&backlog->entries)->number;
    divergence.numbers[!backlog->side] = other_number;
    if (is_earlier(&divergence, &c->first))
        c->first = divergence;
    for (struct pending_event *entry; (entry = STAILQ_FIRST(&backlog->entries)); free(entry)) {
        STAILQ_REMOVE_HEAD(&backlog->entries, link);
        c->ahead[backlog->side]--;
    }
    backlog->diverged = true;
}

/* Any thread may end a process or meet a fault, so each of those kinds has one backlog per host. */
static struct backlog *backlog_for(struct diff_state *c, const struct event *event)
{
    uint32_t thread = event->kind == EVENT_process_exit ? 0 : event->thread;
    uint64_t key = (uint64_t)event->host << 32 | (event->kind == EVENT_fault ? UINT32_MAX : thread);
    struct backlog *backlog = map_get(&c->by_thread, key);

    if (!backlog) {
        *(backlog = NEW(struct backlog)) =
            (struct backlog){.next = c->all, .host = event->host, .thread = thread};
        STAILQ_INIT(&backlog->entries);
        map_put(&c->by_thread, key, c->all = backlog);
    }
    return backlog;
}

static void compare_event(struct diff_state *c, bool side, const struct event *event,
                          uint64_t number)
{
    struct backlog *backlog = backlog_for(c, event);
    struct pending_event *first = STAILQ_FIRST(&backlog->entries);

    if (backlog->diverged)
        return;
    if (!first || backlog->side == side) {
        struct pending_event *entry = NEW(struct pending_event);

        *entry = (struct pending_event){.essence = event_essence(event), .number = number};
        STAILQ_INSERT_TAIL(&backlog->entries, entry, link);
        backlog->side = side;
        if (++c->ahead[side] > MAX_AHEAD)
            diverge(c, backlog, 0);
    } else if (first->essence != event_essence(event)) {
        diverge(c, backlog, number);
    } else {
        STAILQ_REMOVE_HEAD(&backlog->entries, link);
        free(first);
        c->ahead[!side]--;
    }
}

bool diff_find(struct merge runs[2], bool with_faults, struct divergence *divergence)
{
    struct diff_state c = {0};
    uint64_t numbers[2] = {0};

    for (bool ended[2] = {false}; !ended[0] || !ended[1];) {
        /* Read from the run that is behind, to keep the backlogs short. */
        bool side = ended[0] || (!ended[1] && (c.ahead[1] != c.ahead[0] ? c.ahead[1] < c.ahead[0]
                                                                        : numbers[1] < numbers[0]));
        const struct event *event = merge_next(&runs[side]);

        numbers[side]++;
        ended[side] = !event;
        if (event && event_essence(event) && (with_faults || event->kind != EVENT_fault))
            compare_event(&c, side, event, numbers[side]);
    }
    for (struct backlog *backlog; (backlog = c.all); free(backlog)) {
        if (!STAILQ_EMPTY(&backlog->entries))
            diverge(&c, backlog, 0);
        c.all = backlog->next;
    }
    map_clear(&c.by_thread);
    *divergence = c.first;
    return divergence->numbers[0] || divergence->numbers[1];
}
