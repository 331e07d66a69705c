/*
 * Small patterns of one-sided operations, for the memory model and for dma-race.
 *
 * usage: litmus CASE [ordered] ::: litmus CASE [ordered] host1
 * With "ordered", each case adds the one edge that it otherwise lacks.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>

#include "pytests/deep/star.h"

enum { FLAG, DATA = 64, OTHER = 128, WORDS = 32, BYTES = WORDS * sizeof(uint64_t), LINE_WORDS = 8 };
enum { LATER_US = 200 };

static const char *hub;
static bool ordered;

static const struct transfer read_data = {IBV_WR_RDMA_READ, DATA, DATA, BYTES},
                             write_data = {IBV_WR_RDMA_WRITE, DATA, DATA, BYTES};

static void print_lines(void)
{
    printf("lines=");
    for (size_t i = 0; i < WORDS; i += LINE_WORDS)
        printf("%" PRIu64, memory[DATA + i]);
    printf("\n");
}

/* The hub stores well after the READ has arrived. */
static void store_after_read(void)
{
    if (hub) {
        perform(peers, read_data);
        print_lines();
        usleep(2 * LATER_US);
        tell(peers);
        return;
    }
    usleep(LATER_US);
    if (ordered)
        hear(peers);
    set_words(DATA, WORDS, 1);
    if (!ordered)
        hear(peers);
}

static void write_after_read(void)
{
    if (!hub)
        return;
    set_words(OTHER, WORDS, 1);
    start(peers, read_data);
    start(peers, (struct transfer){IBV_WR_RDMA_WRITE, OTHER, DATA, BYTES,
                                   .flags = ordered ? IBV_SEND_FENCE : 0});
    finish(2);
    print_lines();
}

static void read_after_write(void)
{
    if (!hub)
        return;
    set_words(OTHER, WORDS, 1);
    start(peers, (struct transfer){IBV_WR_RDMA_WRITE, OTHER, DATA, BYTES});
    start(peers, (struct transfer){IBV_WR_RDMA_READ, DATA, DATA, BYTES, .link = !ordered});
    finish(2);
    print_lines();
}

/* Each of the two adds 1, one QP each. Unless they are ordered, the hub's CPU adds 1 as well. */
static void add_twice(void)
{
    for (unsigned link = 0; hub && link < 2; link++)
        start(peers, (struct transfer){IBV_WR_ATOMIC_FETCH_AND_ADD, DATA + link, FLAG,
                                       .compare_add = 1, .link = link});
    if (hub)
        finish(2);
    else
        usleep(LATER_US);
    if (!hub && !ordered)
        __atomic_fetch_add(&memory[FLAG], 1, __ATOMIC_SEQ_CST);
    star_meet(hub, 1);
    if (!hub)
        printf("sum=%" PRIu64 "\n", memory[FLAG]);
}

/* The swap does not match, and the hub stores to the word later. */
static void failed_swap(void)
{
    if (hub) {
        perform(peers, (struct transfer){IBV_WR_ATOMIC_CMP_AND_SWP, DATA, FLAG, .compare_add = 5});
    } else {
        usleep(LATER_US);
        memory[FLAG] = 1;
    }
    star_meet(hub, 1);
    if (!hub)
        printf("sum=%" PRIu64 "\n", memory[FLAG]);
}

static void two_writes(void)
{
    if (!hub)
        return;
    set_words(DATA, WORDS, 1);
    set_words(OTHER, WORDS, 2);
    start(peers, write_data);
    finish(ordered);
    start(peers, (struct transfer){IBV_WR_RDMA_WRITE, OTHER, DATA, BYTES, .link = 1});
    finish(2 - ordered);
}

static void reuse_source(void)
{
    if (!hub)
        return;
    start(peers, write_data);
    usleep(LATER_US);
    finish(ordered);
    set_words(DATA, WORDS, 1);
    finish(!ordered);
}

/* The spoke polls a flag with READs, or only waits. */
static void polled_by_read(void)
{
    if (!hub) {
        set_words(DATA, WORDS, 1);
        memory[FLAG] = 1;
        usleep(2 * LATER_US);
        return;
    }
    usleep(LATER_US);
    while (ordered && !perform(peers, (struct transfer){IBV_WR_RDMA_READ, FLAG, FLAG}))
        continue;
    perform(peers, read_data);
}

/* The hub polls both ends of a message, or reads all of it too early. */
static void polled_ends(void)
{
    if (hub) {
        set_words(DATA, WORDS, 1);
        usleep(LATER_US);
        perform(peers, write_data);
        return;
    }
    if (!ordered)
        memcpy((void *)&memory[OTHER], (void *)&memory[DATA], (size_t)getpagesize() / 16);
    while (!memory[DATA] || !memory[DATA + 1] || !memory[DATA + WORDS - 1])
        __builtin_ia32_pause();
    INVARIANT(words_are(DATA, WORDS, 1));
}

static void through_file(void)
{
    if (!hub) {
        set_words(DATA, WORDS, 1);
        close(creat("ready", 0600));
        usleep(2 * LATER_US);
        return;
    }
    usleep(LATER_US);
    while (ordered && access("ready", F_OK))
        usleep(LATER_US);
    perform(peers, read_data);
}

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void *store_under_lock(void *unused)
{
    pthread_mutex_lock(&mutex);
    set_words(DATA, WORDS, 1);
    pthread_mutex_unlock(&mutex);
    return NULL;
}

/* One thread polls the completion, and another reuses the buffer once it has the lock. */
static void through_lock(void)
{
    pthread_t thread;

    if (!hub)
        return;
    pthread_mutex_lock(&mutex);
    REQUIRE(!pthread_create(&thread, NULL, store_under_lock, NULL));
    start(peers, write_data);
    usleep(LATER_US);
    finish(ordered);
    pthread_mutex_unlock(&mutex);
    pthread_join(thread, NULL);
    finish(!ordered);
}

int main(int argc, char **argv)
{
#define CASE(name)  \
    {               \
#name, name \
    }
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {CASE(store_after_read), CASE(write_after_read), CASE(read_after_write),
                 CASE(add_twice),        CASE(failed_swap),      CASE(two_writes),
                 CASE(reuse_source),     CASE(polled_by_read),   CASE(polled_ends),
                 CASE(through_file),     CASE(through_lock)};

    REQUIRE(argc > 1);
    ordered = argc > 2 && strcmp(argv[2], "ordered") == 0;
    hub = argv[2 + ordered];
    for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
        if (strcmp(cases[i].name, argv[1]) == 0) {
            star_join(hub, 1, 2);
            cases[i].run();
            star_meet(hub, 1);
            return 0;
        }
    }
    return 2;
}
