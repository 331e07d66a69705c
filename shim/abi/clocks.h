/*
 * The simulated clocks, and conversions to and from the kernel's time structures. Every clock shows
 * the time since the start of the run plus a fixed base. A time too large to represent is NEVER.
 */
#ifndef SHIM_ABI_CLOCKS_H
#define SHIM_ABI_CLOCKS_H

#include <sys/time.h>
#include <time.h>

#include "shim/abi/protocol.h"

/* Negative ids are the CPU clocks of processes and threads. */
static inline bool clock_exists(clockid_t clock)
{
    return clock <= CLOCK_TAI;
}

/* What the clock reads when the run begins. */
static inline uint64_t clock_base_ns(clockid_t clock)
{
    if (clock < 0 || clock == CLOCK_PROCESS_CPUTIME_ID || clock == CLOCK_THREAD_CPUTIME_ID)
        return 0;
    return clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE ||
                   clock == CLOCK_REALTIME_ALARM || clock == CLOCK_TAI
               ? REALTIME_BASE_NS
               : UPTIME_BASE_NS;
}

static inline bool timespec_valid(const struct timespec *time)
{
    return time->tv_sec >= 0 && time->tv_nsec >= 0 && (uint64_t)time->tv_nsec < SECOND;
}

static inline uint64_t timespec_ns(const struct timespec *time)
{
    uint64_t seconds = (uint64_t)time->tv_sec;

    return seconds >= INT64_MAX / SECOND ? NEVER : seconds * SECOND + (uint64_t)time->tv_nsec;
}

/* When the clock shows this time, counted from the start of the run. 0 if it is before that. */
static inline uint64_t run_time_of(clockid_t clock, const struct timespec *time)
{
    uint64_t ns = timespec_ns(time);

    return ns == NEVER ? NEVER : ns - MIN(ns, clock_base_ns(clock));
}

static inline struct timespec timespec_of(uint64_t ns)
{
    return (struct timespec){(time_t)(ns / SECOND), (long)(ns % SECOND)};
}

static inline struct timeval timeval_of(uint64_t ns)
{
    return (struct timeval){(time_t)(ns / SECOND), (suseconds_t)(ns % SECOND / MICROSECOND)};
}

#endif
