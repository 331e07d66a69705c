/*
 * counting-spin [SERVER]: a client WRITEs requests into the slots of a server, which scans them in
 * turn. Neither wait makes a call or has a PAUSE, and both keep statistics. The server hands a slot
 * back with a WRITE before it has read the slot's argument, so if it is held up there, the next
 * request takes its place.
 *
 * Fix: read the argument first.
 */
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "../programs/loopback.h"

enum { SLOTS = 4, REQUESTS = 48, FACTOR = 7 };

#define PORT "18710"

static volatile struct memory {
    struct slot {
        uint64_t argument, number;
    } slots[SLOTS], staged[REQUESTS + 1];
    uint64_t served[SLOTS];
} memory;

static struct {
    uint64_t empty_looks[SLOTS], stalls, longest_stall;
} statistics;

static struct peer {
    struct address address;
    struct memory *memory;
    uint32_t rkey;
} own, peer;

static struct ibv_qp *qp;

static int meet(const char *server)
{
    struct addrinfo hints = {AI_PASSIVE, AF_INET, SOCK_STREAM}, *found;
    int fd = socket(AF_INET, SOCK_STREAM, 0);

    MUST(!getaddrinfo(server, PORT, &hints, &found));
    if (!server) {
        MUST(!bind(fd, found->ai_addr, found->ai_addrlen) && !listen(fd, 1));
        fd = accept(fd, NULL, NULL);
    }
    while (server && connect(fd, found->ai_addr, found->ai_addrlen))
        usleep(1000);
    freeaddrinfo(found);
    return fd;
}

static void swap(int fd, const void *out, void *in, ssize_t bytes)
{
    MUST(write(fd, out, bytes) == bytes && recv(fd, in, bytes, MSG_WAITALL) == bytes);
}

static void put(volatile uint64_t *from, void *to)
{
    struct ibv_sge sge = {(uintptr_t)from, sizeof(*from), mr->lkey};
    struct ibv_send_wr wr = {.sg_list = &sge,
                             .num_sge = 1,
                             .opcode = IBV_WR_RDMA_WRITE,
                             .wr.rdma = {(uintptr_t)to, peer.rkey}},
                       *bad;

    MUST(!ibv_post_send(qp, &wr, &bad));
}

static void serve(void)
{
    uint64_t last[SLOTS] = {0};

    for (unsigned left = REQUESTS, i = 0; left; i = (i + 1) % SLOTS) {
        uint64_t number = memory.slots[i].number, argument;

        if (number == last[i]) {
            statistics.empty_looks[i]++;
            continue;
        }
        memory.staged[number].number = last[i] = number;
#ifdef FIXED
        argument = memory.slots[i].argument;
        put(&memory.staged[number].number, &peer.memory->served[i]);
#else
        put(&memory.staged[number].number, &peer.memory->served[i]);
        argument = memory.slots[i].argument;
#endif
        if (argument != number * FACTOR)
            abort();
        left--;
    }
}

static __attribute__((noinline)) void note_stall(uint64_t rounds)
{
    statistics.stalls++;
    if (rounds > statistics.longest_stall)
        statistics.longest_stall = rounds;
}

static void ask(void)
{
    for (uint64_t number = 1; number <= REQUESTS; number++) {
        uint64_t i = number % SLOTS;

        for (uint64_t rounds = 0; memory.served[i] + SLOTS < number; rounds++)
            note_stall(rounds);
        memory.staged[number].argument = number * FACTOR;
        memory.staged[number].number = number;
        put(&memory.staged[number].argument, &peer.memory->slots[i].argument);
        put(&memory.staged[number].number, &peer.memory->slots[i].number);
    }
}

int main(int argc, char **argv)
{
    const char *server = argc > 1 ? argv[1] : NULL;
    char token = 0;

    open_device(2 * REQUESTS, (void *)&memory, sizeof(memory));
    qp = make_qp(2 * REQUESTS, &own.address);
    own.memory = (struct memory *)&memory;
    own.rkey = mr->rkey;

    int fd = meet(server);

    swap(fd, &own, &peer, sizeof(own));
    connect_qp(qp, &peer.address);
    swap(fd, &token, &token, 1);
    if (server)
        ask();
    else
        serve();
    for (int i = 0; i < (server ? 2 : 1) * REQUESTS; i++)
        MUST(!next_completion().status);
    swap(fd, &token, &token, 1);
    printf("stalls=%lu\nempty_looks=%lu\n", statistics.stalls, statistics.empty_looks[0]);
    return 0;
}
