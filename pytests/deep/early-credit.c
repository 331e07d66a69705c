/*
 * Samples stream into a ring on the hub, which spins on the count of slots that were written, and
 * WRITEs back the count of those that are free again. It gives a slot back before it has added up
 * the samples in it, to keep the pipe full. If the hub is held up there, it adds up the samples of
 * the next lap. Any samples give some sum, so no run fails.
 *
 * Fix: add them up first.
 *
 * usage: PROGRAM ::: PROGRAM host1
 */
#include <inttypes.h>

#include "pytests/deep/star.h"

enum { WRITTEN, FREED, RING = 16, SLOTS = 4, SLOT_WORDS = 12, BATCHES = 40 };

static size_t slot_of(uint64_t batch)
{
    return RING + batch % SLOTS * SLOT_WORDS;
}

static void produce(uint64_t batch)
{
    while (memory[FREED] + SLOTS <= batch)
        __builtin_ia32_pause();
    set_words(slot_of(batch), SLOT_WORDS, batch * batch + 1);
    memory[WRITTEN] = batch + 1;
    start(peers, (struct transfer){IBV_WR_RDMA_WRITE, slot_of(batch), slot_of(batch),
                                   SLOT_WORDS * sizeof(uint64_t)});
    start(peers, (struct transfer){IBV_WR_RDMA_WRITE, WRITTEN, WRITTEN});
    finish(2);
}

static uint64_t add_up(uint64_t batch)
{
    uint64_t sum = 0;

    for (size_t i = 0; i < SLOT_WORDS; i++)
        sum += memory[slot_of(batch) + i];
    return sum;
}

static uint64_t consume(uint64_t batch)
{
    while (memory[WRITTEN] <= batch)
        __builtin_ia32_pause();

    uint64_t sum = IS_FIXED ? add_up(batch) : 0;

    memory[FREED] = batch + 1;
    start(peers, (struct transfer){IBV_WR_RDMA_WRITE, FREED, FREED});
    sum += IS_FIXED ? 0 : add_up(batch);
    finish(1);
    return sum;
}

int main(int argc, char **argv)
{
    uint64_t sum = 0;

    star_join(argv[1], 1, 1);
    for (uint64_t batch = 0; batch < BATCHES; batch++) {
        if (argv[1])
            produce(batch);
        else
            sum += consume(batch);
    }
    star_meet(argv[1], 1);
    if (!argv[1])
        printf("sum=%" PRIu64 "\n", sum);
    return 0;
}
