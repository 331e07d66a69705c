/*
 * pollers CASE: a thread polls for the completion of a WRITE that the main thread posts. The tests
 * delay that post. It prints how many polls were made, and whether the completion came.
 */
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "loopback.h"

enum { BUDGET = 100000 };

static char memory[16];
static long polls;

static void *polls_until_done(void *unused)
{
    struct ibv_wc wc;

    while (!ibv_poll_cq(cq, 1, &wc))
        __atomic_fetch_add(&polls, 1, __ATOMIC_RELAXED);
    return cq;
}

static void *has_a_budget(void *unused)
{
    struct ibv_wc wc;
    long count = 0;

    while (count < BUDGET && !ibv_poll_cq(cq, 1, &wc))
        count++;
    polls = count;
    return count < BUDGET ? cq : NULL;
}

int main(int argc, char **argv)
{
    pthread_t poller;
    void *done;

    MUST(argc == 2);
    open_device(4, memory, sizeof(memory));

    struct ibv_qp *qp = qp_to_itself(1);

    MUST(!pthread_create(&poller, NULL,
                         strcmp(argv[1], "has_a_budget") == 0 ? has_a_budget : polls_until_done,
                         NULL));
    post(qp, IBV_WR_RDMA_WRITE, (uintptr_t)memory, 8, (uintptr_t)memory + 8);
    MUST(!pthread_join(poller, &done));
    printf("polls=%ld\ndone=%d\n", polls, done != NULL);
    return 0;
}
