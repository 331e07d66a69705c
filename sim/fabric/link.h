/* The state of the network: of each port's link to the switch, and of the fabric's addresses. */
#ifndef SIM_FABRIC_LINK_H
#define SIM_FABRIC_LINK_H

#include "sim/fabric/network_setup.h"
#include "traces/base/map.h"

/* The IPv4, link-local and IPv6 addresses that every port has, and then any further ones. */
enum { ADDRESS_IPV4, ADDRESS_LINK_LOCAL, ADDRESS_IPV6, USUAL_ADDRESSES };

struct link_state {
    struct ip_address *addresses;
    unsigned address_count;
    unsigned gid_count; /* the slots from here on are empty */
    uint64_t megabits;  /* per second; a fault may lower it */
};

struct network_state {
    struct map ports_by_address; /* only addresses that the user chose, by their hash */
    struct map ports_by_lid;
};

#endif
