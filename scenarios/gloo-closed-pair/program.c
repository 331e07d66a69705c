/* A thread that handles completions for a main thread, which closes the connection. */
#include <pthread.h>
#include <semaphore.h>

#include "common.h"

static sem_t received;

static void *handle_completion(void *unused)
{
    pthread_setname_np(pthread_self(), "device-loop");
    await(recv_cq);
    sem_post(&received);
    post_receive(0, 8);
    return NULL;
}

void serve(void)
{
    pthread_t thread;

    make_qp();
    post_receive(0, 8);
    connect_qp();
    MUST(!sem_init(&received, 0, 0) && !pthread_create(&thread, NULL, handle_completion, NULL));
    sem_wait(&received);
    meet();
    if (fixed)
        pthread_join(thread, NULL);
    ibv_destroy_qp(qp);
    if (!fixed)
        pthread_join(thread, NULL);
}

void call(void)
{
    connect_qp();
    post(IBV_WR_SEND, 0, 8);
    await(send_cq);
    meet();
}
