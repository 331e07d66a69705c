/*
 * The filter of forced choices. It tells the preload at which scheduling points a choice may be
 * forced, so that it asks the supervisor nowhere else. A set bit may be a false match.
 */
#ifndef SHIM_ABI_POINTS_H
#define SHIM_ABI_POINTS_H

#include "shim/strategy/strategy.h"
#include "traces/base/basics.h"

/* A replay of thousands of choices still leaves most bits clear. */
enum { FORCED_FILTER_BITS = 1 << 16 };

/* Names a thread across the run, from its host's number and its ordinal on that host. */
static inline uint64_t thread_key(uint64_t host, uint64_t thread)
{
    return host << 32 | thread;
}

/* An ordinal of 0 stands for every time that the thread reaches the point. */
static inline uint64_t forced_filter_bit(uint64_t thread, enum side side, uint64_t point,
                                         uint64_t ordinal)
{
    return hash64(hash64(thread, point * SIDES + side), ordinal) % FORCED_FILTER_BITS;
}

#endif
