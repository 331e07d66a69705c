#include "sim/core/happens_before.h"

struct happens_before {
    struct clock *cpus;  /* by host */
    struct map messages; /* the clocks of those that are on their way */
    uint64_t last_message;
};

static void widen(struct clock *clock, uint32_t count)
{
    if (count <= clock->count)
        return;
    clock->ticks = xrealloc(clock->ticks, count * sizeof(*clock->ticks));
    memset(clock->ticks + clock->count, 0, (count - clock->count) * sizeof(*clock->ticks));
    clock->count = count;
}

void clock_join(struct clock *clock, const struct clock *other)
{
    widen(clock, other->count);
    for (uint32_t i = 0; i < other->count; i++)
        clock->ticks[i] = MAX(clock->ticks[i], other->ticks[i]);
}

void clock_learn(struct clock *clock, struct moment moment)
{
    widen(clock, moment.agent + 1);
    clock->ticks[moment.agent] = MAX(clock->ticks[moment.agent], moment.tick);
}

void clock_free(struct clock *clock)
{
    free(clock->ticks);
    *clock = (struct clock){0};
}

void happens_before_start(struct run *run)
{
    run->happens_before = NEW(struct happens_before);
    run->happens_before->cpus = xzalloc(run->config->host_count * sizeof(struct clock));
    EACH_HOST (host, run)
        clock_learn(cpu_clock(host), (struct moment){host->number - 1, 1});
}

struct clock *cpu_clock(const struct host *host)
{
    return &host->run->happens_before->cpus[host->number - 1];
}

struct moment cpu_moment(const struct host *host)
{
    return (struct moment){host->number - 1, cpu_clock(host)->ticks[host->number - 1]};
}

void cpu_release(const struct host *host, struct clock *clock)
{
    clock_join(clock, cpu_clock(host));
    cpu_clock(host)->ticks[host->number - 1]++;
}

void cpu_acquire_all(const struct host *learner)
{
    EACH_HOST (host, learner->run)
        if (host != learner)
            cpu_release(host, cpu_clock(learner));
}

uint64_t cpu_send(const struct host *host)
{
    struct happens_before *order = host->run->happens_before;

    if (!order)
        return 0;

    struct clock *clock = NEW(struct clock);

    cpu_release(host, clock);
    map_put(&order->messages, ++order->last_message, clock);
    return order->last_message;
}

void cpu_receive(const struct host *host, uint64_t message)
{
    struct clock *clock = message ? map_get(&host->run->happens_before->messages, message) : NULL;

    if (!clock)
        return;
    clock_join(cpu_clock(host), clock);
    map_remove(&host->run->happens_before->messages, message);
    clock_free(clock);
    free(clock);
}
