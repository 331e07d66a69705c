/* A ping-pong that counts its completions. The argument is the size of a message. */
#include "common.h"

enum { ROUNDS = 20, IN = 0, OUT = 16384 };

static uint32_t bytes;

static void take(int count)
{
    while (count--)
        (fixed ? await : await_any)(send_cq);
}

static void join(void)
{
    bytes = (uint32_t)strtoul(argument, NULL, 10);
    want.one_cq = true;
    want.retries = want.rnr_retries = fixed ? 7 : 0;
    cm_begin();
    post_receive(IN, bytes);
    cm_connect();
}

void serve(void)
{
    join();
    take(1);
    for (int round = 1; round <= ROUNDS; round++) {
        printf("%lu\n", buffer[OUT] = buffer[IN]);
        post_receive(IN, bytes);
        post(IBV_WR_SEND, OUT, bytes);
        take(round < ROUNDS ? 2 : 1);
    }
    rdma_disconnect(id);
}

void call(void)
{
    join();
    for (uint64_t round = 1; round <= ROUNDS; round++) {
        buffer[OUT] = round;
        post(IBV_WR_SEND, OUT, bytes);
        take(2);
        post_receive(IN, bytes);
    }
    cm_await(RDMA_CM_EVENT_DISCONNECTED);
}
