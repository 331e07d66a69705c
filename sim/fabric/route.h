/*
 * Subnets, and what lies between two of them: one router, or with routed=off nothing.
 *
 * A link-local address, a LID and a default IPv6 address name no subnet. They reach every port,
 * except that with routed=off they stay on their rail, which is the subnet of the port's first IPv4
 * address. A prefix length that the user did not give shows no router either.
 */
#ifndef SIM_FABRIC_ROUTE_H
#define SIM_FABRIC_ROUTE_H

#include "sim/fabric/packet.h"

enum { ROUTE_HOP_LIMIT = 64 }; /* Linux's default TTL */

enum crossing { ON_LINK, THROUGH_ROUTER, NO_ROUTE };

enum crossing route_between(const struct port *from, const struct in6_addr *source,
                            const struct port *end, const struct in6_addr *destination);

/* The port by which a host sends to an address, if nothing binds it. NULL: it has no route. */
struct port *route_choose_port(const struct node *node, const struct in6_addr *destination);

/* Takes the packet through any router. Returns why it does not reach `end`, or NULL. */
const char *route_forward(struct packet *packet, const struct port *end);

#endif
