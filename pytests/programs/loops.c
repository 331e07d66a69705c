/*
 * Loops that make no call. Most wait for another thread, which comes after the microseconds in the
 * second argument, or never if that is 0. They print what they counted, which must repeat.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "cases.h"

static atomic_int ready, turn;
static unsigned long rounds;
static unsigned delay_us;

/* A call hides a loop from the search of the code, and leaves it to the watchdog. */
static __attribute__((noinline)) int is_ready(void)
{
    return atomic_load(&ready);
}

static void counts(void)
{
    while (!atomic_load(&ready))
        rounds++;
}

static void counts_with_a_call(void)
{
    while (!is_ready())
        rounds++; /* named by its line */
}

static void backs_off(void)
{
    for (unsigned pauses = 1; !atomic_load(&ready); rounds++) {
        for (unsigned i = 0; i < pauses; i++)
            __builtin_ia32_pause();
        if (pauses < 256)
            pauses *= 2;
    }
}

static void backs_off_at_random(void)
{
    for (unsigned random = 1; !atomic_load(&ready); rounds++) {
        random = random * 1103515245 + 12345;
        for (unsigned i = 0; i <= random >> 28; i++)
            __builtin_ia32_pause();
    }
}

/* As in an interpreter, one round takes over a thousand instructions. */
static void has_long_rounds(void)
{
    while (!is_ready() && ++rounds < 1UL << 40)
        __asm__ volatile(".rept 1500\nnop\n.endr");
}

static void has_a_small_budget(void)
{
    while (!atomic_load(&ready) && ++rounds < 20000)
        continue;
}

static void has_a_budget_of_pauses(void)
{
    while (!is_ready() && ++rounds < 100000)
        __builtin_ia32_pause();
}

static void has_a_large_budget(void)
{
    while (!is_ready() && ++rounds < 1000000000000)
        continue;
}

static void looks_at_a_deadline(void)
{
    for (time_t end = time(NULL) + 5; !atomic_load(&ready); __builtin_ia32_pause())
        if (++rounds % 65536 == 0 && time(NULL) > end)
            break;
}

static volatile union {
    unsigned narrow;
    unsigned long wide;
} first, second;

static void reuses_a_slot(void)
{
    while (!atomic_load(&ready)) {
        first.narrow = 1;
        first.wide = 0;
        second.narrow = 1;
        second.wide = 0;
    }
}

static void *take_turns(void *side)
{
    unsigned long spins = 0;

    for (int i = side != NULL; i < 2000; i += 2) {
        while (atomic_load(&turn) != i)
            spins++;
        atomic_store(&turn, i + 1);
    }
    return (void *)spins;
}

static void takes_turns(void)
{
    pthread_t other;

    pthread_create(&other, NULL, take_turns, &turn);
    rounds = (unsigned long)take_turns(NULL);
    pthread_join(other, NULL);
    counts();
}

/* It tests the flag too, but what it changes is no counter. */
static void computes(void)
{
    for (unsigned long i = 0; i < 400000000 && !atomic_load(&ready); i++)
        rounds = rounds * 3 + i;
}

/* It waits, and cannot be told from that. */
static void waits_and_computes(void)
{
    for (unsigned long i = 0; i < 1000000000000 && !atomic_load(&ready); i++)
        rounds = rounds * 3 + i;
}

/* As gcc lays out perftest's wait: the widest backward jump is an exit, and is not taken. */
static __attribute__((noinline)) void await_with_an_exit_behind(atomic_int *flag)
{
    __asm__ volatile("   jmp 2f\n"
                     "1: jmp 3f\n"
                     "   .skip 16, 0x90\n"
                     "2: cmpl $2, %0\n"
                     "   je 1b\n"
                     "   cmpl $1, %0\n"
                     "   jne 2b\n"
                     "3:"
                     :
                     : "m"(*flag)
                     : "cc");
}

/* The same layout. It waits, and computes a number on which its exit depends. */
static void computes_with_an_exit_behind(void)
{
    __asm__ volatile("   jmp 2f\n"
                     "1: jmp 3f\n"
                     "   .skip 32, 0x90\n"
                     "2: lea 3(%0, %0, 2), %0\n"
                     "   cmp $1, %0\n"
                     "   je 1b\n"
                     "   cmpl $1, %1\n"
                     "   jne 2b\n"
                     "3:"
                     : "+r"(rounds)
                     : "m"(ready)
                     : "cc");
}

/* The same jump closes three rounds, each with other registers, before they repeat. */
static __attribute__((noinline)) void await_one_of_three(atomic_int *flag)
{
    static atomic_int never;
    atomic_int *const volatile flags[] = {&never, &never, flag};

    for (unsigned i = 0; !atomic_load(flags[i]);)
        i = (i + 1) % COUNT(flags);
}

static void *give_turn(void *unused)
{
    usleep(100);
    atomic_store(&turn, 1);
    return NULL;
}

/* The first wait is proved, and the second meets the breakpoint that the proof has left. */
static void wait_twice(void (*await)(atomic_int *flag))
{
    pthread_t other;

    pthread_create(&other, NULL, give_turn, NULL);
    await(&turn);
    await(&ready);
}

static void has_an_exit_behind(void)
{
    wait_twice(await_with_an_exit_behind);
}

static void looks_at_three_flags(void)
{
    wait_twice(await_one_of_three);
}

static void *set_ready(void *unused)
{
    if (!delay_us)
        pause();
    usleep(delay_us);
    atomic_store(&ready, 1);
    return NULL;
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(counts),
        CASE(counts_with_a_call),
        CASE(backs_off),
        CASE(backs_off_at_random),
        CASE(has_a_small_budget),
        CASE(has_a_budget_of_pauses),
        CASE(has_a_large_budget),
        CASE(has_long_rounds),
        CASE(looks_at_a_deadline),
        CASE(reuses_a_slot),
        CASE(takes_turns),
        CASE(computes),
        CASE(waits_and_computes),
        CASE(has_an_exit_behind),
        CASE(computes_with_an_exit_behind),
        CASE(looks_at_three_flags),
    };
    const struct test_case *chosen = find_case(cases, COUNT(cases), argc == 3 ? argv[1] : NULL);
    pthread_t other;

    delay_us = (unsigned)strtoul(argv[2], NULL, 10);
    puts("waiting");
    pthread_create(&other, NULL, set_ready, NULL);
    chosen->run();
    printf("ready=%d\nrounds=%lu\n", atomic_load(&ready), rounds);
    return 0;
}
