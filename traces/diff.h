/*
 * Finds where two runs diverge. Each thread is compared with the same thread of the other run, by
 * event_essence(), so timing and the order between threads do not count.
 *
 * Nor does what a program has no say in: the QP attributes that rdma_cm gets from the kernel, the
 * queries that the libraries make, and, between two kinds of device, the sizes and indexes that
 * depend on the device.
 */
#ifndef TRACES_DIFF_H
#define TRACES_DIFF_H

#include "traces/merge.h"

/* The numbers of the two events; 0 where that run's thread has no further one. */
struct divergence {
    uint64_t numbers[2];
    uint32_t host, thread;
};

/*
 * False if every thread did the same. Injected faults, and hosts that the first run lacks, count
 * only if the comparison is `whole`. Both runs are read to their ends.
 */
bool diff_find(struct merge runs[2], bool whole, struct divergence *divergence);

/* The libraries make these calls by themselves, more or less often, and they change nothing. */
bool is_library_query(const struct event *event);

#endif
