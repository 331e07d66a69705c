/* What the simulated network and the checks agree on: subnets, and why the network lost a packet.
 */
#ifndef TRACES_NETWORK_H
#define TRACES_NETWORK_H

#include <netinet/in.h>
#include <stdbool.h>
#include <string.h>

/* Texts of `packet_lost` events. Traces store them. */
#define LOST_WITHOUT_ROUTE "no router joins the two subnets"
#define LOST_AS_ROCE_V1 "RoCE v1 cannot cross the router between the two subnets"
#define LOST_TO_HOP_LIMIT "the hop limit ran out at a router"
#define LOST_TO_CONGESTION "the switch's queue for the peer's port was full"

/* An IPv4 address is mapped, and its `prefix` counts within its own 32 bits. */
static inline bool in_one_subnet(const struct in6_addr *own, unsigned prefix,
                                 const struct in6_addr *other)
{
    unsigned bits = prefix + (IN6_IS_ADDR_V4MAPPED(own) ? 96 : 0);

    return bits <= 128 && memcmp(own, other, bits / 8) == 0 &&
           (bits % 8 == 0 ||
            !((own->s6_addr[bits / 8] ^ other->s6_addr[bits / 8]) >> (8 - bits % 8)));
}

#endif
