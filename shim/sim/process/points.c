#include "shim/sim/process/points.h"

#include <assert.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include "shim/base/stack.h"
#include "shim/sim/process/preemption.h"
#include "shim/sim/process/syscalls.h"
#include "shim/sim/runtimes/runtimes.h"

/* Sites whose hashes collide share a count of visits, which only changes what a seed picks. */
enum { SITE_COUNTERS = 4096 };

_Static_assert(POINTS <= UINT8_MAX + 1, "point_at_syscall() keeps points in bytes");

bool choosing, has_threads;

static uint32_t visits[SITE_COUNTERS];
static uint32_t delayed_threads, staggered_threads; /* of this process, by their kind of pick */
static uint64_t picks_since_verbs_call;

void points_forget_threads(void)
{
    delayed_threads = staggered_threads = 0;
}

static bool passes_filter(enum side side, unsigned point, uint64_t ordinal)
{
    uint64_t bit = forced_filter_bit(shared->running_thread, side, point, ordinal);

    return shared->forced_filter[bit / 8] >> bit % 8 & 1;
}

bool point_may_be_forced(enum side side, unsigned point, uint64_t ordinal)
{
    return passes_filter(side, point, ordinal) || passes_filter(side, point, 0);
}

/*
 * A site is identified by its host, its address, its depth in the stack and the point before it. So
 * a helper that is called from two locations is two sites. Only offsets within a page count, since
 * no loader changes those.
 */
static uint64_t enter_site(enum side side, unsigned point, uintptr_t address, uintptr_t frame)
{
    uint64_t host = shared->running_thread >> 32; /* see thread_key() */
    uint64_t depth = (self->stack_origin - frame) % PAGE_BYTES;
    uint64_t location = hash64(address % PAGE_BYTES * PAGE_BYTES + depth, point);

    if (side == SIDE_BEFORE) {
        self->previous_location = self->location;
        self->location = location;
    }
    /* The halving makes the order of the two locations count. */
    return hash64(location + self->previous_location / 2, host * SIDES + side);
}

/* This saves the hand-off in which the supervisor would ask for the stack of a delay. */
static uint32_t offer_stack(unsigned point)
{
    const struct cached_stack *stack =
        point == current.call && !runtime_is_present() ? stack_cached_for_call() : NULL;

    if (!stack)
        return 0;
    memcpy(shared->call_frames, stack->frames, sizeof(stack->frames));
    return stack->count;
}

void point_reach(enum side side, unsigned point, uintptr_t address, uintptr_t frame,
                 bool considered)
{
    assert(point < POINTS);

    uint64_t ordinal = ++self->point_hits[side][point];
    uint64_t site = enter_site(side, point, address, frame);
    bool counts = considered && shared->now_ns >= shared->strategy.starts_ns;
    uint64_t visit = counts ? ++visits[site % SITE_COUNTERS] : 0;
    enum pick pick =
        visit ? strategy_pick_point(&shared->strategy, side, point, site, visit, delayed_threads)
              : PICK_NONE;

    if (point < CALL_KINDS)
        picks_since_verbs_call = 0;
    /* A staggered thread waits for the others to get ahead, which a further pick would undo. */
    if (pick && (staggered_threads ||
                 !strategy_keeps_pick(&shared->strategy, site, visit, picks_since_verbs_call)))
        pick = PICK_NONE;
    picks_since_verbs_call += pick != PICK_NONE;
    if (!pick && !point_may_be_forced(side, point, ordinal))
        return;
    delayed_threads += pick == PICK_ALONE;
    staggered_threads += pick == PICK_STAGGERED;
    supervisor_request_masked((struct request){.kind = REQUEST_POINT,
                                               .call_frame_count = offer_stack(point),
                                               .point = {.side = side,
                                                         .point = point,
                                                         .ordinal = ordinal,
                                                         .visit = pick ? visit : 0,
                                                         .site = site,
                                                         .staggered = pick == PICK_STAGGERED}});
    delayed_threads -= pick == PICK_ALONE;
    staggered_threads -= pick == PICK_STAGGERED;
}

/* The rounds of a loop that only waits are not counted, since their number depends on timing. */
static bool only_waits(enum side side, unsigned point, bool found_nothing)
{
    if (side == SIDE_BEFORE)
        return idle_at_point(&self->idle_run, point);
    self->idle_run.idle_points[point / 8] |= (uint8_t)(found_nothing << point % 8);
    return found_nothing;
}

void point_at_verbs_call(enum side side)
{
    bool closed_channel = side == SIDE_AFTER && current.call == EVENT_rdma_destroy_event_channel;

    if (shared->pinned_end)
        preemption_arm();
    if (closed_channel || !only_waits(side, current.call, self->idle_run.polled))
        point_reach(side, current.call, current.site, current.frame,
                    strategy_considers_call(side, current.call, has_threads));
}

void point_at_syscall(enum side side, const struct trapped_call *call, bool on_virtual_fd)
{
    static const uint8_t points[] = {
#define X(name) [SYS_##name] = POINT_##name,
        SYSCALL_POINTS(X)
#undef X
    };
    unsigned point = (size_t)call->number < COUNT(points) ? points[call->number] : 0;
    bool prints =
        point == POINT_write && (call->args[0] == STDOUT_FILENO || call->args[0] == STDERR_FILENO);

    if (side == SIDE_BEFORE && point == POINT_clone && call->args[0] & CLONE_THREAD) {
        locks_adopt_libraries();
        preemption_thread_starts();
    }
    /* The system calls inside a verbs call are not points. */
    if (point && !current.call && !only_waits(side, point, call->idle))
        point_reach(side, point, cpu_pc(call->context), cpu_sp(call->context),
                    strategy_considers_syscall(side, point, has_threads, on_virtual_fd, prints));
}

/* The loader makes a part of a library read-only as soon as it has relocated it. */
void points_adopt_code(const struct trapped_call *call, long result)
{
    if (current.call)
        return;
    if (call->number == SYS_mmap && call->args[2] & PROT_EXEC && !(call->args[3] & MAP_ANONYMOUS)) {
        locks_code_mapped((uintptr_t)result);
        preemption_code_mapped((uint64_t)result, (uint64_t)call->args[1]);
    } else if (call->number == SYS_mprotect && call->args[2] == PROT_READ) {
        locks_adopt_libraries();
    }
}
