/* Having the turn: spending virtual time, giving the turn up, and the outbox. */
#include <linux/futex.h>

#include "shim/base/stack.h"
#include "shim/sim/guards/guards.h"

enum {
    /* Fewer idle calls than this are a program looking around, not waiting. */
    SHORTEST_STREAK = 8,
    /* After the effort of this many, a poller naps although it could go on, and wakes briefly. */
    LONG_STREAK = 1 << 20,
    POLLS_BETWEEN_NAPS = 4096,
    LOOKS_PER_POLL = 16,
    /* A trapped call takes this many times its weight in real time. */
    TRAP_SLOWNESS = 16,
};

#define CLOCK_READ_NS UINT64_C(20)
#define SHORTEST_NAP_NS (20 * MICROSECOND)
#define LONGEST_NAP_NS (100 * MILLISECOND)

static void tell_stack(void *unused)
{
    shared->frame_count = stack_unwind(shared->frames);
}

static bool run_errand(void)
{
    if (shared->reply.kind == REPLY_UNWIND)
        attempt(tell_stack, NULL);
    else if (shared->reply.kind == REPLY_EXPOSE_BUFFERS)
        buffers_expose();
    else
        return false;
    __atomic_store_n(&shared->oob_done, 1, __ATOMIC_RELEASE);
    RAW(SYS_futex, &shared->oob_done, FUTEX_WAKE, 1);
    return true;
}

void turn_await(void)
{
    uint32_t *word = &shared->wake_words[self->slot];

    do
        while (!__atomic_exchange_n(word, 0, __ATOMIC_ACQUIRE))
            RAW(SYS_futex, word, FUTEX_WAIT, 0);
    while (run_errand());
}

struct reply turn_ask(struct request request)
{
    const uint64_t one = 1;
    uint32_t kind = request.kind;

    request.kind = REQUEST_NONE;
    request.call = current.call;
    request.access = current.access;
    if (kind != REQUEST_SPIN_STEP) /* which must leave no trace */
        buffers_expose();
    shared->request = request;
    __atomic_store_n(&shared->request.kind, kind, __ATOMIC_RELEASE);
    RAW(SYS_write, FD_REQUEST, &one, sizeof(one));
    turn_await();
    return shared->reply;
}

/* For callers that may be outside a handler. No signal may run the program while it is parked. */
struct reply turn_park(struct request request)
{
    uint64_t all = ~OWN_SIGNALS | SIGNAL_BIT(SIGNAL_WATCHDOG(shared)), before;

    RAW(SYS_rt_sigprocmask, SIG_BLOCK, &all, &before, sizeof(all));

    struct reply reply = turn_ask(request);

    RAW(SYS_rt_sigprocmask, SIG_SETMASK, &before, NULL, sizeof(before));
    return reply;
}

static void tick(uint64_t cost_ns)
{
    shared->progress++;
    shared->now_ns += cost_ns;
    if (shared->now_ns >= shared->deadline_ns)
        turn_park((struct request){.kind = REQUEST_YIELD});
}

void turn_shorten(void)
{
    shared->deadline_ns = MIN(shared->deadline_ns, shared->now_ns + MIN_TIMESLICE_NS);
}

void turn_spend(uint64_t cost_ns)
{
    if (shared->quiet)
        turn_shorten();
    shared->quiet = false;
    self->streak = (struct streak){0};
    tick(cost_ns);
    shared->worked = true;
}

static inline void lengthen(struct streak *streak, enum idleness idleness, unsigned weight)
{
    if (!streak->length)
        streak->since_ns = shared->now_ns;
    streak->length += weight;
    streak->effort += weight > WEIGHT_DIRECT ? weight * TRAP_SLOWNESS : weight;
    streak->idleness |= idleness;
    if (idleness & ~IDLE_READ_CLOCK) {
        streak->polled = true;
        streak->looks = 0;
    }
    shared->progress++;
}

/* The supervisor ends a nap early when something happens on the thread's host. */
static void nap(struct streak *streak, uint64_t at_least_ns)
{
    uint64_t idle_ns = shared->now_ns - streak->since_ns;
    uint64_t share =
        streak->idleness & IDLE_READ_CLOCK ? 32 : 8; /* a deadline is overshot by that */
    uint64_t nap_ns =
        MAX(MIN(idle_ns / share, LONGEST_NAP_NS), MAX(idle_ns / 1024, SHORTEST_NAP_NS));
    struct request request = {.kind = REQUEST_IDLE,
                              .args = {MAX(nap_ns, at_least_ns), streak->idleness}};

    streak->idleness = 0;
    streak->turn_effort = streak->effort;
    turn_park(request);
}

/* A loop that makes system calls is more than a bounded look at a CQ, so it tires sooner. */
static uint64_t tiring_effort(const struct streak *streak)
{
    return streak->effort > 4 * streak->length ? LONG_STREAK / 16 : LONG_STREAK;
}

static bool is_weary(const struct streak *streak)
{
    return streak->effort > tiring_effort(streak) &&
           streak->effort - streak->turn_effort > POLLS_BETWEEN_NAPS &&
           !(streak->idleness & IDLE_READ_CLOCK);
}

void turn_idle(enum idleness idleness, unsigned weight)
{
    struct streak *streak = &self->streak;
    uint64_t cost_ns = POLL_NS * weight;

    lengthen(streak, idleness, weight);
    shared->now_ns += shared->quiet && weight > WEIGHT_DIRECT ? cost_ns * TRAP_SLOWNESS : cost_ns;

    bool weary = !shared->quiet && (idleness == IDLE_SPUN || is_weary(streak));

    if (weary || (shared->now_ns >= shared->deadline_ns && streak->length >= SHORTEST_STREAK))
        nap(streak, 0);
}

bool turn_idle_briefly(void)
{
    struct streak *streak = &self->streak;
    uint64_t point = UINT64_C(1) << EVENT_ibv_poll_cq % 64;

    if (!streak->polled || streak->length < SHORTEST_STREAK ||
        (choosing && !(streak->idle_points & point)) ||
        shared->now_ns + POLL_NS >= shared->deadline_ns)
        return false;
    if (!shared->quiet && streak->effort >= tiring_effort(streak) &&
        streak->effort - streak->turn_effort >= POLLS_BETWEEN_NAPS)
        return false;
    lengthen(streak, IDLE_POLLED, WEIGHT_DIRECT);
    shared->now_ns += POLL_NS;
    return true;
}

/* Such a call is part of the waiting in a loop that polls, and no sign of waiting by itself. */
void turn_look(void)
{
    if (self->streak.polled && self->streak.looks++ < LOOKS_PER_POLL)
        turn_idle(0, WEIGHT_TRAPPED);
    else
        tick(POLL_NS);
}

/*
 * Each read in a streak moves the clock a little further than the last, so waiting for a time T
 * takes about 4 sqrt(T / ns) calls. The first read of one clock after a run on the other is cheap
 * and never gives up the turn: programs calibrate the TSC from such pairs.
 */
uint64_t turn_read_clock(bool tsc, unsigned weight)
{
    struct streak *streak = &self->streak;
    bool paired = tsc != streak->tsc && streak->same_clock > 1;

    streak->same_clock = tsc == streak->tsc ? streak->same_clock + 1 : 1;
    streak->tsc = tsc;
    lengthen(streak, IDLE_READ_CLOCK, weight);
    shared->now_ns += CLOCK_READ_NS;
    if (paired)
        return shared->now_ns;

    uint64_t calls = streak->length - streak->clock_length;
    uint64_t step_ns = MIN(calls * (streak->length / 8), (shared->now_ns - streak->since_ns) / 16);

    streak->clock_length = streak->length;
    if (shared->now_ns + step_ns < shared->deadline_ns)
        shared->now_ns += step_ns;
    else if (streak->length >= (uint64_t)SHORTEST_STREAK * weight)
        nap(streak, step_ns);
    return shared->now_ns;
}

void outbox_put(struct record record, const void *bytes, size_t length)
{
    record.bytes = (uint32_t)round_up(sizeof(record) + length, 8);
    if (self->observing && shared->outbox_observed + record.bytes > OBSERVATION_BYTES)
        return;
    shared->outbox_observed += self->observing ? record.bytes : 0;
    while (!self->observing && shared->outbox_used - shared->outbox_observed + record.bytes >
                                   OUTBOX_BYTES - OBSERVATION_BYTES)
        turn_park((struct request){.kind = REQUEST_YIELD});
    record.time_ns = shared->now_ns;

    void *rest = mempcpy(shared->outbox + shared->outbox_used, &record, sizeof(record));

    if (length)
        memcpy(rest, bytes, length);
    shared->outbox_used += record.bytes;
}
