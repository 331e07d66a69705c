/*
 * In each round two clients each send a first and a second request to a coordinator, on QPs of
 * their own. A second request that overtakes its first is stashed. When a first request of the
 * later client comes, the coordinator takes the top of the stash, without looking whose it is. That
 * is wrong only if all four requests arrive in reverse order, which takes three delays.
 *
 * Fix: take the client's own request from the stash.
 *
 * usage: PROGRAM ::: PROGRAM host1 ::: PROGRAM host1
 */
#include "pytests/deep/star.h"

enum { CLIENTS = 2, FIRST = 0, SECOND = 1, ROUNDS = 4 };
enum { GO = 0, RANK = 1, INBOX = 8 };

static int stash[CLIENTS], stashed;
static bool began[CLIENTS];

static void take_from_stash(int client)
{
    int at = stashed - 1;

    if (IS_FIXED || client == 0)
        while (stash[at] != client)
            at--;
    INVARIANT(began[stash[at]]);
    stash[at] = stash[--stashed];
}

static void handle(int client, int request)
{
    if (request == SECOND && !began[client])
        stash[stashed++] = client;
    began[client] |= request == FIRST;
    if (request == FIRST && (stashed == CLIENTS || (stashed && stash[0] == client)))
        take_from_stash(client);
}

static void coordinate(uint64_t round)
{
    bool seen[2 * CLIENTS] = {false};

    memset(began, 0, sizeof(began));
    memory[GO] = round;
    for (int client = 0; client < CLIENTS; client++)
        perform(&peers[client], (struct transfer){IBV_WR_RDMA_WRITE, GO, GO});
    for (int left = 2 * CLIENTS; left; usleep(1)) {
        for (int slot = 0; slot < 2 * CLIENTS; slot++) {
            if (seen[slot] || memory[INBOX + slot] != round)
                continue;
            seen[slot] = true;
            left--;
            handle(slot / 2, slot % 2);
        }
    }
}

static void request(uint64_t round)
{
    while (memory[GO] != round)
        __builtin_ia32_pause();
    for (unsigned link = FIRST; link <= SECOND; link++)
        start(peers, (struct transfer){IBV_WR_RDMA_WRITE, GO, INBOX + 2 * memory[RANK] + link,
                                       .flags = IBV_SEND_INLINE, .link = link});
    finish(2);
}

int main(int argc, char **argv)
{
    star_join(argv[1], CLIENTS, 2);
    for (int client = 0; !argv[1] && client < CLIENTS; client++) {
        memory[RANK] = (uint64_t)client;
        perform(&peers[client], (struct transfer){IBV_WR_RDMA_WRITE, RANK, RANK});
    }
    star_meet(argv[1], CLIENTS);
    for (uint64_t round = 1; round <= ROUNDS; round++)
        (argv[1] ? request : coordinate)(round);
    star_meet(argv[1], CLIENTS);
    return 0;
}
