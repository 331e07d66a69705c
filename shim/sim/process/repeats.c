#include "shim/sim/process/repeats.h"

#include "shim/sim/process/thread.h"

enum {
    /* Enough for the frames of a wait and of its callers, with an array of completions in one. */
    SAMPLED_STACK_BYTES = 4096,
    /* A loop may poll so many CQs in turn. */
    MAX_PERIOD = 8,
    /* Frames have gaps, with what earlier calls left there. That depends on what is watched. */
    WARMING_POLLS = MAX_PERIOD + 1,
    /* Each failure puts the next look off until the wait is this much longer. */
    LOOK_SPACING = 4,
};

/* Not on the stack, where they would spoil the sample. */
static uint64_t position_now, hash_now, bytes_now;

struct sample {
    const uint64_t *start, *end;
    uint64_t hash;
};

/* The stack has words that were never written, and a sanitizer's red zones. */
static __attribute__((no_sanitize("address"))) void hash_stack(void *data)
{
    struct sample *sample = data;
    const uint64_t odd = UINT64_C(0x9e3779b97f4a7c15);

    for (const volatile uint64_t *word = sample->start; word < sample->end; word++)
        sample->hash = (sample->hash ^ *word) * odd;
}

/* Of all that lies above this function's own frame. A stack that ends sooner gives a fault. */
static __attribute__((noinline)) uint64_t hash_callers(void)
{
    const char *frame = __builtin_frame_address(0);
    struct sample sample = {
        (const void *)frame,
        (const void *)(frame + MIN(self->stack_top - (uintptr_t)frame, bytes_now))};

    try_access(hash_stack, &sample);
    return sample.hash;
}

/* Each register that a call preserves is on the stack once this has saved them all. */
static __attribute__((noinline)) void hash_state(uint64_t *hash)
{
    __builtin_unwind_init();
    *hash = hash_callers();
}

static __attribute__((noinline)) unsigned compare(struct repeats *repeats)
{
    unsigned polls = repeats->polls++;

    if (!polls)
        repeats->position = position_now;
    if (position_now - repeats->position != polls || polls > WARMING_POLLS + MAX_PERIOD) {
        *repeats = (struct repeats){.next_position = position_now * LOOK_SPACING};
    } else if (polls == WARMING_POLLS) {
        repeats->hash = hash_now;
    } else if (polls > WARMING_POLLS && hash_now == repeats->hash) {
        repeats->polls = 0;
        return polls - WARMING_POLLS;
    }
    return 0;
}

unsigned repeats_period(struct repeats *repeats, uint64_t position)
{
    *(volatile uint64_t *)&position_now = position;
    *(volatile uint64_t *)&bytes_now = repeats->polls < WARMING_POLLS ? 0 : SAMPLED_STACK_BYTES;
    hash_state(&hash_now);
    return compare(repeats);
}
