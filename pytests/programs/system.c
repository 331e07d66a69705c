/* `system CASE`: small programs that use the operating system, and no RDMA. */
#include <dlfcn.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <spawn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <unistd.h>
#include <x86intrin.h>

#include "cases.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static volatile int flag, other_flag;
static int counter;

static double seconds(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static pthread_t start(void *(*body)(void *), long number)
{
    pthread_t thread;

    if (pthread_create(&thread, NULL, body, (void *)number))
        abort();
    return thread;
}

static void hour(void)
{
    time_t wall = time(NULL);
    double began = seconds();
    unsigned long long ticks = __rdtsc();

    sleep(3600);
    printf("%ld %.0f %llu\n", time(NULL) - wall, seconds() - began,
           (__rdtsc() - ticks) / 1000000000);
}

static void *count_racily(void *number)
{
    for (int i = 0; i < 20; i++) {
        int seen = counter;

        pthread_mutex_lock(&mutex);
        usleep(1);
        putchar('a' + (int)(long)number);
        pthread_mutex_unlock(&mutex);
        counter = seen + 1;
    }
    return NULL;
}

static void race(void)
{
    pthread_t threads[8];
    unsigned long random;
    void *heap = malloc(1);

    for (long i = 0; i < 8; i++)
        threads[i] = start(count_racily, i);
    for (long i = 0; i < 8; i++)
        pthread_join(threads[i], NULL);
    if (getrandom(&random, sizeof(random), 0) < 0)
        abort();
    printf("\n%d %lx %p %p %d %d %.9f\n", counter, random, (void *)&random, heap, getpid(),
           sched_getcpu(), seconds());
    free(heap);
}

static void *lock_mutex(void *unused)
{
    pthread_mutex_lock(&mutex);
    return NULL;
}

static void deadlock(void)
{
    pthread_mutex_lock(&mutex);
    pthread_join(start(lock_mutex, 0), NULL);
}

static void *answer_flags(void *rounds)
{
    for (int i = 1; i <= (long)rounds; i++) {
        while (flag != i && other_flag >= 0)
            continue;
        other_flag = i;
    }
    return NULL;
}

static void spin_pair(void)
{
    pthread_t thread = start(answer_flags, 200);

    for (int i = 1; i <= 200; i++) {
        flag = i;
        while (other_flag != i)
            continue;
    }
    pthread_join(thread, NULL);
    printf("%d %.9f\n", other_flag, seconds());
}

static void set_flag(int signal)
{
    flag++;
}

static void spin_for_ever(void)
{
    while (!flag)
        continue;
}

static void scribble(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[512], *end;

    while (fgets(line, sizeof(line), maps) && !strstr(line, "memfd:rdmasim "))
        continue;

    uintptr_t start = strtoul(line, &end, 16);

    memset((void *)start, 0x41, strtoul(end + 1, NULL, 16) - start);
}

static void spin_until_alarm(void)
{
    double began = seconds();

    signal(SIGALRM, set_flag);
    alarm(30);
    spin_for_ever();
    printf("%.0f\n", seconds() - began);
}

static void spin_counting(void)
{
    while (!flag)
        other_flag++;
}

static void *wake_later(void *unused)
{
    sleep(1);
    flag = 1;
    return NULL;
}

static void spin_counting_until_woken(void)
{
    pthread_t waker;

    pthread_create(&waker, NULL, wake_later, NULL);
    spin_counting();
    puts("woken");
}

static void compute_rounds(unsigned long rounds)
{
    unsigned long sum = 1;

    for (unsigned long i = 0; i < rounds; i++)
        sum = sum * 3 + i;
    printf("%lx\n", sum);
}

static void compute(void)
{
    compute_rounds(200000000);
}

static void compute_for_days(void)
{
    compute_rounds(1UL << 50);
}

static void *write_late(void *fd)
{
    sleep(2);
    return (void *)write((int)(long)fd, "x", 1);
}

static void signals(void)
{
    const struct itimerval every_second = {{1, 0}, {1, 0}};
    struct timespec left = {0};
    int ends[2];
    char byte;

    if (pipe(ends))
        abort();
    for (int flags = 0; flags <= SA_RESTART; flags += SA_RESTART) {
        sigaction(SIGALRM, &(struct sigaction){.sa_handler = set_flag, .sa_flags = flags}, NULL);
        if (flags)
            start(write_late, ends[1]);
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {1, 0}}, NULL);
        printf("read=%s\n", read(ends[0], &byte, 1) == 1 ? "1" : strerrorname_np(errno));
    }
    setitimer(ITIMER_REAL, &every_second, NULL);
    nanosleep(&(struct timespec){10, 500000000}, &left);
    printf("left=%ld\n", left.tv_sec);
    for (flag = 0; flag < 5;)
        pause();
    alarm(0);

    int timer = timerfd_create(CLOCK_MONOTONIC, 0);
    uint64_t expirations = 0;

    timerfd_settime(timer, 0, &(struct itimerspec){{1, 0}, {1, 0}}, NULL);
    sleep(7);
    if (read(timer, &expirations, sizeof(expirations)) > 0)
        printf("expirations=%lu\n", expirations);
}

static void *die_holding(void *lock)
{
    pthread_mutex_lock(lock);
    sleep(1);
    return NULL;
}

static void family(void)
{
    sem_t *semaphore =
        mmap(NULL, sizeof(sem_t), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    char *arguments[] = {"sh", "-c", "sleep 100; exit 7", NULL};
    pthread_mutexattr_t robust;
    pid_t child;
    int status;

    sem_init(semaphore, 1, 0);
    if (!(child = fork())) {
        sleep(5);
        sem_post(semaphore);
        pause();
    }
    sem_wait(semaphore);
    kill(child, SIGTERM);
    waitpid(child, &status, 0);
    printf("signal=%d\n", WTERMSIG(status));
    printf("missing=%s\n",
           strerrorname_np(posix_spawn(&child, "/no/such", NULL, NULL, arguments, NULL)));
    posix_spawn(&child, "/bin/sh", NULL, NULL, arguments, (char *[]){NULL});
    waitpid(child, &status, 0);
    printf("exit=%d after=%.0f\n", WEXITSTATUS(status), seconds() - 1000);
    pthread_mutexattr_init(&robust);
    pthread_mutexattr_setrobust(&robust, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&mutex, &robust);
    start(die_holding, (long)&mutex);
    usleep(500000);
    printf("robust=%s\n", strerrorname_np(pthread_mutex_lock(&mutex)));
}

static void unknown_call(void)
{
    printf("%s\n", syscall(SYS_io_uring_setup, 1, NULL) < 0 ? strerrorname_np(errno) : "done");
}

/* This program is not linked with libibverbs. */
static void load_verbs(void)
{
    printf("before=%d\n", dlsym(RTLD_DEFAULT, "ibv_open_device") != NULL);

    void *library = dlopen("libibverbs.so.1", RTLD_NOW | RTLD_LOCAL);
    __typeof__(&ibv_get_device_list) list = dlsym(library, "ibv_get_device_list");
    __typeof__(&ibv_open_device) open_device = dlvsym(library, "ibv_open_device", "IBVERBS_1.1");
    __typeof__(&ibv_alloc_pd) alloc_pd = dlsym(library, "ibv_alloc_pd");

    printf("pd=%d\n", alloc_pd(open_device(list(NULL)[0])) != NULL);
    /* From here the next one is the preload's; from inside the preload it would be libc's. */
    printf("next_is_callers=%d\n", dlsym(RTLD_NEXT, "dlsym") == dlsym(RTLD_DEFAULT, "dlsym"));
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(hour),
        CASE(race),
        CASE(deadlock),
        CASE(spin_pair),
        CASE(spin_for_ever),
        CASE(spin_until_alarm),
        CASE(spin_counting),
        CASE(compute),
        CASE(signals),
        CASE(family),
        CASE(unknown_call),
        CASE(load_verbs),
        CASE(abort),
        CASE(scribble),
        CASE(spin_counting_until_woken),
        CASE(compute_for_days),
    };

    return run_case(cases, COUNT(cases), argv[1]);
}
