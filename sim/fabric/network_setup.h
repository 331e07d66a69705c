/*
 * The part of a set-up that says where a port is: its addresses, its subnet and its queue at the
 * switch, and where its device sits in the host. All zeros is the default.
 */
#ifndef SIM_FABRIC_NETWORK_SETUP_H
#define SIM_FABRIC_NETWORK_SETUP_H

#include <infiniband/verbs.h>
#include <netinet/in.h>
#include <stdbool.h>

enum {
    MAX_GID_INDEXES = 256, /* sgid_index has 8 bits */
    MAX_CHOSEN_ADDRESSES = 16,
    MAX_NUMA_NODES = 8,
    PCI_SLOTS = 32,
    PCI_FUNCTIONS = 8,
    NETDEV_NAME_BYTES = 16, /* IFNAMSIZ */
};

struct ip_address {
    struct in6_addr address; /* IPv4 is mapped */
    uint8_t prefix;          /* for IPv4, of its 32 bits */
    bool prefix_is_guessed;  /* so it does not show that a router lies between two addresses */
};

/* What the switch does when the queue for a port is full. See switch.h. */
enum congestion { CONGESTION_BY_LINK, CONGESTION_CONTROL, CONGESTION_PAUSE, CONGESTION_DROP };

/* A setting for one device or port. It takes effect when the fabric is created. */
struct scoped_setting {
    unsigned device, port; /* from 1; 0: all */
    const struct setting *setting;
    char *value;
};

struct network_setup {
    struct ip_address addresses[MAX_CHOSEN_ADDRESSES]; /* those that the user chose */
    unsigned address_count;
    bool unreachable_gids[MAX_GID_INDEXES];
    bool unrouted;
    enum ibv_port_state held_state; /* the port stays in it; IBV_PORT_NOP: the port is active */
    uint64_t lid, guid;             /* 0: computed */
    char netdev[NETDEV_NAME_BYTES];
    bool names_one_device; /* `device` is this device's own name, and not the first's */

    enum congestion congestion;
    uint64_t queue_bytes;

    uint64_t numa_nodes;
    int numa_node;
    bool has_numa_node;
    uint32_t pci; /* domain, bus, device and function, in 16, 8, 5 and 3 bits */

    bool is_narrow;                /* the setting that is being read is for one device or port */
    struct scoped_setting *scoped; /* in the order in which they were given */
    size_t scoped_count;
};

#endif
