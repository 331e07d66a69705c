/*
 * A record in the hub's memory has one remote writer and one remote reader. The writer makes the
 * version odd, WRITEs the body, and makes the version even. The reader takes the version and the
 * body with one READ, and trusts the body if the version is even. But the READ may fetch the
 * version's cache line before an update and the body's during or after it.
 *
 * Fix: READ the version, the body and the version again, each after the one before has completed.
 *
 * usage: PROGRAM ::: PROGRAM host1 writer ::: PROGRAM host1 reader
 */
#include "pytests/deep/star.h"

enum { VERSION, BODY, BODY_WORDS = 23, ODD = 64, EVEN, UPDATES = 30, LOOKUPS = 40 };
enum { BODY_BYTES = BODY_WORDS * sizeof(uint64_t) };

static void update(uint64_t version)
{
    memory[ODD] = version - 1;
    memory[EVEN] = version;
    set_words(BODY, BODY_WORDS, version);
    start(peers, (struct transfer){IBV_WR_RDMA_WRITE, ODD, VERSION});
    start(peers, (struct transfer){IBV_WR_RDMA_WRITE, BODY, BODY, BODY_BYTES});
    start(peers, (struct transfer){IBV_WR_RDMA_WRITE, EVEN, VERSION});
    finish(3);
}

static bool take_copy(void)
{
    const struct transfer version = {IBV_WR_RDMA_READ, VERSION, VERSION};

    if (!IS_FIXED)
        return perform(peers, (struct transfer){IBV_WR_RDMA_READ, VERSION, VERSION,
                                                sizeof(uint64_t) + BODY_BYTES}) %
                   2 ==
               0;

    uint64_t before = perform(peers, version);

    perform(peers, (struct transfer){IBV_WR_RDMA_READ, BODY, BODY, BODY_BYTES});
    return before % 2 == 0 && perform(peers, version) == before;
}

int main(int argc, char **argv)
{
    bool writes = argc > 2 && strcmp(argv[2], "writer") == 0;

    star_join(argv[1], 2, 1);
    star_meet(argv[1], 2);
    for (uint64_t i = 1; writes && i <= UPDATES; i++)
        update(2 * i);
    for (int i = 0; argv[1] && !writes && i < LOOKUPS; i++)
        if (take_copy())
            INVARIANT(words_are(BODY, BODY_WORDS, memory[VERSION]));
    star_meet(argv[1], 2);
    return 0;
}
