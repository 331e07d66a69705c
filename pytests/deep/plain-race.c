/*
 * Two workers look up the lkeys of their buffers in a registration cache. Its table never changes,
 * but a shortcut remembers the last hit in two plain words, which the workers share. A worker that
 * is preempted between the two can post with the other's lkey. There is no atomic and no lock
 * anywhere near.
 *
 * Fix: each thread has a shortcut of its own.
 */
#include <pthread.h>
#include <stdlib.h>

#include "../programs/loopback.h"

enum { WORKERS = 2, BUFFERS = 4, BUFFER_BYTES = 256, REQUESTS = 64, REQUESTS_PER_BUFFER = 16 };

static struct worker {
    char *buffers[BUFFERS];
    struct ibv_cq *cq;
    struct ibv_qp *qp;
    char *target;
} workers[WORKERS];

static struct ibv_mr *table[WORKERS * BUFFERS];
static char targets[WORKERS][BUFFER_BYTES];

#ifdef FIXED
static __thread
#else
static
#endif
    struct {
    const void *buffer;
    uint32_t lkey;
} last_hit;

static __attribute__((noinline)) uint32_t lkey_of(const void *buffer)
{
    for (int i = 0; last_hit.buffer != buffer; i++) {
        if (table[i]->addr == buffer) {
            last_hit.buffer = buffer;
            last_hit.lkey = table[i]->lkey;
        }
    }
    return last_hit.lkey;
}

static void *work(void *data)
{
    const struct worker *worker = data;

    for (int i = 0; i < REQUESTS; i++) {
        char *buffer = worker->buffers[i / REQUESTS_PER_BUFFER];
        struct ibv_sge sge = {(uintptr_t)buffer, BUFFER_BYTES, lkey_of(buffer)};
        struct ibv_send_wr wr = {.sg_list = &sge,
                                 .num_sge = 1,
                                 .opcode = IBV_WR_RDMA_WRITE,
                                 .wr.rdma = {(uintptr_t)worker->target, mr->rkey}},
                           *bad;
        struct ibv_wc wc;

        MUST(!ibv_post_send(worker->qp, &wr, &bad));
        while (!ibv_poll_cq(worker->cq, 1, &wc))
            continue;
        if (wc.status)
            abort();
    }
    return NULL;
}

int main(void)
{
    pthread_t threads[WORKERS];

    open_device(1, targets, sizeof(targets));
    for (int i = 0; i < WORKERS; i++) {
        MUST(cq = workers[i].cq = ibv_create_cq(pd->context, 1, NULL, NULL, 0));
        workers[i].qp = qp_to_itself(1);
        workers[i].target = targets[i];
        for (int j = 0; j < BUFFERS; j++) {
            MUST(workers[i].buffers[j] = calloc(1, BUFFER_BYTES));
            MUST(table[i * BUFFERS + j] = ibv_reg_mr(pd, workers[i].buffers[j], BUFFER_BYTES, 0));
        }
    }
    for (int i = 0; i < WORKERS; i++)
        MUST(!pthread_create(&threads[i], NULL, work, &workers[i]));
    for (int i = 0; i < WORKERS; i++)
        MUST(!pthread_join(threads[i], NULL));
    return 0;
}
