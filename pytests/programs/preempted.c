/* preempted CASE: threads that race with no call in between, and some that do so safely. */
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <threads.h>

#include "cases.h"
#include "loopback.h"

enum { THREADS = 2, ROUNDS = 20, PAGE = 4096, WORDS = 8 };

static volatile long counter;
static atomic_bool locked;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static mtx_t mutex;
static sem_t semaphore;
static volatile char *guarded;

static void adds_plainly(void)
{
    long seen = counter;

    counter = seen + 1; /* the lost update */
}

static void adds_atomically(void)
{
    __atomic_fetch_add(&counter, 1, __ATOMIC_RELAXED);
}

static void adds_under_a_spin_lock(void)
{
    while (atomic_exchange(&locked, true))
        while (atomic_load_explicit(&locked, memory_order_relaxed))
            __builtin_ia32_pause();
    adds_plainly();
    atomic_store_explicit(&locked, false, memory_order_release);
}

static void adds_under_a_split_lock(void)
{
    while (atomic_load(&locked))
        sched_yield();
    atomic_store(&locked, true);
    adds_plainly();
    atomic_store(&locked, false);
}

static void adds_under_other_locks(void)
{
    while (pthread_rwlock_trywrlock(&rwlock))
        sched_yield();
    MUST(!sem_trywait(&semaphore) && mtx_lock(&mutex) == thrd_success);
    adds_plainly();
    MUST(mtx_unlock(&mutex) == thrd_success && !sem_post(&semaphore));
    pthread_rwlock_unlock(&rwlock);
}

static void open_the_page(int signal)
{
    mprotect((void *)guarded, PAGE, PROT_READ | PROT_WRITE);
}

static void adds_after_a_fault(void)
{
    MUST(!mprotect((void *)guarded, PAGE, PROT_NONE));
    *guarded = 1;
    adds_atomically();
}

static void (*add)(void);

static void *add_rounds(void *unused)
{
    for (int i = 0; i < ROUNDS; i++)
        add();
    return NULL;
}

/* One thread. The device copies a record while the thread is storing it. */
static int stores_under_a_write(void)
{
    static volatile long memory[2][WORDS];

    open_device(4, (void *)memory, sizeof(memory));

    struct ibv_qp *qp = qp_to_itself(1);

    post(qp, IBV_WR_RDMA_WRITE, (uintptr_t)memory[0], sizeof(memory[0]), (uintptr_t)memory[1]);
    for (int i = 0; i < WORDS; i++)
        memory[0][i] = 1;
    next_completion();
    return memory[1][0] != memory[1][WORDS - 1];
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(adds_plainly),           CASE(adds_atomically),
        CASE(adds_under_a_spin_lock), CASE(adds_under_a_split_lock),
        CASE(adds_under_other_locks), CASE(adds_after_a_fault)};
    pthread_t threads[THREADS];

    MUST(argc == 2);
    if (strcmp(argv[1], "stores_under_a_write") == 0)
        return stores_under_a_write();
    add = find_case(cases, COUNT(cases), argv[1])->run;
    MUST(mtx_init(&mutex, mtx_plain) == thrd_success && !sem_init(&semaphore, 0, 1));
    guarded = mmap(NULL, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = open_the_page}, NULL);
    for (int i = 0; i < THREADS; i++)
        MUST(!pthread_create(&threads[i], NULL, add_rounds, NULL));
    for (int i = 0; i < THREADS; i++)
        MUST(!pthread_join(threads[i], NULL));
    printf("counter=%ld\n", counter);
    return counter != (long)THREADS * ROUNDS;
}
