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

static bool all_waiting(const struct sched *sched)
{
    const struct timeline *timeline = &sched->run->timeline;
    uint64_t taken_ns = timeline->now_ns - sched->startup.waiting_since_ns;

    if (taken_ns > RUNNING_TIMEOUT_NS)
        return true;
    if (sched->ready_count || sched->delayed_count)
        return false;
    for (size_t i = 1; i <= timeline->count && taken_ns <= TIMERS_TIMEOUT_NS; i++) {
        const struct timer *timer = timeline->heap[i];

        if (!timer->background && !timer->external &&
            timer->due_ns <= timeline->now_ns + WAITING_HORIZON_NS)
            return false;
    }
    return true;
}

static void start_next_host(struct timer *timer)
{
    struct sched *sched = CONTAINER_OF(timer, struct sched, startup.timer);
    struct host *host = run_host(sched->run, ++sched->startup.started_count);

    sched->startup.waiting_since_ns = now(sched->run);
    sched->quiet_ns = 0;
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

void sched_await_rest(struct run *run, bool awaited)
{
    run->sched->startup.awaits_rest = awaited;
    run->sched->startup.waiting_since_ns = now(run);
    run->sched->quiet_ns = 0;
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
        startup->waiting_since_ns = now(run);
    startup->winding_down = true;
    return !TAILQ_EMPTY(&sched->processes) && !all_waiting(sched);
}
