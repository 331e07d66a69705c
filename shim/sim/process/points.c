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
    bool picked = visit && (strategy_picks(&shared->strategy, site, visit) ||
                            (!held && strategy_favours(&shared->strategy, point, site, visit)));
    bool second = visit && held && strategy_staggers(&shared->strategy, side, point, site, visit);

    if (!picked && !second && !is_pinned(side, point, ordinal) && !is_pinned(side, point, 0))
        return;
    held += picked && !second;
    turn_park((struct request){
        .kind = REQUEST_POINT,
        .args = {side, point, ordinal, picked || second ? visit : 0, site, second}});
    held -= picked && !second;
}

/* In a process with one thread, a pause is seen only by when the peer hears of it, or the device.
 */
static bool is_seen_outside(enum side side, uint32_t call)
{
    static const uint8_t sides[CALL_KINDS] = {
        [EVENT_ibv_post_send] = 3,     [EVENT_ibv_post_recv] = 3,
        [EVENT_ibv_post_srq_recv] = 3, [EVENT_ibv_poll_cq] = 3,
        [EVENT_ibv_modify_qp] = 3,     [EVENT_ibv_req_notify_cq] = 1,
        [EVENT_ibv_get_cq_event] = 3,  [EVENT_ibv_reg_mr] = 1,
        [EVENT_ibv_dereg_mr] = 1,      [EVENT_ibv_bind_mw] = 1,
        [EVENT_ibv_dealloc_mw] = 1,    [EVENT_ibv_destroy_qp] = 1,
        [EVENT_ibv_attach_mcast] = 1,  [EVENT_rdma_listen] = 1,
        [EVENT_rdma_connect] = 3,      [EVENT_rdma_accept] = 3,
        [EVENT_rdma_reject] = 1,       [EVENT_rdma_disconnect] = 1,
        [EVENT_rdma_destroy_id] = 1,   [EVENT_rdma_get_cm_event] = 1,
        [EVENT_rdma_establish] = 1,    [EVENT_ibv_get_async_event] = 1};

    return sides[call] >> side & 1;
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

/* Closing the CM channel under its reader, as the last thing before the exit, is a habit that is
 * let be. */
void call_point(enum side side)
{
    if (side == SIDE_AFTER && current.call == EVENT_rdma_destroy_event_channel)
        point_pass(side, current.call, current.site, current.frame, false);
    else if (!only_waits(side, current.call, self->streak.polled))
        point_pass(side, current.call, current.site, current.frame,
                   has_threads || is_seen_outside(side, current.call));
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
    bool on_file = point <= POINT_writev || point == POINT_close;
    bool prints = point == POINT_write && (call->args[0] == 1 || call->args[0] == 2);

    if (point && !current.call && !only_waits(side, point, call->idle))
        point_pass(side, point, (uintptr_t)r[REG_RIP], (uintptr_t)r[REG_RSP],
                   has_threads ? !prints || side == SIDE_BEFORE
                               : side == SIDE_BEFORE && (!on_file || on_virtual_fd));
}
