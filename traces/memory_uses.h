/* The ways in which registered memory is used: the `use` of `memory_access` and `dma_race` events.
 */
#ifndef TRACES_MEMORY_USES_H
#define TRACES_MEMORY_USES_H

#include <stdbool.h>
#include <stdint.h>

/* The `device_step` at which a responder executes a request. It may have dropped earlier copies. */
#define STEP_CARRIES_OUT "carries out"

/* clang-format off */
/* Whether it writes, and what it is called. Traces store the numbers, so add only at the end. */
#define MEMORY_USES(X) \
    X(LOAD, false, "a load by the CPU") \
    X(STORE, true, "a store by the CPU") \
    X(WRITE, true, "an incoming RDMA WRITE") \
    X(READ, false, "an incoming RDMA READ") \
    X(ATOMIC, true, "an incoming atomic") \
    X(RECEIVE, true, "a message that fills a receive") \
    X(GATHER, false, "the fetch of outgoing data") \
    X(RESPONSE, true, "the response to a READ or an atomic") \
    X(ATOMIC_STORE, true, "the store of an incoming atomic's result")

enum memory_use {
#define X(id, ...) USE_##id,
    MEMORY_USES(X)
#undef X
    MEMORY_USE_COUNT
};
/* clang-format on */

/* These take any number, since it may come from a file. */
static inline bool use_is_cpu(uint64_t use)
{
    return use == USE_LOAD || use == USE_STORE;
}

static inline bool use_writes(uint64_t use)
{
#define X(id, writes, name) writes,
    static const bool writing[] = {MEMORY_USES(X)};
#undef X

    return use < MEMORY_USE_COUNT && writing[use];
}

static inline const char *use_name(uint64_t use)
{
#define X(id, writes, name) name,
    static const char *const names[] = {MEMORY_USES(X)};
#undef X

    return use < MEMORY_USE_COUNT ? names[use] : "an access";
}

#endif
