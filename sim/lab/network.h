/*
 * The lab's hosts on Soft-RoCE. Host N has a tap and a device named rdmasimN, and the address
 * 198.18.0.N. Each has a network namespace where the kernel's rxe works in one (namespaces.c).
 * Otherwise they share the first, and routing rules keep them apart (routing.c).
 *
 * All of it is taken down when the supervisor exits.
 */
#ifndef SIM_LAB_NETWORK_H
#define SIM_LAB_NETWORK_H

#include <stdio.h>

#include "sim/lab/lab.h"
#include "sim/lab/spool.h"

#define TOOLS "PATH=$PATH:/usr/sbin:/sbin; "
#define PREFIX "198.18.0."

struct network {
    struct run *run;
    const struct spool *spool;
    int taps[MAX_LAB_HOSTS], namespaces[MAX_LAB_HOSTS];
    uint32_t tap_count, namespace_count;
    bool routed;
};

struct network *network_new(struct run *run, const struct spool *spool);

static inline int network_tap(const struct network *network, const struct host *host)
{
    assert(host->number <= network->tap_count);
    return network->taps[host->number - 1];
}

bool namespaces_enter(const struct network *network, const struct host *host); /* if it has one */

/* The rest is for the three files. The first three act in the caller's network namespace. */
FILE *open_batch(const char *command); /* the command's input; pclose() ends it */
void plug_hosts(struct network *network, uint32_t first, uint32_t last);
void unplug_hosts(struct network *network);

bool namespaces_open(
    struct network *network); /* false, with nothing left, if rxe needs the first */
void routing_open(struct network *network);
void routing_close(const struct network *network);

#endif
