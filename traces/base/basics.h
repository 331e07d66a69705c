/* Macros and arithmetic with no state and nothing to link, so the preload may use them too. */
#ifndef TRACES_BASE_BASICS_H
#define TRACES_BASE_BASICS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/param.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

/* Times are in nanoseconds. */
#define MICROSECOND UINT64_C(1000)
#define MILLISECOND UINT64_C(1000000)
#define SECOND UINT64_C(1000000000)
#define NEVER UINT64_MAX
#define PAGE_BYTES UINT64_C(4096)

#define BYTE_ORDER_MARK "\xef\xbb\xbf" /* which Windows editors put before a text */

static inline uint64_t page_of(uint64_t address)
{
    return address / PAGE_BYTES * PAGE_BYTES;
}

static inline uint64_t round_up(uint64_t value, uint64_t unit)
{
    return (value + unit - 1) / unit * unit;
}

/* A sum that saturates at NEVER. */
static inline uint64_t time_after(uint64_t time_ns, uint64_t span_ns)
{
    return span_ns > NEVER - time_ns ? NEVER : time_ns + span_ns;
}

/* Output number `counter` of SplitMix64 with seed `key`. Every seed's run depends on its values. */
static inline uint64_t hash64(uint64_t key, uint64_t counter)
{
    uint64_t x = key + (counter + 1) * UINT64_C(0x9e3779b97f4a7c15);

    x = (x ^ x >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    x = (x ^ x >> 27) * UINT64_C(0x94d049bb133111eb);
    return x ^ x >> 31;
}

/* This avoids strncmp(), because a sanitizer reaches it through dlsym() while it resolves that. */
static inline bool starts_with(const char *text, const char *prefix)
{
    for (; *prefix; text++, prefix++)
        if (*text != *prefix)
            return false;
    return true;
}

/* Whether a file name is that of a runtime or RDMA library, and so not the program's own code. */
static inline bool is_system_library(const char *name)
{
    static const char *const prefixes[] = {"libc.so",  "libc-",     "ld-linux",      "libpthread",
                                           "libasan.", "libubsan.", "libibverbs.so", "librdmacm.so",
                                           "librxe-",  "libnl-",    "librdmasim"};

    for (size_t i = 0; i < COUNT(prefixes); i++)
        if (starts_with(name, prefixes[i]))
            return true;
    return false;
}

#endif
