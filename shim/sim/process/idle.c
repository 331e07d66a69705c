#include "shim/sim/process/idle.h"

#include "shim/sim/process/handoff.h"
#include "shim/sim/process/loops.h"
#include "shim/sim/process/points.h"
#include "shim/sim/process/spin.h"
#include "shim/sim/process/thread.h"
#include "shim/sim/process/timeouts.h"
#include "shim/sim/process/virtual_time.h"

enum {
    /* With fewer idle calls than this, a program is only checking, and not yet waiting. */
    MIN_IDLE_RUN = 8,
    /* So many passive system calls after a poll still count as part of the polling loop. */
    MAX_PASSIVE_CALLS = 16,

    /* A trapped call costs this many times its weight in real time. */
    TRAP_COST_FACTOR = 16,
    /*
     * After this cost a poller sleeps, even before its deadline. It is large, because a program
     * that gives up after a fixed number of polls would see each sleep as a very slow poll.
     */
    POLL_BUDGET = 1 << 20,
    /* A loop that makes system calls is seldom such a bounded poll, so it backs off sooner. */
    SYSCALL_LOOP_BUDGET = POLL_BUDGET / 16,
    /* Its cost is over this many times its length: a fifth of the weight is in trapped calls. */
    SYSCALL_LOOP_COST_RATIO = 4,
    /* Once over its budget, a thread still polls for this cost between two sleeps. */
    COST_BETWEEN_SLEEPS = 4096,
    /* Fewer polls than this cost less than finding out that they can be skipped. */
    MIN_SKIPPED_POLLS = 256,

    /* A sleep lasts this fraction of the time waited so far. */
    SLEEP_DIVISOR = 8,
    /* A thread that reads a clock may have a timeout. A shorter sleep overshoots that less. */
    TIMED_SLEEP_DIVISOR = 32,
    /* This fraction overrides MAX_SLEEP_NS, so that a wait of hours still takes few hand-offs. */
    LONG_WAIT_DIVISOR = 1024,

    /* The nth clock read adds n / 8 ns, so waiting for T ns takes about 4 sqrt(T) reads. */
    CLOCK_STEP_DIVISOR = 8,
    /* One read adds at most this fraction of the time waited, which bounds the overshoot. */
    MAX_CLOCK_STEP_DIVISOR = 16,
    /*
     * A loop that catches up with the clock, as a timing wheel does, ends only when successive
     * reads are close together. So the last few of each so many reads take no step.
     */
    CLOCK_READ_CYCLE = 256,
    CLOSE_CLOCK_READS = 8,

    /* The nth round of a loop that counts adds n * n / 256 ns: 1.5 ms for 1000, 1.3 s for 10000. */
    ROUND_STEP_DIVISOR = 256,
    /* It sleeps this often even with no deadline near. Fewer are cheaper than lifting breakpoints.
     */
    ROUNDS_PER_SLEEP = 256,
    /* Fewer rounds than this are a glance before the thread blocks, and no retry budget. */
    MIN_BUDGET_ROUNDS = 16,

    /* A thread that has only read a clock so many times may be counting between the reads. */
    READS_BEFORE_STEPS = 32,
    /* Steps are slow, so after these they are taken more and more seldom. */
    EAGER_LOOKS = 4,
};

#define CLOCK_READ_NS UINT64_C(20)       /* about that of a real call into the vDSO */
#define MIN_SLEEP_NS (20 * MICROSECOND)  /* less would not be worth a hand-off */
#define MAX_SLEEP_NS (100 * MILLISECOND) /* a poller still looks ten times a second */
#define ROUND_NS UINT64_C(200)           /* a few PAUSEs */
/* A loop that takes longer than this to run out is found by the watchdog, and is LOOP_BOUNDED. */
#define BRIEF_LOOP_NS (100 * MILLISECOND)

_Static_assert(SYSCALL_LOOP_COST_RATIO < TRAP_COST_FACTOR, "a loop of system calls must reach it");
_Static_assert(COST_BETWEEN_SLEEPS < SYSCALL_LOOP_BUDGET, "the first sleep comes at the budget");

static inline void extend(struct idle_run *run, enum idleness idleness, unsigned weight)
{
    if (!run->length)
        run->since_ns = shared->now_ns;
    run->length += weight;
    run->cost += weight > WEIGHT_DIRECT ? weight * TRAP_COST_FACTOR : weight;
    run->idleness |= idleness;
    if (run->rounds)
        loops_restore();
    run->rounds = 0;
    if (idleness & ~IDLE_READ_CLOCK) {
        run->polled = true;
        run->passive_calls = 0;
    }
    shared->progress++;
}

static void sleep_for(struct idle_run *run, uint64_t sleep_ns)
{
    struct request request = {.kind = REQUEST_IDLE,
                              .idle = {.sleep_ns = sleep_ns, .idleness = run->idleness}};

    run->idleness = 0;
    run->cost_at_sleep = run->cost;
    supervisor_request_masked(request);
}

static void idle_sleep(struct idle_run *run, uint64_t at_least_ns)
{
    uint64_t waited_ns = shared->now_ns - run->since_ns;
    uint64_t divisor = run->idleness & IDLE_READ_CLOCK ? TIMED_SLEEP_DIVISOR : SLEEP_DIVISOR;
    uint64_t sleep_ns = MAX(MIN(waited_ns / divisor, MAX_SLEEP_NS),
                            MAX(waited_ns / LONG_WAIT_DIVISOR, MIN_SLEEP_NS));

    sleep_for(run, MAX(sleep_ns, at_least_ns));
}

static uint64_t budget_of(const struct idle_run *run)
{
    return run->cost > SYSCALL_LOOP_COST_RATIO * run->length ? SYSCALL_LOOP_BUDGET : POLL_BUDGET;
}

/* A loop that reads a clock needs no budget, since each read takes it faster to the deadline. */
static bool is_over_budget(const struct idle_run *run)
{
    return run->cost > budget_of(run) && run->cost - run->cost_at_sleep > COST_BETWEEN_SLEEPS &&
           !(run->idleness & IDLE_READ_CLOCK);
}

/* In a quiet run the thread polls on until the deadline, and slow calls take it there sooner. */
void idle_poll(enum idleness idleness, unsigned weight)
{
    struct idle_run *run = &self->idle_run;
    uint64_t cost_ns = POLL_NS * weight;

    extend(run, idleness, weight);
    shared->now_ns +=
        shared->quiet && weight > WEIGHT_DIRECT ? cost_ns * TRAP_COST_FACTOR : cost_ns;

    bool sleeps_early = !shared->quiet && (idleness == IDLE_SPUN || is_over_budget(run));

    if (sleeps_early || (shared->now_ns >= shared->deadline_ns && run->length >= MIN_IDLE_RUN))
        idle_sleep(run, 0);
}

bool idle_loop_may_run_out(enum loop_kind kind)
{
    const struct idle_run *run = &self->idle_run;

    if ((kind != LOOP_BRIEF && kind != LOOP_BOUNDED) || run->rounds < ROUNDS_PER_SLEEP)
        return false;
    return shared->nothing_will_come ||
           (kind == LOOP_BRIEF &&
            shared->now_ns >= MAX(run->rounds_since_ns, shared->delayed_until_ns) + BRIEF_LOOP_NS);
}

/* An injected delay is the simulator's doing, so it passes in one round of a retry budget. */
void idle_counted_round(enum loop_kind kind)
{
    struct idle_run *run = &self->idle_run;
    uint64_t rounds = run->rounds + 1;
    uint64_t step_ns = MIN(ROUND_NS + rounds * rounds / ROUND_STEP_DIVISOR, MAX_SLEEP_NS);
    bool may_give_up = kind == LOOP_BRIEF || kind == LOOP_BOUNDED;

    extend(run, IDLE_SPUN | (may_give_up && rounds > ROUNDS_PER_SLEEP ? IDLE_BOUNDED : 0),
           WEIGHT_TRAPPED);
    run->rounds = rounds;
    if (rounds == 1)
        run->rounds_since_ns = shared->now_ns;
    if (shared->quiet)
        step_ns = POLL_NS * WEIGHT_TRAPPED * TRAP_COST_FACTOR;
    else if (may_give_up && rounds >= MIN_BUDGET_ROUNDS &&
             shared->delayed_until_ns > shared->now_ns)
        step_ns += shared->delayed_until_ns - shared->now_ns;
    if (shared->now_ns + step_ns < shared->deadline_ns &&
        (shared->quiet || rounds % ROUNDS_PER_SLEEP))
        shared->now_ns += step_ns;
    else
        sleep_for(run, step_ns);
}

/* How many more polls idle_poll_fast() would take, if the injected delays last that long. */
static uint64_t fast_polls_left(const struct idle_run *run)
{
    uint64_t end_ns = MIN(shared->deadline_ns, shared->delayed_until_ns);
    uint64_t end_cost = MAX(budget_of(run), run->cost_at_sleep + COST_BETWEEN_SLEEPS);

    if (end_ns <= shared->now_ns || end_cost <= run->cost)
        return 0;
    return MIN((end_ns - shared->now_ns - 1) / POLL_NS, end_cost - run->cost);
}

static __attribute__((noinline)) void skip_repeats(struct idle_run *run)
{
    if (!run->repeats.polls && fast_polls_left(run) < MIN_SKIPPED_POLLS)
        return;

    unsigned period = repeats_period(&run->repeats, run->length);
    uint64_t polls = period ? fast_polls_left(run) / period * period : 0;

    run->length += polls;
    run->cost += polls;
    shared->now_ns += polls * POLL_NS;
}

bool idle_poll_fast(void)
{
    struct idle_run *run = &self->idle_run;

    if (shared->now_ns < shared->delayed_until_ns && run->polled && !shared->quiet &&
        run->length >= MAX(run->repeats.next_position, MIN_IDLE_RUN))
        skip_repeats(run);
    if (!run->polled || run->length < MIN_IDLE_RUN ||
        (choosing && !idle_at_point(run, EVENT_ibv_poll_cq)) ||
        shared->now_ns + POLL_NS >= shared->deadline_ns)
        return false;
    if (!shared->quiet && run->cost >= budget_of(run) &&
        run->cost - run->cost_at_sleep >= COST_BETWEEN_SLEEPS)
        return false;
    extend(run, IDLE_POLLED, WEIGHT_DIRECT);
    shared->now_ns += POLL_NS;
    return true;
}

/* In a loop that polls, such a call is part of the waiting. By itself it is no sign of waiting. */
void idle_passive_syscall(void)
{
    if (self->idle_run.polled && self->idle_run.passive_calls++ < MAX_PASSIVE_CALLS)
        idle_poll(0, WEIGHT_TRAPPED);
    else
        vtime_advance(POLL_NS);
}

/* A loop that looks at a deadline now and then would take hours to get there by reads alone. */
static void look_for_loop(struct idle_run *run)
{
    static uint64_t occasions;

    if (!run->polled && ++run->clock_reads == READS_BEFORE_STEPS &&
        (++occasions <= EAGER_LOOKS || !(occasions & (occasions - 1))))
        spin_look_ahead();
}

/*
 * Each read in an idle run moves the clock a little further than the last. The exception is a
 * read of one clock just after the other, which shows the same instant: programs calibrate the TSC
 * from such pairs, and a computation between two pairs takes no time that could hide an error.
 */
uint64_t idle_read_clock(bool is_tsc, unsigned weight)
{
    struct idle_run *run = &self->idle_run;
    bool completes_pair = is_tsc != run->read_tsc && run->pair_open;

    run->pair_open = !completes_pair;
    run->read_tsc = is_tsc;
    timeouts_note_clock_read();
    extend(run, IDLE_READ_CLOCK, weight);
    if (completes_pair)
        return shared->now_ns;
    shared->now_ns += CLOCK_READ_NS;

    uint64_t since_last_read = run->length - run->length_at_clock_read;
    uint64_t step_ns = MIN(since_last_read * (run->length / CLOCK_STEP_DIVISOR),
                           (shared->now_ns - run->since_ns) / MAX_CLOCK_STEP_DIVISOR);

    run->length_at_clock_read = run->length;
    if (run->clock_steps++ % CLOCK_READ_CYCLE >= CLOCK_READ_CYCLE - CLOSE_CLOCK_READS)
        step_ns = 0;
    if (shared->now_ns + step_ns < shared->deadline_ns)
        shared->now_ns += step_ns;
    else if (run->length >= (uint64_t)MIN_IDLE_RUN * weight)
        idle_sleep(run, step_ns);
    look_for_loop(run);
    return shared->now_ns;
}
