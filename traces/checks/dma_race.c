#include "traces/checks/dma_race.h"

#include "traces/checks/phrases.h"
#include "traces/memory_uses.h"

static const char *label_of(uint64_t use)
{
    if (use_is_cpu(use))
        return use == USE_STORE ? "stored" : "loaded";
    if (use == USE_WRITE || use == USE_READ)
        return use == USE_WRITE ? "WRITE posted" : "READ posted";
    return use == USE_RECEIVE ? "receive posted" : "posted";
}

static const char *hazard_of(uint64_t first, uint64_t second)
{
    return use_writes(first) && use_writes(second)
               ? "Memory may end up with the data of either, or a mixture."
               : "The reader may get old data, new data or a mixture.";
}

/* One loop or memcpy() has many instructions, so a CPU's access counts by the callers. */
static uint64_t side_key(const struct checks *checks, uint32_t number, uint64_t use)
{
    const struct stack *stack = stack_at(checks->config.stacks, number);
    uint64_t key = use;

    for (uint32_t i = use_is_cpu(use); stack && i < stack->count; i++)
        key = hash64(key, stack->frames[i]);
    return key;
}

void on_dma_race(struct checks *checks)
{
    const struct dma_race_fields *race = AS(dma_race, checks->event);
    struct event_location second = checks->here, first = {.event = second.event,
                                                          .time_ns = race->first_ns,
                                                          .host = (uint32_t)race->first_host,
                                                          .stack = (uint32_t)race->first_stack,
                                                          .thread = (uint32_t)race->first_thread};
    struct finding finding = finding_draft(
        CHECK_DMA_RACE, checks->here, "Nothing orders %s and %s, on %s at 0x%" PRIx64,
        use_name(race->first_use), use_name(race->use), counted(race->length, "byte"), race->addr);

    second.host = (uint32_t)race->by_host;
    second.thread = (uint32_t)race->by_thread;
    finding_explain(&finding, "They came in that order in this run, %s apart. %s",
                    time_text(second.time_ns - MIN(first.time_ns, second.time_ns)),
                    hazard_of(race->first_use, race->use));
    finding_relate(&finding, label_of(race->first_use), first);
    finding_relate(&finding, label_of(race->use), second);
    /* The same two in the other order are the same race. */
    finding.key =
        side_key(checks, first.stack, race->first_use) + side_key(checks, second.stack, race->use);
    /* It has no rank: a program may well tolerate a race, and fail for another reason. */
    finding_report(checks, &finding);
}
