/*
 * The latest accesses to one process's registered memory, and which of them a new one races with.
 *
 * Two accesses race if they share bytes, one writes, one is a device's, and neither happens before
 * the other. Programs also race on purpose, to signal, and these do not count:
 *
 * - a device's access to at most one aligned word, which is a flag, a counter or a lock
 * - a read and a write that share fewer than three words close together: a poll of a header
 */
#ifndef SIM_RDMA_HISTORY_H
#define SIM_RDMA_HISTORY_H

#include "sim/core/happens_before.h"
#include "traces/memory_uses.h"

/* Who made an access, or posted the WR that made it. */
struct actor {
    uint32_t host, thread, stack;
};

struct past_access {
    uint64_t start, end, time_ns;
    enum memory_use use;
    struct actor actor;
    struct moment moment;

    /* Of a device's access: the latest run of its bytes that unordered accesses have touched. */
    struct shared_run {
        uint64_t start, end, words;
    } shared;
};

/* It starts zeroed. */
struct history {
    struct past_access *accesses; /* oldest first */
    size_t count;
};

/* `start` and `end` are those of the bytes that the two share. */
typedef void race_reporter(void *data, const struct past_access *first,
                           const struct past_access *second, uint64_t start, uint64_t end);

bool is_one_word(uint64_t start, uint64_t end);

/* `clock` is what happens before the access. The caller leaves out a device's single words. */
void history_add(struct history *history, struct past_access access, const struct clock *clock,
                 race_reporter *report, void *data);
void history_clear(struct history *history);

#endif
