/*
 * A client WRITEs entries into segments on the hub, and takes each new segment with a
 * fetch-and-add. When a request fails, it connects a new QP and repeats the request. That is
 * harmless for a WRITE. But if only the response to a fetch-and-add was lost, the repeat takes a
 * second segment.
 *
 * Fix: after a failure, READ the counter to see whether the add was carried out.
 *
 * usage: PROGRAM ::: PROGRAM host1
 */
#include "pytests/deep/star.h"

enum { SEGMENTS_TAKEN, RESULT, ENTRY, LOG = 16, SEGMENT_WORDS = 120, ENTRIES = 240, ATTEMPTS = 8 };

static void relink(void)
{
    REQUIRE(!ibv_destroy_qp(peers->qps[0]));
    peers->qps[0] = star_link(peers);
}

/* After a failure there is a new QP. */
static bool succeeds(struct transfer it)
{
    static int failures;
    struct ibv_wc wc;
    int polled;

    start(peers, it);
    while (!(polled = ibv_poll_cq(star_cq, 1, &wc)))
        continue;
    REQUIRE(polled == 1);
    if (wc.status == IBV_WC_SUCCESS)
        return true;
    REQUIRE(++failures < ATTEMPTS);
    sleep(2);
    REQUIRE(write(peers->socket, "r", 1) == 1);
    relink();
    return false;
}

static void take_segment(uint64_t segment)
{
    while (!succeeds(
        (struct transfer){IBV_WR_ATOMIC_FETCH_AND_ADD, RESULT, SEGMENTS_TAKEN, .compare_add = 1})) {
        while (IS_FIXED && !succeeds((struct transfer){IBV_WR_RDMA_READ, RESULT, SEGMENTS_TAKEN}))
            continue;
        if (IS_FIXED && memory[RESULT] > segment)
            return;
    }
    INVARIANT(memory[RESULT] == segment);
}

int main(int argc, char **argv)
{
    char command = 'r';

    star_join(argv[1], 1, 1);
    for (uint64_t entry = 0; argv[1] && entry < ENTRIES; entry++) {
        if (entry && entry % SEGMENT_WORDS == 0)
            take_segment(entry / SEGMENT_WORDS - 1);
        memory[ENTRY] = entry;
        while (!succeeds((struct transfer){IBV_WR_RDMA_WRITE, ENTRY, LOG + entry}))
            continue;
    }
    while (!argv[1] && read(peers->socket, &command, 1) == 1)
        relink();
    return 0;
}
