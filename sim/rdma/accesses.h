/* What sim/run tells the memory model and the search for DMA races. */
#ifndef SIM_RDMA_ACCESSES_H
#define SIM_RDMA_ACCESSES_H

#include "sim/kernel/kernel.h"

/* Before the records of each timeslice are taken. The first call gives the fabric its dma_hooks. */
void accesses_timeslice(struct thread *thread);
void accesses_end_timeslice(struct run *run);

void accesses_post(struct thread *thread, const struct record *record); /* a valid WR */

/* For each event of a thread. True: it has been dealt with, and is not to be journalled. */
bool accesses_take_event(struct thread *thread, struct event *event);

#endif
