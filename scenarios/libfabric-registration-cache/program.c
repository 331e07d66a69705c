/* A server that maps a new buffer for each round, and registers only addresses that it has not
 * seen. */
#include <sys/mman.h>

#include "common.h"

enum { ROUNDS = 2, BYTES = 4096 };

void serve(void)
{
    struct ibv_mr *cached = NULL;
    struct card card = {0};

    connect_qp();
    for (int round = 0; round < ROUNDS; round++) {
        char *data = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

        memset(data, 'A' + round, BYTES);
        if (!cached || cached->addr != data)
            MUST(cached = ibv_reg_mr(pd, data, BYTES, FULL_ACCESS));
        card.addr = (uintptr_t)data;
        card.rkey = cached->rkey;
        swap(&card, &peer, sizeof(card));
        meet();
        if (fixed) {
            ibv_dereg_mr(cached);
            cached = NULL;
        }
        munmap(data, BYTES);
    }
}

void call(void)
{
    connect_qp();
    for (int round = 0; round < ROUNDS; round++) {
        swap(&peer, &peer, sizeof(peer));
        post(IBV_WR_RDMA_READ, 0, BYTES);
        await(send_cq);
        meet();
        if (*(char *)buffer != 'A' + round)
            fail("round %c read %c", 'A' + round, *(char *)buffer);
    }
}
