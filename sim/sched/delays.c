/* Holding a thread up at one of the points of shim/abi/points.h. */
#include "sim/core/choices.h"
#include "sim/core/journal.h"

static struct choice_point occasion;
static uint64_t span_ns;

static uint64_t answer_as(enum choice kind, const struct thread *thread, bool may_be_seeded)
{
    const uint64_t *args = shared->request.args;

    occasion = (struct choice_point){
        {kind, host_of(thread)->number, thread->ordinal, (uint32_t)args[1], args[2]},
        .visit = may_be_seeded ? args[3] : 0,
        .site = args[4],
        .favourite = args[5] && may_be_seeded ? 1 + thread->process->held_ns : 0};
    return span_ns = choice_answer(&occasion, run->max_delay_ns);
}

bool holdup_is_due(const struct thread *thread)
{
    const uint64_t *args = shared->request.args;
    bool alone = !TAILQ_NEXT(TAILQ_FIRST(&thread->process->threads), in_process);
    bool whole_host = !alone && hash64(choices_strategy()->key + 2, args[4]) % 5 == 0;

    if (!args[1] || args[1] >= POINTS || !args[2])
        return false;
    if (args[0] == SIDE_AFTER)
        return answer_as(CHOICE_AFTER, thread, true);
    return answer_as(CHOICE_STALL, thread, whole_host) || answer_as(CHOICE_BEFORE, thread, true);
}

void holdup_begin(struct thread *thread)
{
    /* Where nothing can happen meanwhile, a seed keeps its allowance for a better place. */
    if (scheduler_is_idle() && occasion.seeded)
        span_ns = 1;
    thread->process->held_ns = span_ns;
    choice_note(&occasion, span_ns, thread, journal_stack_of(thread));
    thread->demotion = now();
    if (occasion.name.kind == CHOICE_STALL)
        host_pause(host_of(thread), now() + span_ns);
    thread_unpark(thread);
    thread_park(thread, THREAD_PAUSED, NULL, now() + span_ns);
}
