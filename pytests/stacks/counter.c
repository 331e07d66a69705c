/* usage: counter [unlocked]. For ThreadSanitizer: two threads use verbs, and share one counter. */
#include <infiniband/verbs.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>

enum { ROUNDS = 1200 }; /* enough that the memory of destroyed MRs is used again */

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool locked;
static int counter;

static void *count(void *pd)
{
    char buffer[64];
    int keys = 0;

    for (int round = 0; round < ROUNDS; round++) {
        struct ibv_mr *mr = ibv_reg_mr(pd, buffer, sizeof(buffer), IBV_ACCESS_LOCAL_WRITE);

        keys += mr->lkey != 0;
        mr->length = sizeof(buffer);
        ibv_dereg_mr(mr);
    }
    if (locked)
        pthread_mutex_lock(&lock);
    counter += keys;
    if (locked)
        pthread_mutex_unlock(&lock);
    return NULL;
}

int main(int argc, char **argv)
{
    struct ibv_pd *pd = ibv_alloc_pd(ibv_open_device(ibv_get_device_list(NULL)[0]));
    pthread_t threads[2];

    locked = argc == 1;
    for (int i = 0; i < 2; i++)
        pthread_create(&threads[i], NULL, count, pd);
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
    printf("counter=%d\n", counter);
    return 0;
}
