/* Where two runs part. */
#ifndef TRACES_DIFF_H
#define TRACES_DIFF_H

#include "traces/merge.h"

/* The numbers of the two events; 0 where that run's thread has no further one. */
struct parting {
    uint64_t numbers[2];
    uint32_t host, thread;
};

/*
 * Compares what each thread did and saw, by event_essence(). Timing, and so the order between
 * threads, is passed over. False if they did the same. It reads both to their ends.
 */
bool diff_find(struct merge runs[2], bool with_faults, struct parting *parting);

#endif
