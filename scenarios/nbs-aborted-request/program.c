/* A server that fetches each request by RDMA READ, and a client that gives up on slow ones. */
#include "common.h"

enum { REQUESTS = 2, PAYLOAD = 1024, TIMEOUT_MS = 20 };

void serve(void)
{
    uint64_t seen[REQUESTS];

    make_qp();
    for (size_t i = 0; i < REQUESTS; i++)
        post_receive(i, 8);
    connect_qp();
    for (size_t i = 0; i < REQUESTS; i++) {
        await(recv_cq);
        post(IBV_WR_RDMA_READ, buffer[i], 8);
        await(send_cq);
        seen[i] = buffer[buffer[i]];
        MUST(write(side_socket(), "", 1) == 1);
    }
    MUST(read(side_socket(), buffer, 1) >= 0);
    if (seen[0] == seen[1])
        fail("request %lu came twice", seen[0]);
}

void call(void)
{
    char answers[REQUESTS];
    size_t answered = 0;

    connect_qp();
    for (size_t i = 0; i < REQUESTS; i++) {
        buffer[i] = PAYLOAD + (fixed ? i : 0);
        buffer[buffer[i]] = i + 1;
        post(IBV_WR_SEND, i, 8);
        await(send_cq);
        if (readable(side_socket(), TIMEOUT_MS))
            answered += read(side_socket(), answers, 1) == 1;
    }
    while (answered < REQUESTS)
        answered += (MUST(read(side_socket(), answers, 1) == 1), 1);
}
