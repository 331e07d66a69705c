#include "sim/fabric/route.h"

#include "traces/network.h"

/* The port's entry for that address, if the address is in a subnet of its own; else NULL. */
static const struct ip_address *subnet_of(const struct port *port, const struct in6_addr *address)
{
    const struct ip_address *own = port_address(port, address);

    return own && names_a_subnet(own) ? own : NULL;
}

enum crossing route_between(const struct port *from, const struct in6_addr *source,
                            const struct port *end, const struct in6_addr *destination)
{
    if (from == end || !fabric_of(from->nic)->network.has_subnets)
        return ON_LINK;

    const struct ip_address *own = subnet_of(from, source), *theirs = subnet_of(end, destination);
    bool unrouted = from->setup->network.unrouted || end->setup->network.unrouted;

    if (!own || !theirs)
        return unrouted && !subnet_holds(&from->link.addresses[ADDRESS_IPV4], &end->ipv4) ? NO_ROUTE
                                                                                          : ON_LINK;
    if (subnet_holds(own, destination))
        return ON_LINK;
    if (unrouted)
        return NO_ROUTE;
    return own->prefix_is_guessed || theirs->prefix_is_guessed ? ON_LINK : THROUGH_ROUTER;
}

static bool shares_subnet(const struct port *port, const struct in6_addr *destination)
{
    for (unsigned i = 0; i < port->link.address_count; i++)
        if (names_a_subnet(&port->link.addresses[i]) &&
            subnet_holds(&port->link.addresses[i], destination))
            return true;
    return false;
}

static bool is_usable(const struct port *port, const struct port *end)
{
    return !port->setup->network.held_state && port->setup->link == end->setup->link;
}

static bool reaches(const struct port *port, const struct port *end,
                    const struct in6_addr *destination)
{
    struct in6_addr source = port_source_for(port, destination);

    return route_between(port, &source, end, destination) != NO_ROUTE;
}

struct port *route_choose_port(const struct node *node, const struct in6_addr *destination)
{
    struct port *end = port_with_address(node->fabric, destination);

    if (!end || end->nic->node == node)
        return end ?: node->main_port;

    struct port *twin = end->index < node->port_count ? &node->ports[end->index] : node->main_port;

    for (struct port *port = node->ports; port < node->ports + node->port_count; port++)
        if (is_usable(port, end) && shares_subnet(port, destination))
            return port;
    if (is_usable(twin, end) && reaches(twin, end, destination))
        return twin;
    for (struct port *port = node->ports; port < node->ports + node->port_count; port++)
        if (is_usable(port, end) && reaches(port, end, destination))
            return port;
    return reaches(twin, end, destination) ? twin : NULL;
}

/*
 * For a connected QP, Linux replaces the program's hop limit by the route's when it finds the
 * neighbour. A provider builds a datagram's address itself, from what the program gave.
 */
static bool has_own_hop_limit(const struct packet *packet)
{
    return packet->kind != PACKET_CM && packet->service == IBV_QPT_UD &&
           !packet->path.from->setup->quirks.kernel_sets_hop_limit;
}

const char *route_forward(struct packet *packet, const struct port *end)
{
    struct path *path = &packet->path;
    enum crossing crossing = route_between(path->from, &path->sgid, end, &path->dgid);

    if (crossing == NO_ROUTE)
        return LOST_WITHOUT_ROUTE;
    if (crossing == ON_LINK || path->from->setup->link != LINK_ROCE)
        return NULL;
    if (!path->v2)
        return LOST_AS_ROCE_V1;
    if (has_own_hop_limit(packet) && path->hop_limit <= 1)
        return LOST_TO_HOP_LIMIT;
    if (packet->kind != PACKET_CM)
        path->hop_limit =
            (uint8_t)((has_own_hop_limit(packet) ? path->hop_limit : ROUTE_HOP_LIMIT) - 1);
    return NULL;
}
