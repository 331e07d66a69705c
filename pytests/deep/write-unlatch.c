/*
 * A latch is one word. Its low byte is set by the one writer, and readers count themselves in the
 * rest with fetch-and-add. The writer releases it with a one-byte WRITE, which is cheaper than an
 * atomic. But an atomic is atomic only against other atomics. A reader's fetch-and-add may read the
 * word before that WRITE and store it afterwards, which sets the byte again for good.
 *
 * Fix: release it with a fetch-and-add.
 *
 * usage: PROGRAM ::: PROGRAM host1 writer ::: PROGRAM host1 reader
 */
#include "pytests/deep/star.h"

enum { LATCH, ZERO, WRITER = 1, READER = 256, ROUNDS = 30 };

static uint64_t add(uint64_t value)
{
    return perform(
        peers, (struct transfer){IBV_WR_ATOMIC_FETCH_AND_ADD, LATCH, LATCH, .compare_add = value});
}

static void try_writing(void)
{
    uint64_t seen =
        perform(peers, (struct transfer){IBV_WR_ATOMIC_CMP_AND_SWP, LATCH, LATCH, .swap = WRITER});

    INVARIANT(!(seen & WRITER));
    if (!seen && IS_FIXED)
        add(-(uint64_t)WRITER);
    else if (!seen)
        perform(peers, (struct transfer){IBV_WR_RDMA_WRITE, ZERO, LATCH, 1});
}

static void try_reading(void)
{
    add(READER);
    add(-(uint64_t)READER);
    usleep(7);
}

int main(int argc, char **argv)
{
    star_join(argv[1], 2, 1);
    star_meet(argv[1], 2);
    for (int i = 0; argc > 2 && i < ROUNDS; i++)
        (strcmp(argv[2], "writer") == 0 ? try_writing : try_reading)();
    star_meet(argv[1], 2);
    INVARIANT(argv[1] || !memory[LATCH]);
    return 0;
}
