#include "sim/sched/delays.h"

#include "shim/strategy/preemption.h"
#include "sim/core/code_points.h"
#include "sim/core/journal.h"
#include "sim/sched/state.h"

/* By so much a staggered delay outlasts the others: time to set up a QP, or for a few messages. */
#define STAGGER_NS (300 * MICROSECOND)

/* Unless `seeded`, only a forced choice gives a delay. */
static struct delay decide_as(enum choice kind, const struct thread *thread,
                              const struct request *request, bool seeded)
{
    struct run *run = run_of(thread);
    struct delay delay = {.point = {.name = {.kind = kind,
                                             .host = host_of(thread)->number,
                                             .who = thread->ordinal,
                                             .point = (uint32_t)request->point.point,
                                             .ordinal = request->point.ordinal},
                                    .site = request->point.site,
                                    .visit = seeded ? request->point.visit : 0,
                                    .has_proposal = seeded && request->point.staggered,
                                    .proposal = MAX(thread->process->delayed_until_ns, now(run)) -
                                                now(run) + STAGGER_NS}};

    if (delay.point.visit && code_point_of(request->point.point)) {
        delay.point.has_proposal = true;
        delay.point.proposal = strategy_preemption_ns(choices_strategy(run), delay.point.site,
                                                      delay.point.visit, run->config->max_delay_ns);
    }
    delay.length_ns = choice_value(run, &delay.point, run->config->max_delay_ns);
    return delay;
}

struct delay delay_decide(const struct thread *thread, const struct request *request)
{
    assert(request->kind == REQUEST_POINT);

    bool at_instruction = code_point_of(request->point.point);

    if (!request->point.point || (request->point.point >= POINTS && !at_instruction) ||
        !request->point.ordinal)
        return (struct delay){0};

    bool seeded = !housekeeping_is_all(run_of(thread)->sched);

    if (request->point.side == SIDE_AFTER)
        return decide_as(CHOICE_AFTER, thread, request, seeded);

    bool whole_host = seeded && !at_instruction && !request->point.staggered &&
                      !thread_is_alone(thread) &&
                      strategy_delays_host(choices_strategy(run_of(thread)), request->point.site);
    struct delay delay = decide_as(CHOICE_STALL, thread, request, whole_host);

    return delay.length_ns ? delay : decide_as(CHOICE_BEFORE, thread, request, seeded);
}

void delay_inject(struct thread *thread, struct delay delay,
                  uint32_t (*stack_of)(struct thread *thread))
{
    struct run *run = run_of(thread);

    assert(delay.length_ns);
    /* It may have stored what they poll for, which takes no call that would wake them. */
    if (code_point_of(delay.point.name.point))
        host_wake_pollers(host_of(thread));
    /* Where nothing can happen meanwhile, a seed keeps its allowance for a better place. */
    if (sched_is_idle(run) && !delay.point.forced)
        delay.length_ns = STRATEGY_IDLE_DELAY_NS;

    struct choice_origin origin = {.thread = thread->ordinal, .stack = stack_of(thread)};

    origin.process = (uint32_t)journal_pid(run, thread->process->pid);
    choice_record(run, &delay.point, delay.length_ns, origin);
    thread->process->delayed_until_ns =
        MAX(thread->process->delayed_until_ns, now(run) + delay.length_ns);
    thread->last_delayed_ns = now(run);
    if (delay.point.name.kind == CHOICE_STALL)
        host_pause(host_of(thread), now(run) + delay.length_ns);
    thread_delay(thread, now(run) + delay.length_ns);
}
