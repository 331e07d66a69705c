/* The `memory_access` events of a process. See registered.h. */
#include "shim/base/stack.h"
#include "shim/sim/guards/registered.h"
#include "traces/memory_uses.h"

enum {
    MAX_OPEN_EVENTS = 16, /* more than a loop has instructions that touch the memory */
    KNOWN_STACKS = 256,
    MAX_GAP_BYTES = 7, /* a load is known only by its first byte, and a store by those it changes */
    MAX_VECTOR_GAP_BYTES = 48,
    VECTOR_BYTES = 16,
};

/* The latest event of an instruction, which is still in the outbox. */
static struct open_event {
    uintptr_t pc;
    struct memory_access_fields *fields;
} open_events[MAX_OPEN_EVENTS];

static size_t opened;

/* Each new number costs the supervisor a look at the process, and the numbers are limited. */
static struct {
    uint64_t hash;
    uint32_t number;
} known_stacks[KNOWN_STACKS];

void access_log_close(void)
{
    opened = 0;
}

void access_log_forget(void)
{
    memset(known_stacks, 0, sizeof(known_stacks));
}

bool access_log_extend(uintptr_t pc, uintptr_t start, uint64_t length, bool writing)
{
    uint64_t gap = !writing && length == VECTOR_BYTES ? MAX_VECTOR_GAP_BYTES : MAX_GAP_BYTES;

    for (size_t i = 0; i < MIN(opened, MAX_OPEN_EVENTS); i++) {
        struct memory_access_fields *fields = open_events[i].fields;
        uint64_t end = fields->addr + fields->length;

        if (open_events[i].pc != pc || use_writes(fields->use) != writing || start > end + gap ||
            start + length + gap < fields->addr)
            continue;
        fields->addr = MIN(fields->addr, start);
        fields->length = MAX(end, start + length) - fields->addr;
        return true;
    }
    return false;
}

static void hash_stack(void *hash)
{
    uint64_t frames[STACK_FRAMES];

    for (uint32_t i = 0, count = stack_unwind(frames); i < count; i++)
        *(uint64_t *)hash = hash64(*(uint64_t *)hash, frames[i]);
}

void access_log_add(uintptr_t pc, uintptr_t start, uint64_t length, bool writing)
{
    struct event *event = EVENT(memory_access, NULL, .addr = start, .length = length,
                                .use = writing ? USE_STORE : USE_LOAD);
    struct {
        struct memory_access_fields fields;
        uint64_t no_text;
    } body = {event->as_memory_access};
    uint32_t used = shared->outbox_used;
    uint64_t hash = 1;

    try_access(hash_stack, &hash);

    __auto_type known = &known_stacks[hash % KNOWN_STACKS];

    if (known->hash == hash) {
        self->observing = true;
        outbox_put((struct record){RECORD_EVENT, .stack = known->number,
                                   .event = {.kind = event->kind, .field_count = event->count}},
                   &body, sizeof(body));
        self->observing = false;
    } else {
        record_here(event);
    }
    if (shared->outbox_used < used + sizeof(struct record) + sizeof(body))
        return;

    /* An observation is dropped if there is no room, so the last record may be another. */
    struct record *record =
        (struct record *)(shared->outbox + shared->outbox_used - sizeof(body)) - 1;

    if (record->kind != RECORD_EVENT || record->event.kind != event->kind ||
        memcmp(record + 1, &body.fields, sizeof(body.fields)) != 0)
        return;
    known->hash = hash;
    known->number = record->stack;
    open_events[opened++ % MAX_OPEN_EVENTS] =
        (struct open_event){pc, (struct memory_access_fields *)(record + 1)};
}
