/*
 * Addresses: which port has which, and where a packet that is sent to one arrives.
 *
 * Addresses are computed from the numbers of the host and the interface, so they are the same in
 * every run, unless a setting chooses them. Host N's first interface is 198.18.0.N/16, and its
 * interface K is 198.19.(16 K).N/20; RFC 2544 reserves that range for tests. An IPv4 address is
 * always kept as an IPv4-mapped IPv6 address, as in a RoCE GID.
 */
#ifndef SIM_FABRIC_ADDRESS_H
#define SIM_FABRIC_ADDRESS_H

#include "sim/fabric/fabric.h"

/* An address vector that has been checked and resolved. */
struct path {
    struct port *from; /* the source port */
    struct in6_addr sgid, dgid;
    uint16_t dlid;
    uint8_t sgid_index, hop_limit, traffic_class, sl;
    bool global; /* packets have a GRH */
    bool v2;     /* RoCE v2 */
};

/* How long neighbour discovery takes to give up; -ETIMEDOUT comes only after this. */
#define NEIGHBOUR_TIMEOUT_NS SECOND

enum { FIRST_MULTICAST_LID = 0xc000 };

extern const char *const gid_kind_names[GID_IPV6_V2 + 1]; /* as the setting gids= has them */

void port_assign_addresses(struct port *port);
void node_name_interfaces(struct node *node);   /* those that no setting has named */
void fabric_assign_lids(struct fabric *fabric); /* once every port has its addresses */

/* Where a device sits in its host. The NUMA node may be -1: unknown. */
int nic_numa_node(const struct nic *nic);
uint32_t nic_pci_address(const struct nic *nic); /* as in struct network_setup */
unsigned nic_pci_root_bus(const struct nic *nic);

/* False if a chosen address stands for a subnet, which is too small to have one for this host. */
bool subnet_has_room(const struct ip_address *chosen, uint32_t host);
bool subnet_holds(const struct ip_address *subnet, const struct in6_addr *address);
bool names_a_subnet(const struct ip_address *address); /* see route.h */

const char *address_text(const struct in6_addr *address, char text[INET6_ADDRSTRLEN]);
struct in6_addr mapped_address(uint32_t ipv4_in_network_order);
bool address_is_any(const struct in6_addr *address);
bool address_is_loopback(const struct in6_addr *address);
bool address_is_multicast(const struct in6_addr *address);

/* Whether it is in one of the run's networks, whether or not a host has it. */
bool address_is_on_link(const struct port *from, const struct in6_addr *address);

/* The interface that has this IP address, or NULL. */
struct port *port_with_address(const struct fabric *fabric, const struct in6_addr *address);
struct port *port_with_lid(const struct fabric *fabric, uint16_t lid);
const struct ip_address *port_address(const struct port *port, const struct in6_addr *address);

/* The address that `port` would use to talk to `peer`. */
struct in6_addr port_source_for(const struct port *port, const struct in6_addr *peer);

/* The GID that stands for an IP address of the port (RoCE v2 if there is one), or -1. */
int port_gid_index(const struct port *port, const struct in6_addr *address);

/* Checks an address vector as Linux does. On RoCE that includes finding the neighbour. */
int path_resolve(struct nic *nic, const struct ibv_ah_attr *attr, struct path *path);
bool path_is_multicast(const struct path *path);
struct port *
path_destination(const struct path *path); /* NULL: no such port, or it is unreachable */
struct path path_back(const struct path *path, struct port *end); /* for a reply from `end` */

bool pkeys_match(uint16_t a, uint16_t b);

#endif
