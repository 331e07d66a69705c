/* A host's network interfaces: the loopback, and one for each RDMA port. */
#ifndef SIM_KERNEL_INTERFACES_H
#define SIM_KERNEL_INTERFACES_H

#include <net/if.h>

#include "sim/fabric/address.h"
#include "sim/kernel/call.h"

enum { TRANSMIT_QUEUE_PACKETS = 1000 }; /* Linux's default txqueuelen */
enum { LOOPBACK_INTERFACE = 1, FIRST_INTERFACE = 2 };

struct interface {
    int index;
    char name[IFNAMSIZ];
    unsigned flags, mtu, type;
    uint8_t mac[6];
    const struct port *port;            /* NULL for the loopback */
    const struct ip_address *addresses; /* an IPv4 one comes first */
    size_t address_count;
};

bool interface_at(const struct host *host, int index, struct interface *interface);
bool interface_named(const struct host *host, const char *name, struct interface *interface);
uint32_t interface_netmask(const struct interface *interface); /* in network order */
long interface_ioctl(struct thread *thread, unsigned request, uint64_t argument);

#define FOR_INTERFACES(interface, host) \
    for (struct interface interface = {0}; interface_at(host, (interface).index + 1, &(interface));)

#endif
