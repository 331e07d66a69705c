#include "sim/rdma/ranges.h"

/* The index of the first range that ends at or beyond `address`, or the count. */
static size_t first_reaching(const struct range_set *set, uint64_t address)
{
    size_t low = 0, high = set->count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (set->ranges[middle].end < address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Puts `count` new ranges in place of those from `first` up to `last`. */
static void replace(struct range_set *set, size_t first, size_t last,
                    const struct address_range *with, size_t count)
{
    size_t total = set->count - (last - first) + count;

    if (total > set->capacity) {
        set->capacity = 2 * total;
        set->ranges = xrealloc(set->ranges, set->capacity * sizeof(*with));
    }
    memmove(set->ranges + first + count, set->ranges + last, (set->count - last) * sizeof(*with));
    memcpy(set->ranges + first, with, count * sizeof(*with));
    set->count = total;
}

bool ranges_contain(const struct range_set *set, uint64_t start, uint64_t end)
{
    size_t index = first_reaching(set, end);

    assert(start < end);
    return index < set->count && set->ranges[index].start <= start;
}

void ranges_add(struct range_set *set, uint64_t start, uint64_t end)
{
    struct address_range whole = {start, end};
    size_t first = first_reaching(set, start), last = first;

    assert(start < end);
    for (; last < set->count && set->ranges[last].start <= end; last++) {
        whole.start = MIN(whole.start, set->ranges[last].start);
        whole.end = MAX(whole.end, set->ranges[last].end);
    }
    replace(set, first, last, &whole, 1);
}

bool ranges_remove(struct range_set *set, uint64_t start, uint64_t end)
{
    struct address_range rest[2];
    size_t first = first_reaching(set, start + 1), last = first, count = 0;

    assert(start < end);
    while (last < set->count && set->ranges[last].start < end)
        last++;
    if (last == first)
        return false;
    if (set->ranges[first].start < start)
        rest[count++] = (struct address_range){set->ranges[first].start, start};
    if (set->ranges[last - 1].end > end)
        rest[count++] = (struct address_range){end, set->ranges[last - 1].end};
    replace(set, first, last, rest, count);
    return true;
}

void ranges_clear(struct range_set *set)
{
    free(set->ranges);
    *set = (struct range_set){0};
}
