/* Programs in which only timers fire for a long time. Some are hung, and some are only slow. */
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

#include "cases.h"

static volatile int flag;
static sem_t items;

static void *keep_house(void *unused)
{
    pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_cond_t chores = PTHREAD_COND_INITIALIZER;
    struct timespec until;

    pthread_mutex_lock(&lock);
    for (;;) {
        clock_gettime(CLOCK_REALTIME, &until);
        until.tv_nsec += 10000000;
        until.tv_sec += until.tv_nsec / 1000000000;
        until.tv_nsec %= 1000000000;
        pthread_cond_timedwait(&chores, &lock, &until);
    }
    return NULL;
}

static void start(void *(*function)(void *))
{
    pthread_t thread;

    pthread_create(&thread, NULL, function, NULL);
}

static void hung_beside_a_timed_wait(void)
{
    start(keep_house);
    sem_wait(&items);
}

static void hung_in_usleep(void)
{
    while (!flag)
        usleep(1000);
}

static void hung_on_a_timerfd(void)
{
    const struct itimerspec period = {{0, 100000000}, {0, 100000000}};
    int fd = timerfd_create(CLOCK_MONOTONIC, 0);
    unsigned long long ticks;

    timerfd_settime(fd, 0, &period, NULL);
    while (read(fd, &ticks, sizeof(ticks)) > 0)
        continue;
}

static void slow_until_a_deadline(void)
{
    for (time_t end = time(NULL) + 7200; time(NULL) < end;)
        usleep(1000);
}

static void slow_counting_its_sleeps(void)
{
    for (int i = 0; i < 200000 && !flag; i++)
        usleep(1000);
}

static void slow_counting_beside_a_timed_wait(void)
{
    start(keep_house);
    for (int i = 0; i < 10000; i++)
        poll(NULL, 0, 1000);
}

static void slow_in_one_sleep(void)
{
    start(keep_house);
    sleep(20 * 3600);
}

static void prints_for_ever(void)
{
    while (puts("still here") >= 0)
        sleep(1);
}

static void *load(void *unused)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

    for (int i = 0; i < 30; i++) {
        pthread_mutex_lock(&lock);
        pthread_mutex_unlock(&lock);
        usleep(1000);
    }
    sem_post(&items);
    return NULL;
}

/* Like a runtime, it starts in many short steps. */
static void starts_slowly(void)
{
    start(load);
    load(NULL);
    sem_wait(&items);
    sem_wait(&items);
    puts("started");
}

static pthread_cond_t woken = PTHREAD_COND_INITIALIZER;

static void *wake_then_tick(void *unused)
{
    usleep(10);
    pthread_cond_signal(&woken);
    while (!sleep(1))
        continue;
    return NULL;
}

/* It waits with no condition, so it hangs if it is late. */
static void loses_a_wake_up(void)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

    start(wake_then_tick);
    pthread_mutex_lock(&lock);
    pthread_cond_wait(&woken, &lock);
}

static long long now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

/* As a timing wheel does, with slots of half a microsecond. By then each read takes far longer. */
static void catches_up_after_a_wait(void)
{
    long long slot_end = now_ns() + 1000000000;

    while (now_ns() < slot_end)
        continue;
    while (slot_end < now_ns())
        slot_end = now_ns() + 500;
}

static volatile int asked[2], answered[2];

static void *answer_by_spinning(void *unused)
{
    for (;;)
        answered[0] = asked[0];
    return NULL;
}

static void *answer_by_polling(void *unused)
{
    for (;; sched_yield())
        answered[1] = asked[1];
    return NULL;
}

/* The others have long been idle when each question comes. */
static void ask_now_and_then(unsigned ticks, void (*await_answers)(void))
{
    start(answer_by_spinning);
    start(answer_by_polling);
    for (int question = 1; question <= 10; question++) {
        for (unsigned tick = 0; tick < ticks; tick++)
            usleep(1000000 / ticks);
        asked[0] = asked[1] = question;
        await_answers();
        if (answered[0] != question || answered[1] != question)
            errx(1, "question %d got no answer", question);
    }
}

static void sleep_briefly(void)
{
    usleep(200);
}

static void watch_the_clock(void)
{
    for (long long end = now_ns() + 3000000; now_ns() < end;)
        continue;
}

static void asks_and_sleeps(void)
{
    ask_now_and_then(2000, sleep_briefly);
}

static void asks_and_watches_the_clock(void)
{
    ask_now_and_then(1, watch_the_clock);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(hung_beside_a_timed_wait),
        CASE(hung_in_usleep),
        CASE(hung_on_a_timerfd),
        CASE(slow_until_a_deadline),
        CASE(slow_counting_its_sleeps),
        CASE(slow_counting_beside_a_timed_wait),
        CASE(slow_in_one_sleep),
        CASE(prints_for_ever),
        CASE(starts_slowly),
        CASE(loses_a_wake_up),
        CASE(catches_up_after_a_wait),
        CASE(asks_and_sleeps),
        CASE(asks_and_watches_the_clock),
    };

    sem_init(&items, 0, 0);
    return run_case(cases, COUNT(cases), argv[1]);
}
