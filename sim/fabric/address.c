#include "sim/fabric/address.h"

#include <arpa/inet.h>
#include <stdio.h>

#include "sim/fabric/route.h"
#include "traces/network.h"

#define FIRST_NETWORK 0xc6120000U  /* 198.18.0.0 */
#define OTHER_NETWORKS 0xc6130000U /* 198.19.0.0 */

enum {
    HOST_BITS = 12, /* the low bits of an address are the host's number */
    FIRST_PREFIX_LENGTH = 16,
    ON_LINK_HOST_BITS = 17, /* all the networks lie in 198.18.0.0/15 */
    IPV6_PREFIX = 0xfd18,   /* of unique local addresses */
    IPV6_PREFIX_LENGTH = 64,
    PCI_BUSES = 256,
    PKEY_FULL_MEMBER = 0x8000,
    PKEY_BASE = 0x7fff,
};

_Static_assert(MAX_HOSTS < 1 << HOST_BITS && MAX_PORTS_PER_HOST << HOST_BITS <= 1 << 16,
               "every port has an IPv4 address");
_Static_assert(GID_LINK_V2 < GID_IPV4_V1 && GID_IPV4_V2 < GID_IPV6_V1,
               "kinds of GID are compared by their order");

_Static_assert(MAX_PORTS_PER_HOST < PCI_BUSES / MAX_NUMA_NODES, "every device has a bus");
_Static_assert((int)MAX_GIDS == MAX_GID_INDEXES, "every GID has an index");

const char *const gid_kind_names[] = {
    [GID_EMPTY] = "empty",     [GID_LINK_V1] = "link-v1", [GID_LINK_V2] = "link-v2",
    [GID_IPV4_V1] = "ipv4-v1", [GID_IPV4_V2] = "ipv4-v2", [GID_IPV6_V1] = "ipv6-v1",
    [GID_IPV6_V2] = "ipv6-v2",
};

enum family { FAMILY_LINK_LOCAL, FAMILY_IPV4, FAMILY_IPV6, FAMILIES }; /* as kinds of GID go */

struct in6_addr mapped_address(uint32_t ipv4_in_network_order)
{
    return (struct in6_addr){.s6_addr32 = {0, 0, htonl(0xffff), ipv4_in_network_order}};
}

static uint32_t ipv4_of(const struct in6_addr *address)
{
    return ntohl(address->s6_addr32[3]);
}

const char *address_text(const struct in6_addr *address, char text[INET6_ADDRSTRLEN])
{
    return IN6_IS_ADDR_V4MAPPED(address)
               ? inet_ntop(AF_INET, &address->s6_addr32[3], text, INET6_ADDRSTRLEN)
               : inet_ntop(AF_INET6, address, text, INET6_ADDRSTRLEN);
}

static enum family family_of(const struct in6_addr *address)
{
    if (IN6_IS_ADDR_V4MAPPED(address))
        return FAMILY_IPV4;
    return IN6_IS_ADDR_LINKLOCAL(address) ? FAMILY_LINK_LOCAL : FAMILY_IPV6;
}

bool subnet_holds(const struct ip_address *subnet, const struct in6_addr *address)
{
    return in_one_subnet(&subnet->address, subnet->prefix, address);
}

bool names_a_subnet(const struct ip_address *address)
{
    return family_of(&address->address) != FAMILY_LINK_LOCAL &&
           address->address.s6_addr16[0] != htons(IPV6_PREFIX);
}

/* How many low bits a chosen address leaves for the host's number. 0: it is a whole address. */
static unsigned free_bits(const struct ip_address *chosen)
{
    unsigned bits = (IN6_IS_ADDR_V4MAPPED(&chosen->address) ? 32U : 128U) - chosen->prefix;

    if (chosen->prefix_is_guessed || bits < 2)
        return 0;
    for (unsigned bit = 0; bit < bits; bit++)
        if (chosen->address.s6_addr[15 - bit / 8] >> bit % 8 & 1)
            return 0;
    return bits;
}

bool subnet_has_room(const struct ip_address *chosen, uint32_t host)
{
    unsigned bits = free_bits(chosen);

    return !bits || bits > HOST_BITS || host + 1 < 1U << bits;
}

static struct ip_address chosen_address(const struct port *port, unsigned index)
{
    struct ip_address chosen = port->setup->network.addresses[index];

    if (free_bits(&chosen))
        chosen.address.s6_addr32[3] |= htonl(port->nic->node->number);
    return chosen;
}

static struct ip_address computed_address(const struct port *port, enum family family)
{
    uint32_t host = port->nic->node->number;
    uint8_t index = (uint8_t)port->index, high = (uint8_t)(host >> 8), low = (uint8_t)host;

    if (family == FAMILY_IPV4 && !index)
        return (struct ip_address){mapped_address(htonl(FIRST_NETWORK + host)),
                                   FIRST_PREFIX_LENGTH};
    if (family == FAMILY_IPV4)
        return (struct ip_address){
            mapped_address(htonl(OTHER_NETWORKS + (port->index << HOST_BITS) + host)),
            32 - HOST_BITS};
    if (family == FAMILY_IPV6)
        return (struct ip_address){
            {.s6_addr = {IPV6_PREFIX >> 8, IPV6_PREFIX & 0xff, [13] = index, high, low}},
            IPV6_PREFIX_LENGTH};
    /* The modified EUI-64 of a locally administered MAC address. */
    return (struct ip_address){
        {.s6_addr = {0xfe, 0x80, [8] = 0x00, 0x52, 0x00, 0xff, 0xfe, index, high, low}},
        IPV6_PREFIX_LENGTH};
}

/* The port's `nth` address of a family, from 0. If it has fewer, the last. */
static struct ip_address nth_address(const struct port *port, enum family family, unsigned nth)
{
    const struct network_setup *network = &port->setup->network;
    struct ip_address found = computed_address(port, family);

    for (unsigned i = 0, seen = 0; i < network->address_count && seen <= nth; i++) {
        if (family_of(&network->addresses[i].address) == family) {
            found = chosen_address(port, i);
            seen++;
        }
    }
    return found;
}

static uint64_t address_key(const struct in6_addr *address)
{
    uint64_t halves[2];

    memcpy(halves, address, sizeof(halves));
    return hash64(halves[0], halves[1]);
}

const struct ip_address *port_address(const struct port *port, const struct in6_addr *address)
{
    for (unsigned i = 0; i < port->link.address_count; i++)
        if (IN6_ARE_ADDR_EQUAL(address, &port->link.addresses[i].address))
            return &port->link.addresses[i];
    return NULL;
}

static void add_address(struct port *port, struct ip_address address)
{
    if (!port_address(port, &address.address))
        APPEND(port->link.addresses, port->link.address_count, address);
}

static void fill_gid_table(struct port *port)
{
    const struct host_setup *setup = port->setup;
    unsigned seen[GID_IPV6_V2 + 1] = {0};

    for (unsigned i = 0; i < MAX_GIDS; i++) {
        enum gid_kind kind = setup->gids[i];
        struct gid_entry *entry = &port->gids[i];

        entry->reachable = !setup->network.unreachable_gids[i];
        if (kind == GID_EMPTY)
            continue;
        port->link.gid_count = i + 1;
        entry->v2 = kind == GID_LINK_V2 || kind == GID_IPV4_V2 || kind == GID_IPV6_V2;
        if (setup->link == LINK_IWARP)
            memcpy(&entry->gid, port->mac, sizeof(port->mac));
        else
            entry->gid = nth_address(port, (kind - GID_LINK_V1) / 2, seen[kind]++).address;
    }
}

void port_assign_addresses(struct port *port)
{
    const struct host_setup *setup = port->setup;
    struct network_state *network = &fabric_of(port->nic)->network;
    const uint8_t *id = &port->link_local.s6_addr[8];

    port->ipv4 = nth_address(port, FAMILY_IPV4, 0).address;
    port->link_local = nth_address(port, FAMILY_LINK_LOCAL, 0).address;
    port->ipv6 = nth_address(port, FAMILY_IPV6, 0).address;
    memcpy(port->mac, (uint8_t[]){id[0] ^ 0x02, id[1], id[2], id[5], id[6], id[7]},
           sizeof(port->mac));
    add_address(port, nth_address(port, FAMILY_IPV4, 0));
    add_address(port, nth_address(port, FAMILY_LINK_LOCAL, 0));
    if (memchr(setup->gids, GID_IPV6_V1, MAX_GIDS) || memchr(setup->gids, GID_IPV6_V2, MAX_GIDS))
        add_address(port, nth_address(port, FAMILY_IPV6, 0));
    for (unsigned i = 0; i < setup->network.address_count; i++) {
        struct ip_address chosen = chosen_address(port, i);

        add_address(port, chosen);
        if (!map_get(&network->ports_by_address, address_key(&chosen.address)))
            map_put(&network->ports_by_address, address_key(&chosen.address), port);
    }
    network->has_subnets |= port->index || setup->network.address_count;
    fill_gid_table(port);
    if ((port->lid = (uint16_t)setup->network.lid) &&
        !port_with_lid(fabric_of(port->nic), port->lid))
        map_put(&network->ports_by_lid, port->lid, port);
    memcpy(port->link.netdev, setup->network.netdev, sizeof(port->link.netdev));
}

static bool has_netdev(const struct node *node, const char *name)
{
    for (unsigned i = 0; i < node->port_count; i++)
        if (strcmp(node->ports[i].link.netdev, name) == 0)
            return true;
    return false;
}

void node_name_interfaces(struct node *node)
{
    for (struct port *port = node->ports; port < node->ports + node->port_count; port++) {
        for (unsigned number = port->index; !*port->link.netdev; number += MAX_PORTS_PER_HOST) {
            char name[NETDEV_NAME_BYTES];

            snprintf(name, sizeof(name), "%s%u", port->setup->link == LINK_IB ? "ib" : "eth",
                     number);
            if (!has_netdev(node, name))
                memcpy(port->link.netdev, name, strlen(name));
        }
    }
}

/* LIDs count through the ports of all hosts, and pass over those that were chosen. */
void fabric_assign_lids(struct fabric *fabric)
{
    uint16_t lid = 1;

    for (struct node *node = fabric->nodes; node < fabric->nodes + fabric->node_count; node++) {
        for (struct port *port = node->ports; port < node->ports + node->port_count; port++) {
            if (port->setup->link != LINK_IB || port->lid)
                continue;
            while (port_with_lid(fabric, lid))
                lid++;
            map_put(&fabric->network.ports_by_lid, port->lid = lid, port);
        }
    }
}

/* By default the devices are shared out evenly and in order. */
int nic_numa_node(const struct nic *nic)
{
    const struct host_setup *setup = nic->setup;

    if (setup->network.has_numa_node)
        return setup->network.numa_node;
    return (int)(nic->index * MAX(setup->network.numa_nodes, 1) / MAX(setup->devices, 1));
}

/* Each NUMA node has one root complex. */
unsigned nic_pci_root_bus(const struct nic *nic)
{
    return (unsigned)MAX(nic_numa_node(nic), 0) *
           (PCI_BUSES / (unsigned)MAX(nic->setup->network.numa_nodes, 1));
}

uint32_t nic_pci_address(const struct nic *nic)
{
    return nic->setup->network.pci ?: (nic_pci_root_bus(nic) + 1 + nic->index) << 8;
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

bool address_is_on_link(const struct port *from, const struct in6_addr *address)
{
    for (unsigned i = 0; i < from->link.address_count; i++)
        if (subnet_holds(&from->link.addresses[i], address))
            return true;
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

    return port_address(port, address) ? port : NULL;
}

struct port *port_with_address(const struct fabric *fabric, const struct in6_addr *address)
{
    struct port *port = port_with_computed_address(fabric, address);

    if (port || !fabric->network.ports_by_address.count)
        return port;
    port = map_get(&fabric->network.ports_by_address, address_key(address));
    return port && port_address(port, address) ? port : NULL;
}

struct in6_addr port_source_for(const struct port *port, const struct in6_addr *peer)
{
    const struct ip_address *first = NULL;

    for (unsigned i = 0; i < port->link.address_count; i++) {
        const struct ip_address *own = &port->link.addresses[i];

        if (family_of(&own->address) != family_of(peer))
            continue;
        if (subnet_holds(own, peer))
            return own->address;
        first = first ?: own;
    }
    return first ? first->address : port->link_local;
}

static int find_gid(const struct port *port, const struct in6_addr *gid, bool v2)
{
    for (int i = 0; i < (int)port->link.gid_count; i++)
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

struct port *port_with_lid(const struct fabric *fabric, uint16_t lid)
{
    return map_get(&fabric->network.ports_by_lid, lid);
}

bool path_is_multicast(const struct path *path)
{
    return path->from->nic->setup->link == LINK_IB ? path->dlid >= FIRST_MULTICAST_LID
                                                   : address_is_multicast(&path->dgid);
}

static struct port *roce_destination(const struct path *path)
{
    struct port *end = port_with_address(fabric_of(path->from->nic), &path->dgid);
    int index = end && end->setup->link == LINK_ROCE ? find_gid(end, &path->dgid, path->v2) : -1;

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
        end = port_with_address(fabric, &path->dgid);
        return end && end->setup->link == LINK_IWARP ? end : NULL;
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
        return address_is_on_link(path->from, &path->dgid) ? -ETIMEDOUT : -ENETUNREACH;

    int index = find_gid(end, &path->dgid, path->v2);
    bool replies = end->up && end->setup->link != LINK_IB &&
                   (index < 0 || end->gids[index].reachable) &&
                   route_between(path->from, &path->sgid, end, &path->dgid) != NO_ROUTE;

    return end == path->from ||
                   (replies && path->from->up && path->from->gids[path->sgid_index].reachable)
               ? 0
               : -ETIMEDOUT;
}

int path_resolve(struct nic *nic, const struct ibv_ah_attr *attr, struct path *path)
{
    struct port *port = nic_port(nic, attr->port_num);
    unsigned index = attr->is_global ? attr->grh.sgid_index : 0;

    if (!port || ((nic->setup->link == LINK_ROCE || port->setup->needs_grh) && !attr->is_global))
        return -EINVAL;
    if (index >= port->link.gid_count || IN6_IS_ADDR_UNSPECIFIED(&port->gids[index].gid))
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
