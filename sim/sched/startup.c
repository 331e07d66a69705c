/*
 * Starting hosts in order, and ending the run.
 *
 * A host starts when all before it are waiting, so nobody has to write `sleep 1`. When the last
 * command that is no daemon has ended, the daemons get the same time to come to rest.
 */
#include "sim/core/choices.h"
#include "sim/sched/state.h"

/* Hosts count as waiting when nothing is due this soon: longer than any step of a set-up. */
#define WAITING_HORIZON_NS (20 * MILLISECOND)
/* A server with a quick periodic timer never gets there, so after this long timers do not count. */
#define TIMERS_TIMEOUT_NS (200 * MILLISECOND)
/* One that computes or polls with a clock never waits at all. */
#define RUNNING_TIMEOUT_NS (10 * SECOND)
/* Its delays may never cease, so only so much of them is added to that. */
#define MAX_EXCUSED_NS (60 * SECOND)

bool startup_commands_done(struct sched *sched)
{
    const struct run *run = sched->run;
    uint32_t *done = &sched->startup.done_count;

    if (sched->startup.driver)
        return false;
    while (*done < run->config->host_count &&
           (run->hosts[*done].ended || run->config->commands[*done].daemon))
        ++*done;
    return *done == run->config->host_count;
}

static void begin_waiting(struct sched *sched)
{
    sched->startup.waiting_since_ns = now(sched->run);
    sched->startup.delayed_before_ns = choices_delayed_ns(sched->run);
    sched->quiet_ns = 0;
    housekeeping_progress(sched);
}

/* Injected delays do not use up the timeouts, or a seed would start a client before its server. */
static bool all_waiting(const struct sched *sched)
{
    const struct timeline *timeline = &sched->run->timeline;
    uint64_t taken_ns = timeline->now_ns - sched->startup.waiting_since_ns;
    uint64_t delayed_ns = choices_delayed_ns(sched->run) - sched->startup.delayed_before_ns;

    if (taken_ns - MIN(taken_ns, MIN(delayed_ns, MAX_EXCUSED_NS)) > RUNNING_TIMEOUT_NS)
        return true;
    if (sched->ready_count || sched->delayed_count)
        return false;
    if (taken_ns - MIN(taken_ns, delayed_ns) > TIMERS_TIMEOUT_NS)
        return true;

    /* What an injected delay holds up is not due before that ends. */
    uint64_t horizon_ns =
        MAX(timeline->now_ns, choices_delayed_until_ns(sched->run)) + WAITING_HORIZON_NS;

    for (size_t i = 1; i <= timeline->count; i++) {
        const struct timer *timer = timeline->heap[i];

        if (!timer->background && !timer->external && timer->due_ns <= horizon_ns)
            return false;
    }
    return true;
}

static void start_next_host(struct timer *timer)
{
    struct sched *sched = CONTAINER_OF(timer, struct sched, startup.timer);
    struct host *host = run_host(sched->run, ++sched->startup.started_count);

    begin_waiting(sched);
    if (!host->lost)
        sched->ops->start_host(host);
}

bool startup_is_waiting(const struct sched *sched)
{
    const struct startup *startup = &sched->startup;

    return startup->driver ? startup->awaits_rest
                           : startup->started_count < sched->run->config->command_count;
}

void sched_set_driver(struct run *run, bool (*advance)(void *data), void *data)
{
    run->sched->startup.driver = advance;
    run->sched->startup.driver_data = data;
}

bool sched_has_driver(const struct run *run)
{
    return run->sched->startup.driver;
}

void sched_await_rest(struct run *run, bool awaited)
{
    run->sched->startup.awaits_rest = awaited;
    begin_waiting(run->sched);
}

bool sched_at_rest(const struct run *run)
{
    return all_waiting(run->sched);
}

static bool next_may_start(const struct sched *sched)
{
    return !sched->ops->may_start ||
           sched->ops->may_start(run_host(sched->run, sched->startup.started_count + 1));
}

bool startup_advance(struct sched *sched)
{
    struct startup *startup = &sched->startup;
    struct run *run = sched->run;

    if (startup->driver)
        return startup->driver(startup->driver_data);
    if (startup->started_count < run->config->command_count) {
        if (!timer_armed(&startup->timer) && next_may_start(sched) && all_waiting(sched)) {
            uint64_t delay_ns = choose(run_host(run, startup->started_count + 1), CHOICE_START, 0,
                                       run->config->max_delay_ns);

            startup->timer.fire = start_next_host;
            timer_arm(&run->timeline, &startup->timer, now(run) + delay_ns);
        }
        return true;
    }
    if (!startup_commands_done(sched))
        return true;
    if (!startup->winding_down)
        begin_waiting(sched);
    startup->winding_down = true;
    return !TAILQ_EMPTY(&sched->processes) && !all_waiting(sched);
}
