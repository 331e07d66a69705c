/* A set of addresses, kept as ranges that are sorted and do not touch. It starts zeroed. */
#ifndef SIM_RDMA_RANGES_H
#define SIM_RDMA_RANGES_H

#include "traces/base/base.h"

struct range_set {
    struct address_range {
        uint64_t start, end;
    } * ranges;
    size_t count, capacity;
};

/* Each takes the addresses from `start` up to, and without, `end`. There is at least one. */
bool ranges_contain(const struct range_set *set, uint64_t start, uint64_t end); /* all of them */
void ranges_add(struct range_set *set, uint64_t start, uint64_t end);
bool ranges_remove(struct range_set *set, uint64_t start, uint64_t end); /* false: it had none */

void ranges_clear(struct range_set *set);

#endif
