/* The scheduler's loop: picking a thread, giving it a deadline, and proving a hang. */
#include <sys/syscall.h>

#include "sim/core/choices.h"
#include "sim/core/journal.h"
#include "sim/sched/state.h"

/* Several round trips, so that a thread gets something done for the cost of its hand-off. */
#define TIMESLICE_NS (20 * MICROSECOND)
/* A `slice` choice cuts a timeslice to at most this: a few calls. */
#define MAX_CUT_SLICE_NS UINT64_C(500)
/* A thread that has been ready for ten timeslices runs next, whatever the choices say. */
#define STARVATION_NS (10 * TIMESLICE_NS)
/* In a quiet run nothing else can be due, so long timeslices save hand-offs. */
#define QUIET_SLICE_NS (10 * MILLISECOND)
/* So many empty polls in a quiet run are a hang. Programs that count their polls give up sooner. */
#define HANG_POLLS (UINT64_C(1) << 25)
/* In a run that has failed, a loop that may give up gets so long. It may also go on for ever. */
#define FAILED_QUIET_NS (200 * MILLISECOND)

#define GRACE_IS_OVER \
    "The run had failed, and the other commands did not end in the time they were given"

void sched_new(struct run *run, const struct sched_ops *ops)
{
    struct sched *sched = run->sched = NEW(struct sched);

    sched->run = run;
    sched->ops = ops;
    sched->hosts = xzalloc(run->config->host_count * sizeof(*sched->hosts));
    TAILQ_INIT(&sched->processes);
    TAILQ_INIT(&sched->ready);
    EACH_HOST (host, run) {
        host->sched = &sched->hosts[host->number - 1];
        host->sched->host = host;
        TAILQ_INIT(&host->sched->pollers);
    }
}

void sched_free(struct run *run)
{
    assert(TAILQ_EMPTY(&run->sched->processes));
    free(run->sched->hosts);
    free(run->sched);
    run->sched = NULL;
}

static void wake_spinners(struct sched *sched, struct sched_host *host)
{
    if (host->spinning_count && host->active)
        TAILQ_FOREACH_SAFE (thread, &host->pollers, in_queue)
            if (thread->state == THREAD_SPINNING && sched->ops->spin_ends(thread))
                thread_wake(thread);
    host->active = false;
}

/* Descriptors and memory send no notice when they change, so their waiters are looked at here. */
static void wake_unnotified(struct sched *sched)
{
    sched->ops->poll_fds(sched->run);
    for (uint32_t i = 0; sched->spinning_count && i < sched->run->config->host_count; i++)
        wake_spinners(sched, &sched->hosts[i]);
}

static bool nothing_pending(const struct sched *sched)
{
    return !sched->ready_count && !sched->run->timeline.foreground;
}

bool sched_is_idle(struct run *run)
{
    wake_unnotified(run->sched);
    return nothing_pending(run->sched);
}

/* The position in the ready queue of the thread that the strategy ranks first. */
static uint64_t position_by_priority(const struct sched *sched)
{
    const struct strategy *strategy = choices_strategy(sched->run);
    uint64_t position = 0, best_position = 0, best_rank = UINT64_MAX;
    const struct thread *thread;

    TAILQ_FOREACH (thread, &sched->ready, in_queue) {
        uint64_t rank = strategy_rank(strategy, thread->number, thread->last_delayed_ns);

        if (rank < best_rank) {
            best_rank = rank;
            best_position = position;
        }
        position++;
    }
    return best_position;
}

static struct thread *pick_ready(struct sched *sched)
{
    struct run *run = sched->run;
    struct thread *thread = TAILQ_FIRST(&sched->ready);
    struct choice_point point = {.name = {CHOICE_NEXT, host_of(thread)->number},
                                 .has_proposal = strategy_has_priorities(choices_strategy(run))};
    bool starves = now(run) - thread->since_ns >= MIN(run->config->max_delay_ns, STARVATION_NS);

    if (point.has_proposal)
        point.proposal = position_by_priority(sched);

    uint64_t skip = starves ? 0 : choice_value(run, &point, sched->ready_count - 1);

    if (skip)
        choice_record(run, &point, skip, (struct choice_origin){0});
    for (; skip; skip--)
        thread = TAILQ_NEXT(thread, in_queue);
    if (thread != sched->current)
        sched->slice_end_ns = now(run) + TIMESLICE_NS;
    sched->current_has_spun =
        thread->request.kind == REQUEST_SPIN_STEP ||
        (thread->request.kind == REQUEST_IDLE && thread->request.idle.idleness & IDLE_SPUN);
    thread_dequeue(thread);
    return sched->current = thread;
}

static uint64_t deadline_for(struct sched *sched, const struct thread *thread, bool quiet,
                             bool just_picked)
{
    const struct run *run = sched->run;
    uint64_t deadline_ns = quiet ? now(run) + QUIET_SLICE_NS : timeline_next(&run->timeline);
    uint64_t cut_ns = just_picked && thread->request.kind != REQUEST_IDLE
                          ? choose(host_of(thread), CHOICE_SLICE, 0, MAX_CUT_SLICE_NS)
                          : 0;

    if (sched->ready_count || startup_is_waiting(sched))
        deadline_ns = MIN(deadline_ns, sched->slice_end_ns);
    else if (host_of(thread)->sched->spinning_count || startup_commands_done(sched))
        deadline_ns = MIN(deadline_ns, now(run) + RECHECK_NS);
    deadline_ns = cut_ns ? now(run) + cut_ns : MAX(deadline_ns, now(run) + MIN_TIMESLICE_NS);
    /* A sleep that ends before the deadline needs no hand-off, and could not be made late. */
    if (!thread->request.counts_timeouts && housekeeping_standstill(sched))
        deadline_ns = MIN(deadline_ns, now(run) + MIN_TIMESLICE_NS);
    return MIN(deadline_ns, run->config->time_limit_ns);
}

/* Takes in what the thread has done since `began_ns`, up to its new request. */
static void account(struct sched *sched, struct thread *thread, uint64_t began_ns,
                    const struct timeslice *slice, bool quiet)
{
    const struct request *request = &thread->request;
    struct host *host = host_of(thread);
    bool read_clock = request->kind == REQUEST_IDLE && request->idle.idleness & IDLE_READ_CLOCK;

    host->sched->active = false;
    sched->ops->catch_up(thread);
    thread->missed_activity = host->sched->active;
    host->sched->active = true;

    const uint64_t decision[] = {thread->number, request->kind, request->syscall, now(sched->run)};

    journal_mix(sched->run, decision, sizeof(decision));
    housekeeping_account(sched, slice);
    if (slice->worked)
        host_wake_pollers(host);
    else if (quiet)
        sched->quiet_ns = read_clock ? 0 : sched->quiet_ns + now(sched->run) - began_ns;
}

static bool polled_enough(const struct sched *sched)
{
    return sched->quiet_ns >= HANG_POLLS * POLL_NS;
}

static bool has_failed(const struct sched *sched)
{
    return result_verdict(sched->run) != VERDICT_PASS && !sched_has_driver(sched->run);
}

/* Lets the thread run, for as long as its requests need no decision. */
static void run_thread(struct sched *sched, struct thread *thread, bool quiet)
{
    struct timeslice slice = {0};

    for (bool just_picked = !quiet; thread && !result_stopped(sched->run); just_picked = false) {
        uint64_t began_ns = now(sched->run);

        assert(thread->state == THREAD_RUNNING);
        sched->continuing = NULL;
        wake_unnotified(sched);
        quiet &= nothing_pending(sched);
        /* A quiet timeslice goes on across the requests in it. */
        if (!quiet || !slice.quiet)
            slice.deadline_ns = deadline_for(sched, thread, quiet, just_picked);
        slice.quiet = quiet;
        slice.others_poll = !TAILQ_EMPTY(&host_of(thread)->sched->pollers);
        slice.nothing_will_come =
            housekeeping_standstill(sched) ||
            (quiet && !has_failed(sched) && (!sched->run->timeline.count || polled_enough(sched)));
        if (!sched->ops->run(thread, &slice))
            break;
        quiet &= slice.quiet;
        account(sched, thread, began_ns, &slice, quiet);
        /* It may have slept with a lock held, and would take it again before the waiter ran. */
        if (sched->current_has_spun && thread->request.kind == REQUEST_SYSCALL &&
            thread->request.syscall == SYS_futex)
            sched->slice_end_ns = now(sched->run);
        sched->current_has_spun = false;
        sched->ops->serve(thread);
        thread = sched->continuing;
    }
}

static void stall(struct sched *sched, enum verdict verdict, const char *reason)
{
    sched->stall_reason = reason;
    sched->ops->stalled(sched->run, verdict);
}

const char *sched_stall_reason(const struct run *run)
{
    return run->sched->stall_reason;
}

/* In a quiet run, where every timer is a poller's. */
static bool a_poller_may_give_up(const struct timeline *timeline)
{
    for (size_t i = 1; i <= timeline->count; i++)
        if (CONTAINER_OF(timeline->heap[i], struct thread, timer)->idleness & IDLE_BOUNDED)
            return true;
    return false;
}

/* The pollers take turns in the order of their timers, and no time passes in between. */
static void step_quietly(struct sched *sched)
{
    const struct timeline *timeline = &sched->run->timeline;
    struct thread *poller =
        timeline->count ? CONTAINER_OF(timeline->heap[1], struct thread, timer) : NULL;

    if (sched->ops->await_outside(sched->run))
        return;
    if (!poller || (polled_enough(sched) && !a_poller_may_give_up(timeline))) {
        stall(sched, VERDICT_HANG,
              "Every thread waits, and nothing is under way that could end that");
        return;
    }
    if (has_failed(sched) && sched->quiet_ns >= FAILED_QUIET_NS && a_poller_may_give_up(timeline)) {
        stall(sched, VERDICT_TIMEOUT, GRACE_IS_OVER);
        return;
    }
    assert(poller->state == THREAD_IDLE);
    thread_dequeue(poller);
    run_thread(sched, poller, true);
}

static void skip_time(struct sched *sched)
{
    struct timeline *timeline = &sched->run->timeline;
    uint64_t late_ns = housekeeping_skip_to(sched);

    sched->quiet_ns = 0;
    if (timeline->heap[1]->fire != on_thread_timer)
        housekeeping_timer_fires(sched);
    timeline_step(timeline);
    while (timeline_next(timeline) <= late_ns && housekeeping_standstill(sched))
        timeline_step(timeline);
    if (late_ns && housekeeping_standstill(sched))
        timeline_run(timeline, late_ns);
    sched->ops->time_skipped(sched->run);
}

static void step(struct sched *sched)
{
    struct run *run = sched->run;

    if (sched->ready_count) {
        struct thread *thread = pick_ready(sched);

        if (thread->retry) {
            thread->retry = false;
            sched->ops->retry(thread);
        }
        if (thread->state == THREAD_RUNNING)
            run_thread(sched, thread, false);
    } else if (nothing_pending(sched)) {
        step_quietly(sched);
    } else if (timeline_next(&run->timeline) >= run->config->time_limit_ns) {
        run->timeline.now_ns = run->config->time_limit_ns;
    } else {
        skip_time(sched);
    }
}

bool sched_step(struct run *run)
{
    struct sched *sched = run->sched;
    const struct timer *start = &sched->startup.timer;

    if (result_stopped(run))
        return false;
    sched->ops->between_steps(run);
    if (!sched->ready_count)
        wake_unnotified(sched);
    if (!startup_advance(sched))
        return false;
    if (now(run) >= run->config->time_limit_ns && housekeeping_hung(sched))
        stall(sched, VERDICT_HANG,
              "Up to the --time-limit, threads only woke by their timers and found nothing to do");
    else if (now(run) >= run->config->time_limit_ns)
        stall(sched, VERDICT_TIMEOUT, "The run reached its --time-limit");
    else if (housekeeping_grace_is_over(sched))
        stall(sched, VERDICT_TIMEOUT, GRACE_IS_OVER);
    else if (timer_armed(start) && start->due_ns <= now(run))
        timeline_run(&run->timeline, now(run));
    else
        step(sched);
    return true;
}
