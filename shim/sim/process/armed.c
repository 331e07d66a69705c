#include "shim/sim/process/armed.h"

#include "shim/sim/process/process.h"

/* All of it is static: a mapping would move the program's, and only in the runs that preempt. */
enum {
    MAX_ARMED = 4 * MAX_INSTRUCTION_POINTS,
    /* The seed's sample leaves this much of each table to what is forced. */
    MAX_SEEDED = MAX_ARMED - MAX_INSTRUCTION_POINTS,
    BUCKETS = 1024,
    MAX_COUNTERS = (1 << 16) - 1,
    MAX_SEEDED_COUNTERS = MAX_COUNTERS / 2,
};

/* Links are indices plus 1, and 0 ends a chain. */
static struct entry {
    struct armed armed;
    uint16_t next, counters;
} entries[MAX_ARMED];

static struct counter {
    uint64_t thread, visits;
    uint16_t next;
} counters[MAX_COUNTERS];

static uint16_t buckets[BUCKETS];
static size_t entry_count, counter_count;
static uint64_t next_wake_epoch = NEVER;

static struct armed *find(uintptr_t address)
{
    for (size_t at = buckets[address % BUCKETS]; at; at = entries[at - 1].next)
        if (entries[at - 1].armed.point.address == address)
            return &entries[at - 1].armed;
    return NULL;
}

struct armed *armed_at(uintptr_t address)
{
    struct armed *armed = find(address);

    return armed && armed->state == ARMED_SET ? armed : NULL;
}

struct comparison {
    const struct instruction_point *point;
    bool same;
};

static void compare_code(void *data)
{
    struct comparison *comparison = data;
    const volatile uint8_t *code = (const uint8_t *)comparison->point->address;

    for (size_t i = 0; i < comparison->point->length; i++)
        comparison->same &= code[i] == comparison->point->code[i];
}

/* The code may have been unloaded, or changed by the program. */
static void set(struct armed *armed)
{
    struct comparison comparison = {&armed->point, true};
    bool is_set = try_access(compare_code, &comparison) && comparison.same &&
                  patch_byte(armed->point.address, BREAKPOINT);

    armed->state = is_set ? ARMED_SET : ARMED_OFF;
}

static struct armed *new_entry(const struct instruction_point *point)
{
    uint16_t *bucket = &buckets[point->address % BUCKETS];

    if (point->forced && entry_count == MAX_ARMED)
        give_up("choices can be forced at no more than %d instructions of a process", MAX_ARMED);
    if (!point->forced && entry_count >= MAX_SEEDED)
        return NULL;
    entries[entry_count++] = (struct entry){.armed.point = *point, .next = *bucket};
    *bucket = (uint16_t)entry_count;
    return &entries[entry_count - 1].armed;
}

void armed_add(const struct instruction_point *points, size_t count)
{
    patch_begin_batch();
    for (const struct instruction_point *point = points; point < points + count; point++) {
        struct armed *armed = find(point->address);

        if (armed) {
            armed->point.seeded |= point->seeded;
            armed->point.forced = MIN(armed->point.forced + point->forced, FORCED_EVERY_TIME);
        } else if ((armed = new_entry(point))) {
            set(armed);
        }
    }
    patch_end_batch();
}

void armed_forget(uint64_t start, uint64_t length)
{
    for (struct entry *it = entries; it < entries + entry_count; it++)
        if (it->armed.point.address - start < length)
            it->armed = (struct armed){0};
}

static void take_out(struct armed *armed, enum armed_state state)
{
    if (armed->state == ARMED_SET && !patch_byte(armed->point.address, armed->point.code[0]))
        give_up("cannot take a breakpoint out: /proc/self/mem cannot be opened or written");
    armed->state = state;
}

void armed_drop(struct armed *armed)
{
    take_out(armed, ARMED_OFF);
}

void armed_rest(struct armed *armed, uint64_t wake_epoch)
{
    if (armed->state != ARMED_SET)
        return;
    take_out(armed, ARMED_RESTING);
    armed->wake_epoch = wake_epoch;
    next_wake_epoch = MIN(next_wake_epoch, wake_epoch);
}

void armed_wake(uint64_t epoch)
{
    if (epoch < next_wake_epoch)
        return;
    next_wake_epoch = NEVER;
    patch_begin_batch();
    for (struct entry *it = entries; it < entries + entry_count; it++) {
        if (epoch == NEVER)
            it->armed.rest_epochs = 0;
        if (it->armed.state == ARMED_RESTING && it->armed.wake_epoch <= epoch)
            set(&it->armed);
        else if (it->armed.state == ARMED_RESTING)
            next_wake_epoch = MIN(next_wake_epoch, it->armed.wake_epoch);
    }
    patch_end_batch();
}

uint64_t armed_count_visit(const struct armed *armed)
{
    struct entry *entry = (struct entry *)armed; /* it is the first member */

    for (size_t at = entry->counters; at; at = counters[at - 1].next)
        if (counters[at - 1].thread == shared->running_thread)
            return ++counters[at - 1].visits;
    if (counter_count >= (armed->point.forced ? MAX_COUNTERS : MAX_SEEDED_COUNTERS))
        return 0;
    counters[counter_count++] = (struct counter){shared->running_thread, 1, entry->counters};
    entry->counters = (uint16_t)counter_count;
    return 1;
}
