/* A server with one reply buffer, and a client with two calls under way. */
#include "common.h"

enum { CALLS = 2, REPLY = 1024, REPLY_BYTES = 64 };

void serve(void)
{
    make_qp();
    for (size_t i = 0; i < CALLS; i++)
        post_receive(i, 8);
    connect_qp();
    for (size_t i = 0; i < CALLS; i++) {
        await(recv_cq);
        buffer[REPLY] = buffer[i];
        post(IBV_WR_SEND, REPLY, REPLY_BYTES);
        if (fixed)
            await(send_cq);
    }
    meet();
}

void call(void)
{
    make_qp();
    for (size_t i = 0; i < CALLS; i++)
        post_receive(REPLY + 8 * i, REPLY_BYTES);
    connect_qp();
    for (size_t i = 0; i < CALLS; i++) {
        buffer[i] = 'A' + i;
        post(IBV_WR_SEND, i, 8);
        await(send_cq);
    }
    for (size_t i = 0; i < CALLS; i++)
        await(recv_cq);
    meet();
    if (buffer[REPLY] != 'A')
        fail("replies: %c %c", (int)buffer[REPLY], (int)buffer[REPLY + 8]);
}
