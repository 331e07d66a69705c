/*
 * Opens a device, and then ends in the way that its argument names. It needs so little of
 * libibverbs that the benchmarks' empty one will do, and only calls that glibc 2.17 has.
 */
#include <gnu/libc-version.h>
#include <infiniband/verbs.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 4, POSTS = 4000, LIMIT_SECONDS = 100, STATUS = 3 };

static struct ibv_context *context;
static pthread_barrier_t started;
static const char *how;

static bool is(const char *word)
{
    return strcmp(how, word) == 0;
}

static void print_actions(void)
{
    for (int number = 1; number < SIGRTMIN; number++) {
        struct sigaction action;

        if (!sigaction(number, NULL, &action))
            printf("%d:%d:%x ", number, action.sa_handler == SIG_DFL, action.sa_flags);
    }
    printf("%d\n", signal(SIGTERM, SIG_DFL) == SIG_DFL);
}

static void die_by_default(int number)
{
    signal(number, SIG_DFL);
    raise(number);
}

static void do_nothing(int number)
{
}

static void *wait_for_ever(void *unused)
{
    pthread_barrier_wait(&started);
    pause();
    _exit(1); /* no signal may wake it */
}

static void *post_many(void *number)
{
    struct ibv_qp qp = {.context = context, .qp_num = (uint32_t)(uintptr_t)number};
    struct ibv_send_wr wr = {.opcode = IBV_WR_SEND}, *bad;

    for (wr.wr_id = 0; is("killed-at-work") || wr.wr_id < POSTS; wr.wr_id++) {
        ibv_post_send(&qp, &wr, &bad);
        if (wr.wr_id == POSTS / 2)
            pthread_barrier_wait(&started);
    }
    return NULL;
}

static void run_threads(void *(*body)(void *), int number)
{
    pthread_t threads[THREADS];

    pthread_barrier_init(&started, NULL, THREADS + 1);
    for (uintptr_t i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, body, (void *)(i + 1));
    pthread_barrier_wait(&started);
    if (number)
        raise(number);
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

static __attribute__((noinline)) void crash_here(void)
{
    if (is("abort"))
        abort();
    if (is("segv"))
        *(volatile int *)(uintptr_t)strlen(how) = 0;
}

int main(int argc, char **argv)
{
    struct ibv_device *device = ibv_get_device_list(NULL)[0];

    how = argv[1];
    alarm(LIMIT_SECONDS);
    if (is("ignored"))
        signal(SIGTERM, SIG_IGN);
    if (is("worker") && fork())
        return wait(NULL) < 0;
    context = ibv_open_device(device);
    if (is("daemon") && !daemon(0, 1))
        ibv_open_device(device);
    if (is("machine"))
        printf("page=%d\nglibc=%s\n", getpagesize(), gnu_get_libc_version());
    if (is("actions"))
        print_actions();
    if (is("handled") || is("raised-again"))
        signal(SIGTERM, is("handled") ? do_nothing : die_by_default);
    if (is("handled") || is("raised-again") || is("ignored"))
        raise(SIGTERM);
    if (is("term"))
        run_threads(wait_for_ever, SIGTERM);
    if (is("threads") || is("killed-at-work"))
        run_threads(post_many, is("threads") ? 0 : SIGTERM);
    if (is("kill"))
        raise(SIGKILL);
    if (is("_exit"))
        _exit(STATUS);
    crash_here();
    return is("exit") ? STATUS : 0;
}
