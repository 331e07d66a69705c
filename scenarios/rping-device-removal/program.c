/* A main thread that waits for each ping, and a thread that takes the completions. */
#include <pthread.h>
#include <semaphore.h>

#include "common.h"

enum { PINGS = 4 };

static sem_t answered;
static bool broken;

static void *take_completions(void *unused)
{
    for (int i = 0; i < PINGS && !broken; i++) {
        broken = await_any(send_cq).status;
        if (!broken || fixed)
            sem_post(&answered);
    }
    return NULL;
}

void serve(void)
{
    connect_qp();
    meet();
}

void call(void)
{
    pthread_t thread;

    connect_qp();
    MUST(!sem_init(&answered, 0, 0) && !pthread_create(&thread, NULL, take_completions, NULL));
    for (int i = 0; i < PINGS && !broken; i++, usleep(500000)) {
        post(IBV_WR_RDMA_WRITE, 0, 8);
        sem_wait(&answered);
    }
    pthread_join(thread, NULL);
    meet();
}
