/*
 * The points at which a seed, or a pinned choice, may hold a thread up. Passing one takes no
 * virtual time, and a question that is answered with "go on" leaves no trace in the run.
 */
#include <sys/syscall.h>

#include "shim/sim/guards/guards.h"

enum { SITE_COUNTERS = 4096 };

bool choosing, has_threads;

static bool is_pinned(enum side side, unsigned point, uint64_t ordinal)
{
    uint64_t bit = forced_filter_bit(shared->running_thread, side, point, ordinal);

    return shared->forced_filter[bit / 8] >> bit % 8 & 1;
}

/*
 * A site is told by its place, its depth in the stack and the place before it, so a helper that is
 * called from two places is two sites. Only the bits within a page count, which no loader changes.
 */
void point_pass(enum side side, unsigned point, uintptr_t address, uintptr_t frame, bool matters)
{
    static uint32_t visits[SITE_COUNTERS], held;
    uint64_t ordinal = ++self->passages[side][point];
    uint64_t depth = (self->origin - frame) % PAGE_BYTES;
    uint64_t place = hash64(address % PAGE_BYTES * PAGE_BYTES + depth, point);

    if (side == SIDE_BEFORE) {
        self->places[1] = self->places[0];
        self->places[0] = place;
    }

    uint64_t site =
        hash64(place + self->places[1] / 2, (shared->running_thread >> 32) * SIDES + side);
    uint64_t visit = matters ? ++visits[site % SITE_COUNTERS] : 0;
    enum pick pick =
        visit ? strategy_pick_point(&shared->strategy, side, point, site, visit, held) : PICK_NONE;

    if (!pick && !is_pinned(side, point, ordinal) && !is_pinned(side, point, 0))
        return;
    held += pick == PICK_ALONE;
    turn_park((struct request){.kind = REQUEST_POINT,
                               .point = {.side = side,
                                         .point = point,
                                         .ordinal = ordinal,
                                         .visit = pick ? visit : 0,
                                         .site = site,
                                         .staggered = pick == PICK_STAGGERED}});
    held -= pick == PICK_ALONE;
}

/* The rounds of a loop that only waits are not counted, since their number depends on timing. */
static bool only_waits(enum side side, unsigned point, bool found_nothing)
{
    uint64_t bit = UINT64_C(1) << point % 64;

    if (side == SIDE_BEFORE)
        return self->streak.idle_points & bit;
    self->streak.idle_points |= found_nothing ? bit : 0;
    return found_nothing;
}

void call_point(enum side side)
{
    bool closed_channel = side == SIDE_AFTER && current.call == EVENT_rdma_destroy_event_channel;

    if (closed_channel || !only_waits(side, current.call, self->streak.polled))
        point_pass(side, current.call, current.site, current.frame,
                   strategy_considers_call(side, current.call, has_threads));
}

void syscall_point(enum side side, const struct call *call, bool on_virtual_fd)
{
    static const uint8_t points[] = {
#define X(name) [SYS_##name] = POINT_##name,
        SYSCALL_POINTS(X)
#undef X
    };
    const greg_t *r = call->context->uc_mcontext.gregs;
    unsigned point = (size_t)call->number < COUNT(points) ? points[call->number] : 0;
    bool prints = point == POINT_write && (call->args[0] == 1 || call->args[0] == 2);

    if (point && !current.call && !only_waits(side, point, call->idle))
        point_pass(side, point, (uintptr_t)r[REG_RIP], (uintptr_t)r[REG_RSP],
                   strategy_considers_syscall(side, point, has_threads, on_virtual_fd, prints));
}
