/* One RC connection that carries numbers, over a libibverbs that is reached by dlopen alone. */
#ifndef LINK_H
#define LINK_H

#include <infiniband/verbs.h>

struct link_address {
    union ibv_gid gid;
    uint32_t qpn;
};

struct link *link_open(struct link_address *own); /* exits if it cannot */
void link_connect(struct link *link, const struct link_address *peer);

/* Sends a number and takes the peer's. Returns NULL, or the status of what failed, in words. */
const char *link_swap(struct link *link, uint64_t *number);

#endif
