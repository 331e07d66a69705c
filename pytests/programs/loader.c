/*
 * Reaches libibverbs by dlopen alone, from several threads: first in this process, then in a child,
 * and then after an exec.
 */
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 4, ROUNDS = 50 };

static void *library;
static int refused;

#define BY_NAME(name) ((__typeof__(&(name)))dlsym(library, #name))
#define BY_VERSION(name) ((__typeof__(&(name)))dlvsym(library, #name, "IBVERBS_1.1"))

static void *allocate_many(void *context)
{
    for (int i = 0; i < ROUNDS; i++) {
        struct ibv_pd *pd = BY_VERSION(ibv_alloc_pd)(context);

        if (pd)
            BY_NAME(ibv_dealloc_pd)(pd);
        else
            __atomic_add_fetch(&refused, 1, __ATOMIC_RELAXED);
    }
    return NULL;
}

static void work(void)
{
    struct ibv_context *context = BY_NAME(ibv_open_device)(BY_NAME(ibv_get_device_list)(NULL)[0]);
    pthread_t threads[THREADS];

    refused = 0;
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, allocate_many, context);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    printf("refused=%d\n", refused);
    fflush(stdout);
}

int main(int argc, char **argv)
{
    if (!(library = dlopen("libibverbs.so.1", RTLD_NOW)))
        return 1;
    work();
    if (argc == 1)
        return 0;
    if (!fork()) {
        work();
        return 0;
    }
    wait(NULL);
    execl(argv[0], argv[0], NULL);
    return 1;
}
