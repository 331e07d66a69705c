#include "sim/fabric/address.h"

#include <arpa/inet.h>

#define FIRST_NETWORK 0xc6120000U  /* 198.18.0.0 */
#define OTHER_NETWORKS 0xc6130000U /* 198.19.0.0 */

enum {
    HOST_BITS = 12, /* the low bits of an address are the host's number */
    FIRST_PREFIX_LENGTH = 16,
    ON_LINK_HOST_BITS = 17, /* all the networks lie in 198.18.0.0/15 */
    IPV6_PREFIX = 0xfd18,   /* of unique local addresses */
    PKEY_FULL_MEMBER = 0x8000,
    PKEY_BASE = 0x7fff,
};

_Static_assert(MAX_HOSTS < 1 << HOST_BITS && MAX_PORTS_PER_HOST << HOST_BITS <= 1 << 16,
               "every port has an IPv4 address");
_Static_assert(GID_LINK_V2 < GID_IPV4_V1 && GID_IPV4_V2 < GID_IPV6_V1,
               "kinds of GID are compared by their order");

struct in6_addr mapped_address(uint32_t ipv4_in_network_order)
{
    return (struct in6_addr){.s6_addr32 = {0, 0, htonl(0xffff), ipv4_in_network_order}};
}

static uint32_t ipv4_of(const struct in6_addr *address)
{
    return ntohl(address->s6_addr32[3]);
}

static struct in6_addr gid_of_kind(const struct port *port, enum gid_kind kind)
{
    struct in6_addr gid = {0};

    if (port->nic->setup->link == LINK_IWARP && kind != GID_EMPTY)
        memcpy(&gid, port->mac, sizeof(port->mac));
    else if (kind >= GID_IPV6_V1)
        gid = port->ipv6;
    else if (kind >= GID_IPV4_V1)
        gid = port->ipv4;
    else if (kind != GID_EMPTY)
        gid = port->link_local;
    return gid;
}

void port_assign_addresses(struct port *port)
{
    const struct node *node = port->nic->node;
    uint8_t index = (uint8_t)port->index, high = (uint8_t)(node->number >> 8),
            low = (uint8_t)node->number;
    uint32_t network = index ? OTHER_NETWORKS + (port->index << HOST_BITS) : FIRST_NETWORK;

    /* A locally administered MAC address. The link-local address is its modified EUI-64. */
    memcpy(port->mac, (uint8_t[]){0x02, 0x52, 0x00, index, high, low}, sizeof(port->mac));
    port->ipv4 = mapped_address(!index && node->setup.ipv4 ? node->setup.ipv4
                                                           : htonl(network + node->number));
    port->link_local = (struct in6_addr){
        .s6_addr = {0xfe, 0x80, [8] = 0x00, 0x52, 0x00, 0xff, 0xfe, index, high, low}};
    port->ipv6 = (struct in6_addr){
        .s6_addr = {IPV6_PREFIX >> 8, IPV6_PREFIX & 0xff, [13] = index, high, low}};
    /* LIDs count through the ports of all hosts. */
    if (node->setup.link == LINK_IB)
        port->lid =
            (uint16_t)(index + 1 +
                       (node->number > 1 ? node[-1].ports[node[-1].port_count - 1].lid : 0));
    for (unsigned i = 0; i < MAX_GIDS; i++) {
        enum gid_kind kind = node->setup.gids[i];

        port->gids[i] = (struct gid_entry){.gid = gid_of_kind(port, kind),
                                           .v2 = kind == GID_LINK_V2 || kind == GID_IPV4_V2 ||
                                                 kind == GID_IPV6_V2,
                                           .reachable = !(node->setup.unreachable_gids >> MIN(i, 31) & 1)};
    }
}

unsigned port_prefix_length(const struct port *port)
{
    return port->index ? 32 - HOST_BITS : FIRST_PREFIX_LENGTH;
}

bool address_is_any(const struct in6_addr *address)
{
    return IN6_IS_ADDR_V4MAPPED(address) ? !ipv4_of(address) : IN6_IS_ADDR_UNSPECIFIED(address);
}

bool address_is_loopback(const struct in6_addr *address)
{
    return IN6_IS_ADDR_V4MAPPED(address) ? ipv4_of(address) >> 24 == IN_LOOPBACKNET
                                         : IN6_IS_ADDR_LOOPBACK(address);
}

bool address_is_multicast(const struct in6_addr *address)
{
    return IN6_IS_ADDR_V4MAPPED(address) ? IN_MULTICAST(ipv4_of(address))
                                         : IN6_IS_ADDR_MULTICAST(address);
}

bool address_is_on_link(const struct in6_addr *address)
{
    if (IN6_IS_ADDR_V4MAPPED(address))
        return ipv4_of(address) >> ON_LINK_HOST_BITS == FIRST_NETWORK >> ON_LINK_HOST_BITS;
    return IN6_IS_ADDR_LINKLOCAL(address) || address->s6_addr16[0] == htons(IPV6_PREFIX);
}

static struct port *port_with_computed_address(const struct fabric *fabric,
                                               const struct in6_addr *address)
{
    bool v4 = IN6_IS_ADDR_V4MAPPED(address);
    uint32_t low = ipv4_of(address), host = low % (1 << HOST_BITS);
    uint32_t index = v4 ? (low >> HOST_BITS) % MAX_PORTS_PER_HOST : address->s6_addr[13];

    if (!host || host > fabric->node_count || index >= fabric->nodes[host - 1].port_count)
        return NULL;

    struct port *port = &fabric->nodes[host - 1].ports[index];

    if (IN6_ARE_ADDR_EQUAL(address, &port->ipv4) ||
        IN6_ARE_ADDR_EQUAL(address, &port->link_local) ||
        (IN6_ARE_ADDR_EQUAL(address, &port->ipv6) && node_has_ipv6(port->nic->node)))
        return port;
    return NULL;
}

struct port *port_with_address(const struct fabric *fabric, const struct in6_addr *address)
{
    struct port *port = port_with_computed_address(fabric, address);

    for (uint32_t i = 0; !port && i < fabric->node_count; i++)
        if (fabric->nodes[i].setup.ipv4 &&
            IN6_ARE_ADDR_EQUAL(address, &fabric->nodes[i].ports->ipv4))
            port = fabric->nodes[i].ports;
    return port;
}

struct in6_addr port_source_for(const struct port *port, const struct in6_addr *peer)
{
    if (IN6_IS_ADDR_V4MAPPED(peer))
        return port->ipv4;
    return IN6_IS_ADDR_LINKLOCAL(peer) || !node_has_ipv6(port->nic->node) ? port->link_local
                                                                          : port->ipv6;
}

static int find_gid(const struct port *port, const struct in6_addr *gid, bool v2)
{
    for (int i = 0; i < MAX_GIDS; i++)
        if (port->gids[i].v2 == v2 && IN6_ARE_ADDR_EQUAL(gid, &port->gids[i].gid))
            return i;
    return -1;
}

int port_gid_index(const struct port *port, const struct in6_addr *address)
{
    if (port->nic->setup->link != LINK_ROCE)
        return 0;

    int index = find_gid(port, address, true);

    return index >= 0 ? index : find_gid(port, address, false);
}

static struct port *port_with_lid(const struct fabric *fabric, uint16_t lid)
{
    for (uint32_t i = 0; i < fabric->node_count; i++) {
        const struct node *node = &fabric->nodes[i];

        if (lid >= node->ports[0].lid && lid < node->ports[0].lid + node->port_count)
            return &node->ports[lid - node->ports[0].lid];
    }
    return NULL;
}

bool path_is_multicast(const struct path *path)
{
    return path->from->nic->setup->link == LINK_IB ? path->dlid >= FIRST_MULTICAST_LID
                                                   : address_is_multicast(&path->dgid);
}

static struct port *roce_destination(const struct path *path)
{
    struct port *end = port_with_address(fabric_of(path->from->nic), &path->dgid);
    int index = end ? find_gid(end, &path->dgid, path->v2) : -1;

    if (index < 0)
        return NULL;
    return end == path->from ||
                   (end->gids[index].reachable && path->from->gids[path->sgid_index].reachable)
               ? end
               : NULL;
}

struct port *path_destination(const struct path *path)
{
    const struct fabric *fabric = fabric_of(path->from->nic);
    struct port *end;

    switch (path->from->nic->setup->link) {
    case LINK_ROCE:
        return roce_destination(path);
    case LINK_IWARP:
        return port_with_address(fabric, &path->dgid);
    default:
        end = port_with_lid(fabric, path->dlid);
        return end && (!path->global || find_gid(end, &path->dgid, false) >= 0) ? end : NULL;
    }
}

struct path path_back(const struct path *path, struct port *end)
{
    struct path back = *path;

    back.from = end;
    back.sgid = path->dgid;
    back.dgid = path->sgid;
    back.dlid = path->from->lid;
    back.sgid_index = (uint8_t)MAX(find_gid(end, &path->dgid, path->v2), 0);
    return back;
}

/* RoCE needs the peer's MAC address, which only a link-local v1 GID holds in itself. */
static int resolve_neighbour(const struct path *path)
{
    if (IN6_IS_ADDR_UNSPECIFIED(&path->dgid))
        return -EINVAL;
    if (path_is_multicast(path) || (!path->v2 && IN6_IS_ADDR_LINKLOCAL(&path->dgid)))
        return 0;
    if (IN6_IS_ADDR_V4MAPPED(&path->sgid) != IN6_IS_ADDR_V4MAPPED(&path->dgid))
        return -EINVAL;

    const struct port *end = port_with_address(fabric_of(path->from->nic), &path->dgid);

    if (!end)
        return address_is_on_link(&path->dgid) ? -ETIMEDOUT : -ENETUNREACH;

    int index = find_gid(end, &path->dgid, path->v2);
    bool replies = end->up && (index < 0 || end->gids[index].reachable);

    return end == path->from ||
                   (replies && path->from->up && path->from->gids[path->sgid_index].reachable)
               ? 0
               : -ETIMEDOUT;
}

int path_resolve(struct nic *nic, const struct ibv_ah_attr *attr, struct path *path)
{
    struct port *port = nic_port(nic, attr->port_num);
    unsigned index = attr->is_global ? attr->grh.sgid_index : 0;

    if (!port || ((nic->setup->link == LINK_ROCE || nic->setup->needs_grh) && !attr->is_global))
        return -EINVAL;
    if (index >= MAX_GIDS || IN6_IS_ADDR_UNSPECIFIED(&port->gids[index].gid))
        return -ENODATA;
    *path = (struct path){.from = port,
                          .sgid = port->gids[index].gid,
                          .dlid = attr->dlid,
                          .sgid_index = (uint8_t)index,
                          .hop_limit = attr->grh.hop_limit,
                          .traffic_class = attr->grh.traffic_class,
                          .sl = attr->sl,
                          .global = attr->is_global,
                          .v2 = port->gids[index].v2};
    if (attr->is_global)
        memcpy(&path->dgid, &attr->grh.dgid, sizeof(path->dgid));
    return nic->setup->link == LINK_ROCE ? resolve_neighbour(path) : 0;
}

/* Both must be in the same valid partition, and at least one must be a full member. */
bool pkeys_match(uint16_t a, uint16_t b)
{
    return (a & PKEY_BASE) && (a & PKEY_BASE) == (b & PKEY_BASE) && (a | b) & PKEY_FULL_MEMBER;
}
