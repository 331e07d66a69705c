/*
 * usage: mistakes CASE wrong|right
 * A case is named for the kind of finding that its wrong form draws, at the line marked `here`.
 * Its right form comes as near to that as a correct program can.
 */
#ifndef MISTAKES_H
#define MISTAKES_H

#include <pthread.h>
#include <rdma/rdma_cma.h>
#include <sys/mman.h>
#include <unistd.h>

#include "probe.h"

struct mistake {
    const char *name;
    void (*run)(bool wrong);
};

#define MISTAKE(name)                                               \
    static void name(bool wrong);                                   \
    static const struct mistake name##_row                          \
        __attribute__((used, section("mistakes"))) = {#name, name}; \
    static void name(bool wrong)

extern struct end a, b;
extern struct request r;

void pair(enum ibv_qp_type type); /* in RESET, with short timeouts */
void started_pair(enum ibv_qp_type type);
void settle(struct ibv_cq *cq); /* waits for one completion, of any status */

/* rdma_cm ids on one channel: the client is ready to connect to PORT_NUMBER, where nobody listens
 * yet. */
enum { PORT_NUMBER = 7471 };

extern struct rdma_event_channel *channel;
extern struct rdma_cm_id *client, *listener;

struct sockaddr *address_of(const char *ip, int port);
struct rdma_cm_event *next_event(void);
void prepare_client(void);
void listen_on(int port);

#endif
