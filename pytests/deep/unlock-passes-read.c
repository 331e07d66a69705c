/*
 * Two clients share a node under a remote lock. To save a round trip, a lookup posts its READ of
 * the node and the WRITE that unlocks it together. The WRITE may be executed first, and the other
 * client may then lock and change the node before the READ has fetched it.
 *
 * Fix: the WRITE has IBV_SEND_FENCE.
 *
 * usage: PROGRAM ::: PROGRAM host1 ::: PROGRAM host1
 */
#include "pytests/deep/star.h"

/* The lock is odd while it is held. Otherwise it is the version that the node has. */
enum { LOCK, UNLOCKED, NODE = 8, NODE_WORDS = 6, ROUNDS = 15 };
enum { NODE_BYTES = NODE_WORDS * sizeof(uint64_t) };

static uint64_t lock(void)
{
    for (uint64_t version = 0, seen;; version = seen + seen % 2) {
        seen = perform(peers, (struct transfer){IBV_WR_ATOMIC_CMP_AND_SWP, LOCK, LOCK,
                                                .compare_add = version, .swap = version + 1});
        if (seen == version)
            return version;
        if (seen % 2)
            seen = perform(peers, (struct transfer){IBV_WR_RDMA_READ, LOCK, LOCK});
    }
}

static void look_up(void)
{
    uint64_t version = memory[UNLOCKED] = lock();

    start(peers, (struct transfer){IBV_WR_RDMA_READ, NODE, NODE, NODE_BYTES});
    start(peers, (struct transfer){IBV_WR_RDMA_WRITE, UNLOCKED, LOCK,
                                   .flags = IS_FIXED ? IBV_SEND_FENCE : 0});
    finish(2);
    INVARIANT(words_are(NODE, NODE_WORDS, version));
}

static void change(void)
{
    memory[UNLOCKED] = lock() + 2;
    set_words(NODE, NODE_WORDS, memory[UNLOCKED]);
    start(peers, (struct transfer){IBV_WR_RDMA_WRITE, NODE, NODE, NODE_BYTES});
    start(peers, (struct transfer){IBV_WR_RDMA_WRITE, UNLOCKED, LOCK});
    finish(2);
}

int main(int argc, char **argv)
{
    star_join(argv[1], 2, 1);
    star_meet(argv[1], 2);
    for (int i = 0; argv[1] && i < ROUNDS; i++) {
        look_up();
        change();
    }
    star_meet(argv[1], 2);
    return 0;
}
