/* Who runs next, for how long, and what it means when nobody can. */
#include "sim/core/choices.h"
#include "sim/core/journal.h"
#include "sim/core/result.h"
#include "sim/kernel/kernel.h"
#include "sim/os/deaths.h"
#include "sim/os/real_fds.h"
#include "sim/os/x86_64/spin.h"

#define SLICE_NS (20 * MICROSECOND)
#define STARVATION_NS (200 * MICROSECOND)
#define SHORT_SLICE_NS UINT64_C(500)

/* With nothing else pending, this many empty polls in all, and no clock read, are a hang. */
#define HANG_POLLS (UINT64_C(1) << 25)
#define QUIET_SLICE_NS (10 * MILLISECOND)

/* Hosts count as waiting when nothing is due this soon; or, if not running, after that long. */
#define SETTLE_NS (20 * MILLISECOND)
#define SETTLE_PATIENCE_NS (200 * MILLISECOND)
#define RUNNING_PATIENCE_NS (10 * SECOND)

struct timeline timeline;
struct host *hosts;

static struct thread_list ready = TAILQ_HEAD_INITIALIZER(ready);
static struct thread *continuing, *current;
static uint32_t ready_count, paused_count, started_count;
static uint64_t slice_end_ns, quiet_ns, phase_start_ns;
static struct timer start_timer;

void thread_unpark(struct thread *thread)
{
    ready_count -= thread->state == THREAD_READY;
    paused_count -= thread->state == THREAD_PAUSED;
    if (thread->state == THREAD_STOPPED)
        spin_release(thread);
    if (thread->queue)
        TAILQ_REMOVE(thread->queue, thread, in_queue);
    if (continuing == thread)
        continuing = NULL;
    if (current == thread)
        current = NULL;
    thread->queue = NULL;
    thread->state = THREAD_RUNNING;
    timer_cancel(&timeline, &thread->timer);
    watch_forget(thread);
}

void thread_park(struct thread *thread, enum thread_state state, struct thread_list *queue,
                 uint64_t deadline_ns)
{
    thread->state = state;
    thread->queue = queue;
    if (queue)
        TAILQ_INSERT_TAIL(queue, thread, in_queue);
    thread->ready_ns = now();
    ready_count += state == THREAD_READY;
    paused_count += state == THREAD_PAUSED;
    /* A poller that reads no clock cannot be waiting for its nap to end. */
    thread->timer.background =
        state == THREAD_NAPPING && !(thread->request.args[1] & IDLE_READ_CLOCK);
    timer_arm(&timeline, &thread->timer, deadline_ns);
}

void thread_continue(struct thread *thread)
{
    continuing = thread;
}

static void move_to_front(struct thread *thread)
{
    TAILQ_REMOVE(&ready, thread, in_queue);
    TAILQ_INSERT_HEAD(&ready, thread, in_queue);
}

void thread_queue(struct thread *thread)
{
    bool keeps_slice = thread == current && thread->state == THREAD_RUNNING && now() < slice_end_ns;

    thread_unpark(thread);
    if (now() < host_of(thread)->paused_until_ns) {
        thread_park(thread, THREAD_PAUSED, NULL, host_of(thread)->paused_until_ns);
        return;
    }
    thread_park(thread, THREAD_READY, &ready, NEVER);
    if (keeps_slice) {
        move_to_front(thread);
        current = thread;
    }
}

void thread_ready(struct thread *thread)
{
    uint64_t pause_ns =
        choose(host_of(thread), CHOICE_PAUSE, thread->request.kind, run->max_delay_ns);

    if (!pause_ns) {
        thread_queue(thread);
        return;
    }
    thread_unpark(thread);
    thread_park(thread, THREAD_PAUSED, NULL, now() + pause_ns);
}

void thread_finish(struct thread *thread, int64_t value)
{
    thread->reply.value = value;
    thread_ready(thread);
}

void thread_wake(struct thread *thread)
{
    thread->retry = thread->state == THREAD_BLOCKED;
    thread_ready(thread);
}

void wake_all(struct thread_list *queue)
{
    TAILQ_FOREACH_SAFE (thread, queue, in_queue)
        thread_wake(thread);
}

void thread_interrupt(struct thread *thread)
{
    bool in_vfork = thread->state == THREAD_BLOCKED && thread->request.kind == REQUEST_BORN;

    thread->interrupted = true;
    if (thread->state >= THREAD_BLOCKED && !in_vfork)
        thread_wake(thread);
}

/* Whichever returns to the program first takes the signal. Like Linux, prefer the first thread. */
void process_interrupt(struct process *process)
{
    struct thread *thread;

    TAILQ_FOREACH (thread, &process->threads, in_process)
        thread_interrupt(thread);
    thread = TAILQ_FIRST(&process->threads);
    if (thread && thread->state == THREAD_READY)
        move_to_front(thread);
}

void host_pause(struct host *host, uint64_t until_ns)
{
    host->paused_until_ns = MAX(host->paused_until_ns, until_ns);
    TAILQ_FOREACH_SAFE (thread, &ready, in_queue)
        if (host_of(thread) == host)
            thread_queue(thread);
}

void host_stir(struct host *host)
{
    quiet_ns = 0;
    TAILQ_FOREACH_SAFE (thread, &host->idlers, in_queue)
        if (thread->state == THREAD_NAPPING)
            thread_wake(thread);
    host->stirred = true;
    timer_cancel(&timeline, &host->stir);
}

static void stir_now(struct timer *timer)
{
    host_stir(CONTAINER_OF(timer, struct host, stir));
}

void host_stir_at(struct host *host, uint64_t due_ns)
{
    host->stir.fire = stir_now;
    if (!timer_armed(&host->stir))
        timer_arm(&timeline, &host->stir, due_ns);
}

/* A stopped thread goes on as soon as anything that its loop reads has changed. */
static void release_spinners(struct host *host)
{
    if (host->stopped_count && host->stirred)
        TAILQ_FOREACH_SAFE (thread, &host->idlers, in_queue)
            if (thread->state == THREAD_STOPPED && spin_would_end(thread))
                thread_wake(thread);
    host->stirred = false;
}

static void settle(void)
{
    files_show_readiness();
    watch_settle();
    for (uint32_t i = 0; spinners_exist() && i < run->host_count; i++)
        release_spinners(&hosts[i]);
}

static bool commands_done(void)
{
    static uint32_t first_running;

    while (first_running < run->host_count &&
           (hosts[first_running].ended || run->commands[first_running].daemon))
        first_running++;
    return first_running == run->host_count;
}

/* Whether every host that has started is waiting for something that the next one may bring. */
static bool all_waiting(void)
{
    uint64_t taken_ns = now() - phase_start_ns;

    if (taken_ns > RUNNING_PATIENCE_NS)
        return true;
    if (ready_count || paused_count)
        return false;
    for (size_t i = 1; i <= timeline.count && taken_ns <= SETTLE_PATIENCE_NS; i++) {
        const struct timer *timer = timeline.heap[i];

        if (!timer->background && !timer->external && timer->due_ns <= now() + SETTLE_NS)
            return false;
    }
    return true;
}

static void start_next_host(struct timer *timer)
{
    phase_start_ns = now();
    quiet_ns = 0;
    if (!hosts[started_count++].lost)
        launch(&hosts[started_count - 1]);
}

/* Starts hosts in turn, and gives daemons the same time to settle at the end. False: all is over.
 */
static bool advance_phase(void)
{
    static bool winding_down;

    if (started_count < run->command_count) {
        if (!timer_armed(&start_timer) && all_waiting()) {
            start_timer.fire = start_next_host;
            timer_arm(&timeline, &start_timer,
                      now() + choose(&hosts[started_count], CHOICE_START, 0, run->max_delay_ns));
        }
        return true;
    }
    if (!commands_done())
        return true;
    if (!winding_down)
        phase_start_ns = now();
    winding_down = true;
    return !TAILQ_EMPTY(&processes) && !all_waiting();
}

bool scheduler_is_idle(void)
{
    settle();
    return !ready_count && !timeline.foreground;
}

static uint64_t rank(const struct thread *thread)
{
    return thread->demotion ? thread->demotion + UINT32_MAX
                            : (uint32_t)hash64(choices_strategy()->key, thread->number);
}

/* As in PCT: a fixed order, in which a thread that has been held up goes last. */
static uint64_t place_by_priority(void)
{
    const struct thread *thread, *best = TAILQ_FIRST(&ready);
    uint64_t place = 0, best_place = 0;

    TAILQ_FOREACH (thread, &ready, in_queue) {
        if (rank(thread) < rank(best)) {
            best = thread;
            best_place = place;
        }
        place++;
    }
    return best_place;
}

static struct thread *take_ready(void)
{
    struct thread *thread = TAILQ_FIRST(&ready);
    struct choice_point occasion = {
        {CHOICE_NEXT, host_of(thread)->number},
        .favourite = choices_strategy()->style == STYLE_PRIORITY ? 1 + place_by_priority() : 0};
    bool starves = now() - thread->ready_ns >= MIN(run->max_delay_ns, STARVATION_NS);
    uint64_t skip = starves ? 0 : choice_answer(&occasion, ready_count - 1);

    if (skip)
        choice_note(&occasion, skip, NULL, 0);
    for (; skip; skip--)
        thread = TAILQ_NEXT(thread, in_queue);
    if (thread != current)
        slice_end_ns = now() + SLICE_NS;
    thread_unpark(thread);
    return current = thread;
}

static uint64_t horizon_for(const struct thread *thread, bool quiet, bool fresh)
{
    uint64_t deadline_ns = quiet ? now() + QUIET_SLICE_NS : timeline_next(&timeline);
    uint64_t cut_ns = fresh && thread->request.kind != REQUEST_IDLE
                          ? choose(host_of(thread), CHOICE_SLICE, 0, SHORT_SLICE_NS)
                          : 0;

    if (ready_count || started_count < run->command_count)
        deadline_ns = MIN(deadline_ns, slice_end_ns);
    else if (host_of(thread)->stopped_count || commands_done())
        deadline_ns = MIN(deadline_ns, now() + MILLISECOND);
    deadline_ns = cut_ns ? now() + cut_ns : MAX(deadline_ns, now() + MIN_TIMESLICE_NS);
    return MIN(deadline_ns, run->time_limit_ns);
}

static void note_turn(struct thread *thread, uint64_t began_ns, bool quiet)
{
    const struct request *request = &thread->request;
    const uint64_t decision[] = {thread->number, request->kind, request->syscall, now()};
    bool read_clock = request->kind == REQUEST_IDLE && request->args[1] & IDLE_READ_CLOCK;

    journal_mix(decision, sizeof(decision));
    host_of(thread)->stirred = true;
    if (shared->did_io)
        watch_stir();
    if (shared->worked)
        host_stir(host_of(thread));
    else if (quiet)
        quiet_ns = read_clock ? 0 : quiet_ns + now() - began_ns;
}

/* Lets the thread run, for as long as its requests need no decision. */
static void run_thread(struct thread *thread, bool quiet)
{
    for (bool fresh = !quiet; thread && !result_stopped(); fresh = false) {
        uint64_t began_ns = now();

        continuing = NULL;
        settle();
        quiet &= !ready_count && !timeline.foreground;
        if (fresh || !quiet || !shared->quiet)
            shared->deadline_ns = horizon_for(thread, quiet, fresh);
        shared->quiet = quiet;
        turn_give(thread);
        if (!turn_await(thread))
            break;
        quiet &= shared->quiet;
        host_of(thread)->stirred = false;
        drain_outbox(thread);
        thread->behind = host_of(thread)->stirred;
        note_turn(thread, began_ns, quiet);
        serve(thread);
        thread = continuing;
    }
    shared->quiet = false;
}

/* Only pollers that read no clock are left. They take turns, and no time passes in between. */
static void run_quietly(void)
{
    struct thread *thread =
        timeline.count ? CONTAINER_OF(timeline.heap[1], struct thread, timer) : NULL;

    if (watch_last_resort())
        return;
    if (!thread || quiet_ns >= HANG_POLLS * POLL_NS) {
        if (!collect_unseen_death())
            report_stall(VERDICT_HANG,
                         "Every thread waits, and nothing is under way that could end that");
        return;
    }
    thread_unpark(thread);
    run_thread(thread, true);
}

static void step(void)
{
    if (ready_count) {
        struct thread *thread = take_ready();

        if (thread->retry)
            serve_again(thread);
        if (thread->state == THREAD_RUNNING)
            run_thread(thread, false);
    } else if (!timeline.foreground) {
        run_quietly();
    } else if (timeline_next(&timeline) >= run->time_limit_ns) {
        timeline.now_ns = run->time_limit_ns;
    } else {
        quiet_ns = 0;
        timeline_step(&timeline);
        turns_check_limits();
    }
}

void scheduler_run(void)
{
    while (!result_stopped()) {
        faults_reap();
        if (!ready_count)
            settle();
        if (!advance_phase())
            return;
        if (now() >= run->time_limit_ns)
            report_stall(VERDICT_TIMEOUT, "The run reached its --time-limit");
        else if (timer_armed(&start_timer) && start_timer.due_ns <= now())
            timeline_run(&timeline, now());
        else
            step();
    }
}
