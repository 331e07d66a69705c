#include "sim/explore/memory_race.h"

#include <inttypes.h>

#include "sim/explore/operations.h"
#include "traces/base/map.h"
#include "traces/memory_uses.h"

enum {
    MAX_ACCESSES = 1 << 14, /* each is compared with all others */
    WORD_BYTES = 8,
};

struct recorded_access {
    struct memory_access_fields fields;
    uint64_t identity;
    uint32_t host, process, thread, stack;
    size_t other_position; /* from 1; 0: the other run lacks it */
};

static size_t read_accesses(struct trace_reader *reader, struct recorded_access **accesses)
{
    struct map occurrences = {0};
    const struct event *event;
    size_t count = 0;

    while (count < MAX_ACCESSES && trace_read(reader, &event) == TRACE_EVENT) {
        if (event->kind != EVENT_memory_access)
            continue;

        const struct memory_access_fields *fields = AS(memory_access, event);
        uint64_t sort = hash64(hash64(stack_hash(trace_stacks(reader), event->stack), fields->addr),
                               hash64(event->process, fields->use));
        uintptr_t occurrence = (uintptr_t)map_get(&occurrences, sort) + 1;

        map_put(&occurrences, sort, (void *)occurrence);
        APPEND(*accesses, count,
               (struct recorded_access){*fields, hash64(sort, occurrence), event->host,
                                        event->process, event->thread, event->stack});
    }
    map_clear(&occurrences);
    return count;
}

static bool is_flag(const struct recorded_access *access)
{
    return !use_is_cpu(access->fields.use) && access->fields.length <= WORD_BYTES;
}

/* A flag and its poll change places whenever anything else does, and so say nothing. */
static bool conflict(const struct recorded_access *a, const struct recorded_access *b)
{
    unsigned writes = use_writes(a->fields.use) + use_writes(b->fields.use);

    return a->process == b->process && a->fields.addr < b->fields.addr + b->fields.length &&
           b->fields.addr < a->fields.addr + a->fields.length &&
           writes >= (is_flag(a) || is_flag(b) ? 2U : 1U);
}

static json_t *access_json(struct trace_reader *reader, const struct recorded_access *access)
{
    const struct memory_access_fields *fields = &access->fields;
    bool writes = use_writes(fields->use), is_cpu = use_is_cpu(fields->use);
    char *what = is_cpu ? xasprintf("Thread %u %s 0x%" PRIx64, access->thread,
                                    writes ? "stores to" : "loads from", fields->addr)
                        : xasprintf("The device %s %" PRIu64 " bytes at 0x%" PRIx64 " for %s",
                                    writes ? "writes" : "reads", fields->length, fields->addr,
                                    use_name(fields->use));

    if (!is_cpu && access->stack)
        str_appendf(&what, ", posted on host%" PRIu64, fields->posted_on);
    return racing_operation_json(reader, what, access->host, !is_cpu, access->stack);
}

json_t *memory_race_between(struct trace_reader *run, struct trace_reader *other)
{
    struct recorded_access *ours = NULL, *theirs = NULL;
    size_t count = read_accesses(run, &ours), other_count = read_accesses(other, &theirs);
    struct map positions = {0};
    json_t *pair = NULL;

    for (size_t i = 0; i < other_count; i++)
        map_put(&positions, theirs[i].identity, (void *)(i + 1));
    for (size_t second = 0; second < count && !pair; second++) {
        size_t position = (uintptr_t)map_get(&positions, ours[second].identity);

        ours[second].other_position = position;
        for (size_t first = second; position && !pair && first--;)
            if (ours[first].other_position > position && conflict(&ours[first], &ours[second]))
                pair = json_pack("[oo]", access_json(run, &ours[first]),
                                 access_json(run, &ours[second]));
    }
    map_clear(&positions);
    free(ours);
    free(theirs);
    trace_reader_close(run);
    trace_reader_close(other);
    return pair;
}
