/*
 * The process's System V segments. Linux never joins the parts into which mprotect() splits one.
 * The program and the supervisor would then see other mappings, so no page of one is ever
 * protected.
 */
#include <sys/shm.h>

#include "shim/sim/guards/registered.h"

enum { MAX_SEGMENTS = 256 };

static struct segment {
    uintptr_t start, end;
} segments[MAX_SEGMENTS];

static size_t segment_count;

/* Once the table is full, it stays so, and its last entry grows to cover the rest. */
void segment_attached(long id, uintptr_t start)
{
    struct shmid_ds status;
    uintptr_t end = RAW(SYS_shmctl, id, IPC_STAT, &status) ? UINTPTR_MAX : start + status.shm_segsz;
    struct segment *last = &segments[MAX_SEGMENTS - 1];

    if (segment_count < MAX_SEGMENTS)
        segments[segment_count++] = (struct segment){start, end};
    else
        *last = (struct segment){MIN(last->start, start), MAX(last->end, end)};
}

void segment_detached(uintptr_t start)
{
    for (size_t i = segment_count; i--;)
        if (segments[i].start == start && segment_count < MAX_SEGMENTS)
            segments[i] = segments[--segment_count];
}

bool range_is_in_segment(uintptr_t start, uint64_t length)
{
    for (size_t i = 0; i < segment_count; i++)
        if (start < segments[i].end && segments[i].start < start + length)
            return true;
    return false;
}
