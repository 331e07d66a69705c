/* The state of the network: of each port's link to the switch, and of the fabric's addresses. */
#ifndef SIM_FABRIC_LINK_H
#define SIM_FABRIC_LINK_H

#include "sim/fabric/network_setup.h"
#include "traces/base/map.h"

/* Every port's list of addresses begins with these two. */
enum { ADDRESS_IPV4, ADDRESS_LINK_LOCAL };
enum { MAX_PORT_ADDRESSES = MAX_CHOSEN_ADDRESSES + 3 }; /* a computed one of each family at most */

/* The switch's queue for a port. See switch.h. */
struct port_queue {
    uint64_t empty_ns; /* when all that has been sent to the port has left the switch */
    uint64_t fed_ns;   /* when all that has come into the switch */
    uint64_t episode, episode_end_ns; /* an episode lasts while there is a standing queue */
    uint32_t senders;                 /* that have waited in this episode */
    struct flow *flows;
    struct map flow_by_sender;
};

struct link_state {
    struct ip_address *addresses;
    unsigned address_count;
    unsigned gid_count; /* the slots from here on are empty */
    char netdev[NETDEV_NAME_BYTES];
    bool carries_ip;          /* TCP and UDP pass; see ip.c */
    uint64_t megabits;        /* per second; a fault may lower it */
    uint64_t queued_until_ns; /* when the last packet from here that waited in a queue arrives */
    struct port_queue queue;
};

struct network_state {
    struct map ports_by_address; /* only addresses that the user chose, by their hash */
    struct map ports_by_lid;
    bool has_subnets;   /* there may be more than one */
    bool speeds_differ; /* not all ports may have the same speed */
};

#endif
