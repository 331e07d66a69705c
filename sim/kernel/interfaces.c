#include "sim/kernel/interfaces.h"

#include <arpa/inet.h>
#include <linux/sockios.h>
#include <net/if_arp.h>
#include <sys/ioctl.h>

enum {
    LOWER_UP = 1 << 16, /* IFF_LOWER_UP, whose header conflicts with <net/if.h> */
    LOOPBACK_MTU = 65536,
    ROCE_HEADER_BYTES = 104, /* what Linux leaves for headers when it derives the RDMA MTU */
};

/* The usual Ethernet MTU that leaves this much for RDMA. */
static unsigned ethernet_mtu(uint64_t rdma_mtu)
{
    return rdma_mtu == 1024 ? 1500
                            : (rdma_mtu == 4096 ? 9000 : (unsigned)rdma_mtu + ROCE_HEADER_BYTES);
}

bool interface_at(const struct host *host, int index, struct interface *interface)
{
    static const struct ip_address loopback[] = {
        {{.s6_addr = {[10] = 0xff, 0xff, IN_LOOPBACKNET, 0, 0, 1}}, 8},
        {IN6ADDR_LOOPBACK_INIT, 128}};
    const struct node *node = host->node;

    if (index == LOOPBACK_INTERFACE) {
        *interface = (struct interface){index,
                                        "lo",
                                        IFF_UP | IFF_LOOPBACK | IFF_RUNNING | LOWER_UP,
                                        LOOPBACK_MTU,
                                        ARPHRD_LOOPBACK,
                                        .addresses = loopback,
                                        .address_count = COUNT(loopback)};
        return true;
    }
    if (index < FIRST_INTERFACE || (unsigned)index - FIRST_INTERFACE >= node->port_count)
        return false;

    const struct port *port = &node->ports[index - FIRST_INTERFACE];

    *interface = (struct interface){
        .index = index,
        .flags = IFF_UP | IFF_BROADCAST | IFF_MULTICAST |
                 (port->up && !timer_armed(&port->flap) ? IFF_RUNNING | LOWER_UP : 0),
        .mtu = ethernet_mtu(port->setup->mtu),
        .type = ARPHRD_ETHER,
        .port = port,
        .addresses = port->link.addresses,
        .address_count = port->link.address_count};
    memcpy(interface->name, port->link.netdev, sizeof(interface->name));
    memcpy(interface->mac, port->mac, sizeof(port->mac));
    return true;
}

bool interface_named(const struct host *host, const char *name, struct interface *found)
{
    FOR_INTERFACES (interface, host) {
        if (strncmp(interface.name, name, IFNAMSIZ) == 0) {
            *found = interface;
            return true;
        }
    }
    return false;
}

uint32_t interface_netmask(const struct interface *interface)
{
    return htonl(~0U << (32 - interface->addresses[0].prefix));
}

static void set_address(struct ifreq *request, uint32_t address)
{
    memcpy(&request->ifr_addr, &(struct sockaddr_in){AF_INET, 0, {address}},
           sizeof(struct sockaddr_in));
}

static long list_interfaces(struct thread *thread, uint64_t argument)
{
    struct ifconf list;
    size_t used = 0;

    if (PEEK(thread, argument, list))
        return -EFAULT;
    FOR_INTERFACES (interface, host_of(thread)) {
        struct ifreq entry = {0};

        if (list.ifc_buf && used + sizeof(entry) > (size_t)list.ifc_len)
            break;
        memcpy(entry.ifr_name, interface.name, IFNAMSIZ);
        set_address(&entry, interface.addresses[0].address.s6_addr32[3]);
        if (list.ifc_buf && POKE(thread, (uintptr_t)list.ifc_buf + used, entry))
            return -EFAULT;
        used += sizeof(entry);
    }
    list.ifc_len = (int)used;
    return POKE(thread, argument, list);
}

static bool fill_request(const struct interface *interface, unsigned request, struct ifreq *entry)
{
    uint32_t address = interface->addresses[0].address.s6_addr32[3];

    if (request == SIOCGIFNAME)
        memcpy(entry->ifr_name, interface->name, IFNAMSIZ);
    else if (request == SIOCGIFINDEX)
        entry->ifr_ifindex = interface->index;
    else if (request == SIOCGIFFLAGS)
        entry->ifr_flags = (short)interface->flags;
    else if (request == SIOCGIFMTU)
        entry->ifr_mtu = (int)interface->mtu;
    else if (request == SIOCGIFTXQLEN)
        entry->ifr_qlen = TRANSMIT_QUEUE_PACKETS;
    else if (request == SIOCGIFMETRIC)
        entry->ifr_metric = 0;
    else if (request == SIOCGIFMAP)
        entry->ifr_map = (struct ifmap){0};
    else if (request == SIOCGIFADDR || request == SIOCGIFDSTADDR)
        set_address(entry, address);
    else if (request == SIOCGIFNETMASK)
        set_address(entry, interface_netmask(interface));
    else if (request == SIOCGIFBRDADDR)
        set_address(entry, address | ~interface_netmask(interface));
    else if (request == SIOCGIFHWADDR)
        entry->ifr_hwaddr = (struct sockaddr){.sa_family = (sa_family_t)interface->type};
    else
        return false;
    if (request == SIOCGIFHWADDR)
        memcpy(entry->ifr_hwaddr.sa_data, interface->mac, sizeof(interface->mac));
    return true;
}

long interface_ioctl(struct thread *thread, unsigned request, uint64_t argument)
{
    struct interface interface;
    struct ifreq entry;

    if (request == SIOCGIFCONF)
        return list_interfaces(thread, argument);
    if (PEEK(thread, argument, entry))
        return -EFAULT;
    if (request == SIOCGIFNAME ? !interface_at(host_of(thread), entry.ifr_ifindex, &interface)
                               : !interface_named(host_of(thread), entry.ifr_name, &interface))
        return -ENODEV;
    if (fill_request(&interface, request, &entry))
        return POKE(thread, argument, entry);
    /* These ask the driver, and a real one may refuse them too. */
    if (request == SIOCETHTOOL || request == SIOCBONDINFOQUERY)
        return -EOPNOTSUPP;
    return unsupported(thread, EOPNOTSUPP, "ioctl 0x%x on a network interface", request);
}
