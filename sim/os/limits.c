#include "sim/os/limits.h"

#include <inttypes.h>
#include <sys/resource.h>

#include "shim/abi/queues.h"
#include "traces/base/base.h"

enum {
    /* The supervisor maps every open device of the run. This many take half of its addresses. */
    DEVICES_IN_HALF = 128,
    SLOTS_SHARE = 4,          /* the slots take at most this fraction of a file */
    MIN_FILE_BYTES = 1 << 20, /* room for a few small CQs, and for struct shared */
};

struct limit {
    const char *name; /* NULL: nothing limits a device's file */
    uint64_t value, divisor;
};

static struct limit tightest_limit(void)
{
    struct rlimit addresses = {RLIM_INFINITY}, file = {RLIM_INFINITY};

    getrlimit(RLIMIT_AS, &addresses);
    getrlimit(RLIMIT_FSIZE, &file);

    const struct limit limits[] = {{"the limit on address space (ulimit -v)", addresses.rlim_cur,
                                    (uint64_t)2 * DEVICES_IN_HALF},
                                   {"the limit on file size (ulimit -f)", file.rlim_cur, 1}};
    struct limit tightest = {NULL, DEVICE_FILE_BYTES, 1};

    for (size_t i = 0; i < COUNT(limits); i++)
        if (limits[i].value / limits[i].divisor < tightest.value / tightest.divisor)
            tightest = limits[i];
    return tightest;
}

uint64_t device_file_bytes(void)
{
    static uint64_t bytes;

    if (!bytes) {
        struct limit limit = tightest_limit();

        bytes = limit.value / limit.divisor / PAGE_BYTES * PAGE_BYTES;
    }
    return bytes;
}

uint32_t device_file_handles(void)
{
    const uint64_t per_page = PAGE_BYTES / sizeof(union object_slot);

    return (uint32_t)MIN(MAX_HANDLES, device_file_bytes() / SLOTS_SHARE / PAGE_BYTES * per_page);
}

uint64_t device_rings_offset(void)
{
    return SLOTS_OFFSET + device_file_handles() * sizeof(union object_slot);
}

void limits_check(void)
{
    struct limit limit = tightest_limit();

    if (device_file_bytes() < MIN_FILE_BYTES)
        die("%s is %" PRIu64 " KiB, and simulation needs %" PRIu64 " KiB; raise it", limit.name,
            limit.value >> 10, MIN_FILE_BYTES * limit.divisor >> 10);
}

void limits_blame(const char *what)
{
    struct limit limit = tightest_limit();

    if (limit.name)
        die("%s of %" PRIu64 " KiB leaves the simulator no room for %s; raise it", limit.name,
            limit.value >> 10, what);
}
