/* A server with prepared replies, and a client that spins for each. */
#include "common.h"

enum { MOST_ITERATIONS = 50, REPLY = 1024 };

void serve(void)
{
    int iterations = (int)strtol(argument, NULL, 10), prepared = fixed ? MOST_ITERATIONS : 1;

    make_qp();
    for (size_t i = 0; i < MOST_ITERATIONS; i++)
        post_receive(i, 8);
    connect_qp();
    buffer[REPLY] = 1;
    for (int i = 0; i < iterations && i < prepared; i++) {
        await(recv_cq);
        post(IBV_WR_RDMA_WRITE, REPLY, 8);
        await(send_cq);
    }
    meet();
}

void call(void)
{
    connect_qp();
    for (long i = strtol(argument, NULL, 10); i > 0; i--) {
        volatile uint64_t *reply = buffer + REPLY;

        *reply = 0;
        post(IBV_WR_SEND, 0, 8);
        await(send_cq);
        while (!*reply)
            continue;
        puts("got a reply");
    }
    meet();
}
