#include "sim/rdma/pins.h"

#include "sim/core/journal.h"
#include "sim/rdma/device.h"
#include "sim/rdma/orphans.h"

enum { KEPT_PLACEMENTS = 256 }; /* after more writes than this, a buffer counts as touched */

/* The latest ranges that the device wrote in a process. A ring, indexed by its dma_writes. */
struct placements {
    struct ibv_sge ranges[KEPT_PLACEMENTS];
};

struct extent {
    uint64_t length;
    uint64_t location; /* an address in the process, or an offset in the orphaned pages */
    struct orphaned_pages *orphaned;
};

struct pin {
    TAILQ_ENTRY(pin) link;
    struct process *process; /* NULL once it has gone */
    uint64_t skip;           /* from the start of the first page to that of the MR */
    uint64_t bytes;          /* of the whole pages */
    struct extent *extents;
    size_t count;
    uint64_t start;
    bool reported_orphan;
    struct memory_source *source; /* if it has one, it has no extents, and `bytes` is the MR's */
};

struct range_check {
    uint64_t next, end;
    bool writable;
};

static bool check_mapping(const struct mapping *mapping, void *data)
{
    struct range_check *check = data;

    if (mapping->end <= check->next)
        return true;
    if (mapping->start > check->next || !(check->writable ? mapping->writable : mapping->readable))
        return false;
    check->next = mapping->end;
    return check->next < check->end;
}

uint64_t mapped_until(const struct process *process, uint64_t start, uint64_t end, bool writable)
{
    struct range_check check = {start, end, writable};

    mappings_walk(process, check_mapping, &check);
    return check.next;
}

static void widen_bounds(struct process *process, uint64_t start, uint64_t end)
{
    process->os->pinned_start =
        process->os->pinned_end ? MIN(process->os->pinned_start, start) : start;
    process->os->pinned_end = MAX(process->os->pinned_end, end);
}

int pin_create(struct process *process, uint64_t start, uint64_t length, bool writable,
               struct pin **pin)
{
    uint64_t first = start - start % PAGE_BYTES, end = round_up(start + length, PAGE_BYTES);

    if (start + length < start || end < start + length)
        return -EINVAL;
    if (!process->kernel->memlock_bytes)
        return -EPERM;
    if (end == first)
        return -EINVAL;
    /* Linux counts each registration's pages, whether or not another has them too. */
    if (time_after(process->rdma->pinned_bytes, end - first) > process->kernel->memlock_bytes)
        return -ENOMEM;
    if (mapped_until(process, first, end, writable) < end)
        return -EFAULT;

    struct pin *new = *pin = NEW(struct pin);

    *new = (struct pin){
        .process = process, .skip = start - first, .bytes = end - first, .start = start};
    APPEND(new->extents, new->count, (struct extent){new->bytes, first, NULL});
    TAILQ_INSERT_TAIL(&process->rdma->pins, new, link);
    process->rdma->pinned_bytes += new->bytes;
    widen_bounds(process, first, end);
    return 0;
}

struct pin *pin_adopt(struct process *process, uint64_t start, uint64_t length,
                      struct memory_source *source)
{
    struct pin *pin = NEW(struct pin);

    *pin = (struct pin){.process = process, .bytes = length, .start = start, .source = source};
    TAILQ_INSERT_TAIL(&process->rdma->pins, pin, link);
    if (source->invalidate)
        widen_bounds(process, start - start % PAGE_BYTES,
                     time_after(time_after(start, length), PAGE_BYTES));
    return pin;
}

struct memory_source *pin_source(const struct pin *pin)
{
    return pin->source;
}

struct process *pin_process(const struct pin *pin)
{
    return pin->process;
}

uint64_t pin_start(const struct pin *pin)
{
    return pin->start;
}

void pin_destroy(struct pin *pin)
{
    struct process *process = pin->process;

    if (process) {
        TAILQ_REMOVE(&process->rdma->pins, pin, link);
        process->rdma->pinned_bytes -= pin->source ? 0 : pin->bytes;
        if (TAILQ_EMPTY(&process->rdma->pins))
            process->os->pinned_end = 0;
    }
    if (pin->source)
        pin->source->release(pin->source);
    for (size_t i = 0; i < pin->count; i++)
        orphans_put(pin->extents[i].orphaned);
    free(pin->extents);
    free(pin);
}

void pins_orphan(struct process *process)
{
    TAILQ_DRAIN (pin, &process->rdma->pins, link)
        pin->process = NULL;
    process->rdma->pinned_bytes = process->os->pinned_end = 0;
}

static void note_orphan(struct pin *pin, bool writing)
{
    struct event *event = EVENT(orphan_dma, NULL, .addr = pin->start, .writing = writing);

    if (pin->reported_orphan || !pin->process)
        return;
    pin->reported_orphan = true;
    event->process = (uint32_t)journal_pid(pin->process->host->run, pin->process->pid);
    journal_at(pin->process->host, event);
}

static void transfer(struct pin *pin, uint64_t offset, uint8_t *bytes, size_t length, bool writing)
{
    offset += pin->skip;
    assert(!length || (offset <= pin->bytes && length <= pin->bytes - offset));
    if (pin->source) {
        pin->source->transfer(pin->source, pin->process, offset, bytes, length, writing);
        return;
    }
    for (const struct extent *extent = pin->extents; length; extent++) {
        uint64_t skip = MIN(offset, extent->length), location = extent->location + skip;
        size_t part = MIN(length, extent->length - skip);

        if (extent->orphaned && part)
            note_orphan(pin, writing);
        if (extent->orphaned)
            memcpy(writing ? orphans_bytes(extent->orphaned) + location : bytes,
                   writing ? bytes : orphans_bytes(extent->orphaned) + location, part);
        else if (pin->process && writing)
            dma_write(pin->process, location, bytes, part);
        else if (pin->process)
            dma_read(pin->process, location, bytes, part);
        else if (!writing)
            memset(bytes, 0, part);
        offset -= skip;
        bytes += part;
        length -= part;
    }
}

void pin_read(void *pin, uint64_t offset, void *bytes, size_t length)
{
    transfer(pin, offset, bytes, length, false);
}

void pin_write(void *memory, uint64_t offset, const void *bytes, size_t length)
{
    struct pin *pin = memory;
    struct process *process = pin->process;

    transfer(pin, offset, (uint8_t *)bytes, length, true);
    if (!process)
        return;
    if (!process->rdma->placements)
        process->rdma->placements = NEW(struct placements);
    process->rdma->placements->ranges[process->os->dma_writes++ % KEPT_PLACEMENTS] =
        (struct ibv_sge){pin->start + offset, (uint32_t)length};
    host_wake_pollers(process->host);
}

struct process *pin_locate(const struct pin *pin, uint64_t offset, uint64_t *address)
{
    const struct extent *extent = pin->extents;

    if (pin->source) {
        *address = pin->start + offset;
        return pin->source->invalidate ? pin->process : NULL;
    }
    offset += pin->skip;
    for (; extent < pin->extents + pin->count - 1 && offset >= extent->length; extent++)
        offset -= extent->length;
    *address = extent->location + offset;
    return extent->orphaned ? NULL : pin->process;
}

/* Whether the addresses that were registered still lead to the pin's memory. */
static bool is_in_place(const struct pin *pin)
{
    if (pin->source)
        return pin->source->invalidate;
    return pin->count == 1 && !pin->extents->orphaned &&
           pin->extents->location == pin->start - pin->skip;
}

bool pin_is_untouched(const struct pin *pin, uint64_t iova, const struct ibv_sge *sge,
                      uint64_t dma_writes)
{
    const struct process *process = pin->process;

    if (!process || iova != pin->start || !is_in_place(pin) ||
        process->os->dma_writes - dma_writes > KEPT_PLACEMENTS)
        return false;
    for (; dma_writes < process->os->dma_writes; dma_writes++) {
        const struct ibv_sge *range =
            &process->rdma->placements->ranges[dma_writes % KEPT_PLACEMENTS];

        if (range->addr < sge->addr + sge->length && sge->addr < range->addr + range->length)
            return false;
    }
    return true;
}

bool pins_hold(const struct process *process, uint64_t address)
{
    const struct pin *pin;

    TAILQ_FOREACH (pin, &process->rdma->pins, link)
        if (address - pin->start < pin->bytes - pin->skip)
            return true;
    return false;
}

/* Makes `address` a boundary between extents. */
static void split(struct pin *pin, uint64_t address)
{
    for (size_t i = 0; i < pin->count; i++) {
        struct extent whole = pin->extents[i];

        if (whole.orphaned || address <= whole.location || address >= whole.location + whole.length)
            continue;
        APPEND(pin->extents, pin->count, whole);
        memmove(&pin->extents[i + 1], &pin->extents[i], (pin->count - 1 - i) * sizeof(whole));
        pin->extents[i].length = address - whole.location;
        pin->extents[i + 1] = (struct extent){whole.length - pin->extents[i].length, address, NULL};
    }
}

static void visit_within(struct process *process, uint64_t start, uint64_t length,
                         void (*visit)(struct extent *, void *), void *data)
{
    struct pin *pin;

    TAILQ_FOREACH (pin, &process->rdma->pins, link) {
        if (pin->source)
            continue;
        split(pin, start);
        split(pin, start + length);
        for (struct extent *extent = pin->extents; extent < pin->extents + pin->count; extent++)
            if (!extent->orphaned && extent->location >= start && extent->location - start < length)
                visit(extent, data);
    }
}

/* The pinned part of a range that is being unmapped. */
struct unmapping {
    const struct process *process;
    uint64_t start, end;
    struct orphaned_pages *orphaned;
};

static void measure(struct extent *extent, void *data)
{
    struct unmapping *unmapping = data;

    unmapping->start = MIN(unmapping->start, extent->location);
    unmapping->end = MAX(unmapping->end, extent->location + extent->length);
}

static void orphan_extent(struct extent *extent, void *data)
{
    const struct unmapping *unmapping = data;
    uint64_t offset = extent->location - unmapping->start;

    orphans_fill(unmapping->orphaned, offset, unmapping->process, extent->location, extent->length);
    *extent = (struct extent){extent->length, offset, orphans_get(unmapping->orphaned)};
}

/* Returns whether the range concerns any on-demand MR. */
static bool invalidate(const struct process *process, uint64_t start, uint64_t length)
{
    const struct pin *pin;
    bool concerns = false;

    TAILQ_FOREACH (pin, &process->rdma->pins, link)
        if (length && pin->source && pin->source->invalidate)
            concerns |= pin->source->invalidate(pin->source, start, length);
    return concerns;
}

uint64_t pins_detach(struct process *process, uint64_t start, uint64_t length)
{
    struct unmapping unmapping = {process, .start = UINT64_MAX};
    struct mapping mapping;

    if (!length && mapping_at(process, start, &mapping) && mapping.is_shared)
        length = mapping.end - start;

    bool was_paged = invalidate(process, start, length);

    visit_within(process, start, length, measure, &unmapping);
    if (!unmapping.end)
        return was_paged ? length : 0;
    unmapping.orphaned = orphans_new(unmapping.end - unmapping.start);
    visit_within(process, start, length, orphan_extent, &unmapping);
    orphans_put(unmapping.orphaned);
    return length;
}

static void shift(struct extent *extent, void *data)
{
    extent->location += *(const uint64_t *)data;
}

void pins_move(struct process *process, uint64_t start, uint64_t length, uint64_t to)
{
    invalidate(process, start, length);
    if (to == start)
        return;
    visit_within(process, start, length, shift, &(uint64_t){to - start});
    widen_bounds(process, to, to + length);
}
