/*
 * What the processes of one host share on a real device, so that rules count by the host.
 *
 * In a run, the supervisor keeps this in a file, whose path is in STATE_VARIABLE. A bare preload
 * keeps it in anonymous memory, which only its forked children share. Counts are updated
 * atomically.
 */
#ifndef SHIM_ABI_HOST_STATE_H
#define SHIM_ABI_HOST_STATE_H

#include <netinet/in.h>
#include <time.h>

#include "traces/rules/rule.h"

#define STATE_VARIABLE "RDMASIM_STATE"

struct host_state {
    uint64_t began_ns; /* time 0 of events and of at=, on CLOCK_MONOTONIC; 0: not set yet */
    struct rule_counts counts;
    uint32_t qps_created;
    uint32_t polled; /* a CQ was found empty: the host is waiting, though it does not sleep */
    /* In the lab, where all hosts share one kernel: this host's own device and address. */
    char device[16];
    struct in_addr address;
};

static inline uint64_t monotonic_ns(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
}

#endif
