/*
 * A producer fills a ring of slots on the hub, which WRITEs back how many it has consumed. Once,
 * late in the run, the producer sends a burst of entries after it has waited for room for only one.
 * That overwrites unread slots if the ring is then almost full, but not quite. It is usually empty.
 *
 * Fix: wait for room for the whole burst.
 *
 * usage: PROGRAM ::: PROGRAM host1
 */
#include "pytests/deep/star.h"

enum { WRITTEN, CONSUMED, RING = 16, SLOTS = 96, BURST = 12, BURST_AT = 900, ENTRIES = 1000 };

static void produce(void)
{
    for (uint64_t sent = 0, count; sent < ENTRIES; sent += count) {
        count = sent == BURST_AT ? BURST : 1;
        while (sent + (IS_FIXED ? count : 1) > memory[CONSUMED] + SLOTS)
            __builtin_ia32_pause();
        for (uint64_t entry = sent; entry < sent + count; entry++) {
            memory[RING + entry % SLOTS] = entry;
            start(peers,
                  (struct transfer){IBV_WR_RDMA_WRITE, RING + entry % SLOTS, RING + entry % SLOTS});
        }
        memory[WRITTEN] = sent + count;
        start(peers, (struct transfer){IBV_WR_RDMA_WRITE, WRITTEN, WRITTEN});
        finish((int)count + 1);
    }
}

static void consume(void)
{
    for (uint64_t next = 0; next < ENTRIES;) {
        while (memory[WRITTEN] == next)
            __builtin_ia32_pause();
        for (uint64_t written = memory[WRITTEN]; next < written; next++)
            INVARIANT(memory[RING + next % SLOTS] == next);
        memory[CONSUMED] = next;
        perform(peers, (struct transfer){IBV_WR_RDMA_WRITE, CONSUMED, CONSUMED});
    }
}

int main(int argc, char **argv)
{
    star_join(argv[1], 1, 1);
    (argv[1] ? produce : consume)();
    star_meet(argv[1], 1);
    return 0;
}
