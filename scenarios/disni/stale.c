/* A ping-pong that prints each value that it receives. */
#include "common.h"

enum { ROUNDS = 6, IN = 0, OUT = 1024 };

void serve(void)
{
    make_qp();
    post_receive(IN, 8);
    connect_qp();
    for (int round = 0; round < ROUNDS; round++) {
        await(recv_cq);
        buffer[OUT] = buffer[IN];
        post_receive(IN, 8);
        post(IBV_WR_SEND, OUT, 8);
        await(send_cq);
    }
    meet();
}

void call(void)
{
    int stale = 0;

    want.one_cq = true;
    connect_qp();
    for (uint64_t round = 0; round < ROUNDS; round++) {
        buffer[OUT] = round;
        post_receive(IN, 8);
        post(IBV_WR_SEND, OUT, 8);
        await(send_cq);
        if (fixed)
            await(send_cq);

        uint64_t value = buffer[IN];

        if (!fixed)
            await(send_cq);
        printf("%lu ", value);
        stale += value != round;
    }
    meet();
    if (stale)
        fail("%d values were stale", stale);
}
