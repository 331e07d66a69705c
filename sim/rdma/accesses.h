/* What sim/run tells the memory model and the search for DMA races. */
#ifndef SIM_RDMA_ACCESSES_H
#define SIM_RDMA_ACCESSES_H

#include "sim/kernel/kernel.h"

/* Before the records of each timeslice are taken. The first call gives the fabric its dma_hooks. */
void accesses_timeslice(struct thread *thread);

#endif
