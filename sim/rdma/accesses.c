#include "sim/rdma/accesses.h"

#include "sim/core/choices.h"
#include "sim/rdma/device.h"
#include "sim/rdma/jitter.h"

static uint64_t address_of(struct mr_range range)
{
    uint64_t address = 0;

    pin_locate(range.mr->memory, range.offset, &address);
    return address;
}

void accesses_timeslice(struct thread *thread)
{
    static const struct dma_hooks hooks = {jitter_freedom, address_of};

    if (choices_are_made(run_of(thread)))
        host_of(thread)->node->fabric->dma_hooks = &hooks;
}
