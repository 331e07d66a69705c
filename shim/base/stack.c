#include "shim/base/stack.h"

#include <string.h>
#include <unwind.h>

#include "shim/base/preload.h"

enum {
    MAX_CACHED = 4096, /* more than most programs have call paths; a full cache is emptied */
    BUCKETS = 1024,
    MAX_CHAIN = 64,        /* beyond this, unwinding again is as quick as searching on */
    MAX_UNWIND_DEPTH = 64, /* with the preload's own frames; it ends the walk of a corrupt stack */
    STACK_ALIGNMENT =
        16, /* of a stack pointer at a call, so its low bits are of no use in a hash */
};

struct unwind_walk {
    struct cached_stack *stack;
    unsigned depth;
};

static struct cached_stack cache[MAX_CACHED];
static uint32_t buckets[BUCKETS], cached_count, last_number;

static uint64_t slot_value(const struct cached_stack *stack, uint32_t index)
{
    return ((const uint64_t *)(stack->frame + stack->slots[index]))[-1];
}

static _Unwind_Reason_Code add_frame(struct _Unwind_Context *context, void *data)
{
    struct unwind_walk *walk = data;
    struct cached_stack *stack = walk->stack;
    int interrupted = 0;
    uintptr_t address = _Unwind_GetIPInfo(context, &interrupted), top = _Unwind_GetCFA(context);

    if (address && top >= stack->frame && !in_preload(address)) {
        stack->slots[stack->count] = (uint32_t)(top - stack->frame);
        /* Readers take 1 from a return address, but an interrupted frame's is already exact. */
        stack->frames[stack->count] = address + (interrupted != 0);
        if (stack->frame && stack->checked == stack->count && top - stack->frame <= UINT32_MAX &&
            slot_value(stack, stack->count) == address)
            stack->checked++;
        stack->count++;
    }
    return stack->count < STACK_FRAMES && ++walk->depth < MAX_UNWIND_DEPTH ? _URC_NO_REASON
                                                                           : _URC_END_OF_STACK;
}

uint32_t stack_unwind(uint64_t frames[STACK_FRAMES])
{
    struct cached_stack stack = {0};

    _Unwind_Backtrace(add_frame, &(struct unwind_walk){&stack});
    memcpy(frames, stack.frames, sizeof(stack.frames));
    return stack.count;
}

static uint32_t assign_number(const uint64_t *frames, uint32_t count, stack_announcer *announce)
{
    if (!count || last_number == MAX_STACKS)
        return 0;

    struct event definition = {
        .kind = EVENT_stack, .count = 1 + count, .as_stack = {.number = ++last_number}};

    /* The frames follow the event's one named field. */
    memcpy(definition.fields + 1, frames, count * sizeof(*frames));
    announce(&definition);
    return (uint32_t)definition.as_stack.number;
}

struct cached_stack stack_entry_from_here(stack_announcer *announce)
{
    struct cached_stack stack = {0};

    stack.count = stack_unwind(stack.frames);
    stack.number = assign_number(stack.frames, stack.count, announce);
    return stack;
}

uint32_t stack_from_here(stack_announcer *announce)
{
    return stack_entry_from_here(announce).number;
}

bool stack_is_current(const struct cached_stack *stack)
{
    if (stack->frame != current.frame || stack->frames[0] != current.site)
        return false;
    for (uint32_t i = 1; i < stack->checked; i++)
        if (slot_value(stack, i) != stack->frames[i])
            return false;
    return true;
}

static void empty_cache(void)
{
    memset(buckets, 0, sizeof(buckets));
    cached_count = 0;
}

static __attribute__((noinline)) const struct cached_stack *
unwind_and_cache(uint32_t *bucket, stack_announcer *announce)
{
    struct cached_stack stack = {.frame = current.frame};

    _Unwind_Backtrace(add_frame, &(struct unwind_walk){&stack});
    /* Code without unwind tables still gives its call site. */
    if (!stack.count || stack.frames[0] != current.site)
        stack = (struct cached_stack){.frame = current.frame, .count = 1, .frames = {current.site}};
    stack.number = assign_number(stack.frames, stack.count, announce);
    if (cached_count == MAX_CACHED)
        empty_cache();
    stack.next = *bucket;
    cache[cached_count] = stack;
    *bucket = ++cached_count;
    return &cache[cached_count - 1];
}

static uint32_t *bucket_of_call(void)
{
    return &buckets[(current.site + current.frame / STACK_ALIGNMENT) % BUCKETS];
}

const struct cached_stack *stack_cached_for_call(void)
{
    for (uint32_t at = *bucket_of_call(), tries = 0; at && tries < MAX_CHAIN; tries++) {
        if (stack_is_current(&cache[at - 1]))
            return &cache[at - 1];
        at = cache[at - 1].next;
    }
    return NULL;
}

const struct cached_stack *stack_entry_of_call(stack_announcer *announce)
{
    return stack_cached_for_call() ?: unwind_and_cache(bucket_of_call(), announce);
}

void stacks_forget(void)
{
    empty_cache();
    last_number = 0;
}
