#include "shim/base/stack.h"

#include <string.h>
#include <unwind.h>

#include "shim/base/preload.h"

enum { MAX_KNOWN = 4096, BUCKETS = 1024, LONGEST_CHAIN = 64, DEEPEST_UNWIND = 64 };

struct known {
    uintptr_t frame;
    uint32_t number, next, count;
    uint32_t checked;             /* so many frames have a slot */
    uint32_t slots[STACK_FRAMES]; /* how far above `frame` each return address ends */
    uint64_t frames[STACK_FRAMES];
};

struct walk {
    struct known *stack;
    unsigned depth;
};

static struct known known[MAX_KNOWN];
static uint32_t buckets[BUCKETS], known_count, numbers;

static uint64_t slot_holds(const struct known *stack, uint32_t index)
{
    return ((const uint64_t *)(stack->frame + stack->slots[index]))[-1];
}

static _Unwind_Reason_Code visit(struct _Unwind_Context *context, void *data)
{
    struct walk *walk = data;
    struct known *stack = walk->stack;
    int interrupted = 0;
    uintptr_t address = _Unwind_GetIPInfo(context, &interrupted), top = _Unwind_GetCFA(context);

    if (address && top >= stack->frame && !in_preload(address)) {
        stack->slots[stack->count] = (uint32_t)(top - stack->frame);
        stack->frames[stack->count] = address + (interrupted != 0);
        if (stack->frame && stack->checked == stack->count && top - stack->frame <= UINT32_MAX &&
            slot_holds(stack, stack->count) == address)
            stack->checked++;
        stack->count++;
    }
    return stack->count < STACK_FRAMES && ++walk->depth < DEEPEST_UNWIND ? _URC_NO_REASON
                                                                         : _URC_END_OF_STACK;
}

uint32_t stack_unwind(uint64_t frames[STACK_FRAMES])
{
    struct known stack = {0};

    _Unwind_Backtrace(visit, &(struct walk){&stack});
    memcpy(frames, stack.frames, sizeof(stack.frames));
    return stack.count;
}

static uint32_t give_number(const uint64_t *frames, uint32_t count, stack_announcer *announce)
{
    if (!count || numbers == MAX_STACKS)
        return 0;

    struct event definition = {.kind = EVENT_stack, .count = 1 + count, .fields = {++numbers}};

    memcpy(definition.fields + 1, frames, count * sizeof(*frames));
    announce(&definition);
    return (uint32_t)definition.fields[0];
}

uint32_t stack_from_here(stack_announcer *announce)
{
    uint64_t frames[STACK_FRAMES];

    return give_number(frames, stack_unwind(frames), announce);
}

static bool is_current(const struct known *stack)
{
    if (stack->frame != current.frame || stack->frames[0] != current.site)
        return false;
    for (uint32_t i = 1; i < stack->checked; i++)
        if (slot_holds(stack, i) != stack->frames[i])
            return false;
    return true;
}

static void empty_table(void)
{
    memset(buckets, 0, sizeof(buckets));
    known_count = 0;
}

static __attribute__((noinline)) uint32_t learn(uint32_t *bucket, stack_announcer *announce)
{
    struct known stack = {.frame = current.frame};

    _Unwind_Backtrace(visit, &(struct walk){&stack});
    if (!stack.count || stack.frames[0] != current.site)
        stack = (struct known){.frame = current.frame, .count = 1, .frames = {current.site}};
    stack.number = give_number(stack.frames, stack.count, announce);
    if (known_count == MAX_KNOWN)
        empty_table();
    stack.next = *bucket;
    known[known_count] = stack;
    *bucket = ++known_count;
    return stack.number;
}

uint32_t stack_of_call(stack_announcer *announce)
{
    uint32_t *bucket = &buckets[(current.site + current.frame / 16) % BUCKETS];

    if (!current.call)
        return 0;
    for (uint32_t at = *bucket, tries = 0; at && tries < LONGEST_CHAIN; tries++) {
        if (is_current(&known[at - 1]))
            return known[at - 1].number;
        at = known[at - 1].next;
    }
    return learn(bucket, announce);
}

void stacks_forget(void)
{
    empty_table();
    numbers = 0;
}
