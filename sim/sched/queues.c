/* Moving threads between their states. scheduler.h has the policy. */
#include "sim/core/choices.h"
#include "sim/sched/state.h"

static struct sched *sched_of(const struct thread *thread)
{
    return run_of(thread)->sched;
}

static void count_state(const struct thread *thread, int change)
{
    struct sched *sched = sched_of(thread);

    if (thread->state == THREAD_READY) {
        sched->ready_count += change;
    } else if (thread->state == THREAD_DELAYED) {
        sched->delayed_count += change;
    } else if (thread->state == THREAD_SPINNING) {
        sched->spinning_count += change;
        host_of(thread)->sched->spinning_count += change;
    }
}

void thread_dequeue(struct thread *thread)
{
    struct sched *sched = sched_of(thread);

    count_state(thread, -1);
    sched->ops->stop_waiting(thread);
    if (thread->queue)
        TAILQ_REMOVE(thread->queue, thread, in_queue);
    if (sched->continuing == thread)
        sched->continuing = NULL;
    if (sched->current == thread)
        sched->current = NULL;
    thread->queue = NULL;
    thread->state = THREAD_RUNNING;
    timer_cancel(&sched->run->timeline, &thread->timer);
    assert(!sched->ready_count == TAILQ_EMPTY(&sched->ready));
}

static void enter(struct thread *thread, enum thread_state state, struct thread_list *queue,
                  uint64_t deadline_ns)
{
    struct run *run = run_of(thread);

    assert(thread->state == THREAD_RUNNING && !thread->queue && !timer_armed(&thread->timer));
    thread->state = state;
    thread->queue = queue;
    thread->since_ns = now(run);
    if (queue)
        TAILQ_INSERT_TAIL(queue, thread, in_queue);
    count_state(thread, 1);
    /* A poller that reads no clock is not waiting for time to pass, so its timer hides no hang. */
    thread->timer.background = state == THREAD_IDLE && !(thread->idleness & IDLE_READ_CLOCK);
    timer_arm(&run->timeline, &thread->timer, deadline_ns);
}

void thread_block(struct thread *thread, struct thread_list *queue, uint64_t deadline_ns)
{
    enter(thread, THREAD_BLOCKED, queue, deadline_ns);
}

void thread_delay(struct thread *thread, uint64_t until_ns)
{
    thread_dequeue(thread);
    enter(thread, THREAD_DELAYED, NULL, until_ns);
}

/* It polled before the devices had caught up with it, so what it waits for may be there by now. */
static void wake_if_stale(struct thread *thread)
{
    if (thread->missed_activity || thread->interrupted)
        thread_ready(thread);
    thread->interrupted = false;
}

void thread_idle(struct thread *thread, unsigned idleness, uint64_t until_ns)
{
    thread->idleness = idleness;
    enter(thread, THREAD_IDLE, &host_of(thread)->sched->pollers, until_ns);
    if (idleness & IDLE_PREEMPTED)
        thread->interrupted = false;
    else
        wake_if_stale(thread);
}

void thread_spin(struct thread *thread)
{
    enter(thread, THREAD_SPINNING, &host_of(thread)->sched->pollers, NEVER);
    wake_if_stale(thread);
}

void thread_continue(struct thread *thread)
{
    assert(thread->state == THREAD_RUNNING);
    sched_of(thread)->continuing = thread;
}

static void move_to_front(struct thread *thread)
{
    struct thread_list *ready = &sched_of(thread)->ready;

    assert(thread->queue == ready);
    TAILQ_REMOVE(ready, thread, in_queue);
    TAILQ_INSERT_HEAD(ready, thread, in_queue);
}

void thread_enqueue(struct thread *thread)
{
    struct sched *sched = sched_of(thread);
    uint64_t now_ns = now(sched->run), paused_until_ns = host_of(thread)->sched->paused_until_ns;
    bool keeps_slice =
        thread == sched->current && thread->state == THREAD_RUNNING && now_ns < sched->slice_end_ns;

    if (now_ns < paused_until_ns) {
        thread_delay(thread, paused_until_ns);
        return;
    }
    thread_dequeue(thread);
    enter(thread, THREAD_READY, &sched->ready, NEVER);
    if (keeps_slice) {
        move_to_front(thread);
        sched->current = thread;
    }
}

void thread_ready(struct thread *thread)
{
    const struct run *run = run_of(thread);
    uint64_t delay_ns =
        choose(host_of(thread), CHOICE_PAUSE, thread->request.kind, run->config->max_delay_ns);

    if (delay_ns)
        thread_delay(thread, now(run) + delay_ns);
    else
        thread_enqueue(thread);
}

void thread_finish(struct thread *thread, int64_t value)
{
    if (thread->state == THREAD_BLOCKED && !timer_armed(&thread->timer))
        housekeeping_progress(sched_of(thread));
    thread->reply.value = value;
    thread_ready(thread);
}

void thread_wake(struct thread *thread)
{
    thread->retry = thread->state == THREAD_BLOCKED;
    thread_ready(thread);
}

void on_thread_timer(struct timer *timer)
{
    struct thread *thread = CONTAINER_OF(timer, struct thread, timer);

    if (thread->state == THREAD_BLOCKED)
        thread_wake(thread);
    else
        thread_enqueue(thread);
}

void wake_all(struct thread_list *queue)
{
    TAILQ_FOREACH_SAFE (thread, queue, in_queue)
        thread_wake(thread);
}

void thread_interrupt(struct thread *thread)
{
    bool waits = thread->state == THREAD_BLOCKED || thread->state == THREAD_IDLE ||
                 thread->state == THREAD_SPINNING;

    thread->interrupted = true;
    if (waits && !thread_in_vfork(thread))
        thread_wake(thread);
}

/* Whichever returns to the program first takes the signal. Like Linux, prefer the main thread. */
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
    host->sched->paused_until_ns = MAX(host->sched->paused_until_ns, until_ns);
    TAILQ_FOREACH_SAFE (thread, &host->run->sched->ready, in_queue)
        if (host_of(thread) == host)
            thread_enqueue(thread);
}

void host_wake_pollers(struct host *host)
{
    host->run->sched->quiet_ns = 0;
    TAILQ_FOREACH_SAFE (thread, &host->sched->pollers, in_queue)
        if (thread->state == THREAD_IDLE)
            thread_wake(thread);
    host->sched->active = true;
    timer_cancel(&host->run->timeline, &host->sched->wake_timer);
}

static void on_wake_timer(struct timer *timer)
{
    host_wake_pollers(CONTAINER_OF(timer, struct sched_host, wake_timer)->host);
}

void host_wake_pollers_by(struct host *host, uint64_t due_ns)
{
    struct timer *timer = &host->sched->wake_timer;

    timer->fire = on_wake_timer;
    if (!timer_armed(timer))
        timer_arm(&host->run->timeline, timer, due_ns);
}
