#include "sim/rdma/accesses.h"

#include "sim/core/choices.h"
#include "sim/rdma/jitter.h"
#include "sim/rdma/races.h"

static uint64_t address_of(struct mr_range range)
{
    uint64_t address = 0;

    pin_locate(range.mr->memory, range.offset, &address);
    return address;
}

void accesses_timeslice(struct thread *thread)
{
    static const struct dma_hooks varying = {jitter_freedom, address_of},
                                  reporting = {jitter_freedom, address_of, races_on_device};
    struct run *run = run_of(thread);
    struct fabric *fabric = host_of(thread)->node->fabric;

    if (!fabric->dma_hooks && run->config->race_budget && run->config->checks) {
        races_start(run);
        fabric->dma_hooks = &reporting;
    } else if (!fabric->dma_hooks && choices_are_made(run)) {
        fabric->dma_hooks = &varying;
    }
    if (run->rdma->races)
        races_timeslice(thread);
}

void accesses_end_timeslice(struct run *run)
{
    if (run->rdma->races)
        races_end_timeslice(run);
}

void accesses_post(struct thread *thread, const struct record *record)
{
    if (run_of(thread)->rdma->races)
        edges_post(thread, record);
}

bool accesses_take_event(struct thread *thread, struct event *event)
{
    if (!run_of(thread)->rdma->races)
        return false;
    if (event->kind == EVENT_memory_access)
        races_on_cpu(thread, event);
    else
        edges_call(thread, event);
    return event->kind == EVENT_memory_access;
}
