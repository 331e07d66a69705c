/* Route netlink: a host's links, addresses and routes, to be read and not changed. */
#include "sim/fabric/route.h"
#include "sim/kernel/interfaces.h"
#include "sim/kernel/netlink.h"

#include <linux/rtnetlink.h>

enum { OPERATIONAL_DOWN = 2, OPERATIONAL_UP = 6 }; /* IF_OPER_*, from RFC 2863 */

static void send_link(struct netlink_exchange *exchange, const struct interface *interface)
{
    struct nlmsghdr *reply = netlink_reply_begin(exchange, RTM_NEWLINK);
    struct ifinfomsg *link = mnl_nlmsg_put_extra_header(reply, sizeof(*link));
    uint8_t broadcast[sizeof(interface->mac)];

    memset(broadcast, interface->port ? 0xff : 0, sizeof(broadcast));
    *link = (struct ifinfomsg){.ifi_type = (uint16_t)interface->type,
                               .ifi_index = interface->index,
                               .ifi_flags = interface->flags};
    mnl_attr_put_strz(reply, IFLA_IFNAME, interface->name);
    mnl_attr_put_u32(reply, IFLA_MTU, interface->mtu);
    mnl_attr_put_u32(reply, IFLA_TXQLEN, TRANSMIT_QUEUE_PACKETS);
    mnl_attr_put_u8(reply, IFLA_OPERSTATE,
                    interface->flags & IFF_RUNNING ? OPERATIONAL_UP : OPERATIONAL_DOWN);
    mnl_attr_put(reply, IFLA_ADDRESS, sizeof(interface->mac), interface->mac);
    mnl_attr_put(reply, IFLA_BROADCAST, sizeof(broadcast), broadcast);
    netlink_reply_send(exchange);
}

static uint32_t netmask_of(const struct ip_address *address)
{
    return htonl((uint32_t)(UINT64_MAX << (32 - address->prefix)));
}

static void put_address(struct nlmsghdr *reply, uint16_t type, const struct in6_addr *address)
{
    if (IN6_IS_ADDR_V4MAPPED(address))
        mnl_attr_put_u32(reply, type, address->s6_addr32[3]);
    else
        mnl_attr_put(reply, type, sizeof(*address), address);
}

static void send_addresses(struct netlink_exchange *exchange, const struct interface *interface,
                           int wanted)
{
    for (size_t i = 0; i < interface->address_count; i++) {
        const struct in6_addr *address = &interface->addresses[i].address;
        uint8_t family = IN6_IS_ADDR_V4MAPPED(address) ? AF_INET : AF_INET6;
        uint8_t scope = IN6_IS_ADDR_LINKLOCAL(address) ? RT_SCOPE_LINK : RT_SCOPE_UNIVERSE;

        if (wanted != AF_UNSPEC && wanted != family)
            continue;

        struct nlmsghdr *reply = netlink_reply_begin(exchange, RTM_NEWADDR);
        struct ifaddrmsg *header = mnl_nlmsg_put_extra_header(reply, sizeof(*header));

        *header =
            (struct ifaddrmsg){family, (uint8_t)interface->addresses[i].prefix, IFA_F_PERMANENT,
                               interface->port ? scope : RT_SCOPE_HOST, (unsigned)interface->index};
        put_address(reply, IFA_ADDRESS, address);
        if (family == AF_INET) {
            put_address(reply, IFA_LOCAL, address);
            mnl_attr_put_strz(reply, IFA_LABEL, interface->name);
        }
        if (family == AF_INET && interface->port)
            mnl_attr_put_u32(reply, IFA_BROADCAST,
                             address->s6_addr32[3] | ~netmask_of(&interface->addresses[i]));
        netlink_reply_send(exchange);
    }
}

/* The router has a subnet's last address but one. */
static uint32_t gateway_of(const struct ip_address *own)
{
    return (own->address.s6_addr32[3] | ~netmask_of(own)) ^ htonl(1);
}

static void send_route(struct netlink_exchange *exchange, const struct interface *interface,
                       const struct ip_address *own, uint32_t network, unsigned prefix)
{
    struct nlmsghdr *reply = netlink_reply_begin(exchange, RTM_NEWROUTE);
    struct rtmsg *route = mnl_nlmsg_put_extra_header(reply, sizeof(*route));
    struct in6_addr destination = mapped_address(network);
    bool on_link = subnet_holds(own, &destination);

    *route = (struct rtmsg){.rtm_family = AF_INET,
                            .rtm_dst_len = (uint8_t)prefix,
                            .rtm_table = RT_TABLE_MAIN,
                            .rtm_protocol = on_link ? RTPROT_KERNEL : RTPROT_STATIC,
                            .rtm_scope = on_link ? RT_SCOPE_LINK : RT_SCOPE_UNIVERSE,
                            .rtm_type = RTN_UNICAST};
    if (prefix)
        mnl_attr_put_u32(reply, RTA_DST, network);
    else
        mnl_attr_put_u32(reply, RTA_PRIORITY, (uint32_t)interface->index);
    if (!on_link)
        mnl_attr_put_u32(reply, RTA_GATEWAY, gateway_of(own));
    mnl_attr_put_u32(reply, RTA_OIF, (uint32_t)interface->index);
    put_address(reply, RTA_PREFSRC, &own->address);
    netlink_reply_send(exchange);
}

static void send_routes(struct netlink_exchange *exchange, const struct interface *interface)
{
    const struct port *port = interface->port;

    for (const struct ip_address *own = interface->addresses;
         own < interface->addresses + interface->address_count; own++)
        if (IN6_IS_ADDR_V4MAPPED(&own->address))
            send_route(exchange, interface, own, own->address.s6_addr32[3] & netmask_of(own),
                       own->prefix);
    if (fabric_of(port->nic)->network.has_subnets && !port->setup->network.unrouted)
        send_route(exchange, interface, interface->addresses, INADDR_ANY, 0);
}

static int get_link(struct netlink_exchange *exchange)
{
    const struct ifinfomsg *wanted = mnl_nlmsg_get_payload(exchange->request);
    const struct nlattr *name =
        netlink_attribute(exchange, sizeof(*wanted), IFLA_IFNAME, MNL_TYPE_NUL_STRING);
    const struct host *host = exchange->socket->host;
    struct interface interface;

    if (name ? !interface_named(host, mnl_attr_get_str(name), &interface)
             : !interface_at(host, wanted->ifi_index, &interface))
        return -ENODEV;
    send_link(exchange, &interface);
    return 0;
}

static int get_route(struct netlink_exchange *exchange)
{
    const struct nlattr *to =
        netlink_attribute(exchange, sizeof(struct rtmsg), RTA_DST, MNL_TYPE_U32);
    const struct host *host = exchange->socket->host;
    struct in6_addr destination = mapped_address(to ? mnl_attr_get_u32(to) : INADDR_ANY);
    struct interface routed;

    FOR_INTERFACES (interface, host) {
        for (const struct ip_address *own = interface.addresses;
             own < interface.addresses + interface.address_count; own++) {
            if (IN6_IS_ADDR_V4MAPPED(&own->address) && subnet_holds(own, &destination)) {
                send_route(exchange, &interface, own, destination.s6_addr32[3], 32);
                return 0;
            }
        }
    }

    const struct port *port = port_with_address(host->node->fabric, &destination)
                                  ? route_choose_port(host->node, &destination)
                                  : NULL;

    if (!port || !interface_at(host, FIRST_INTERFACE + (int)port->index, &routed))
        return -ENETUNREACH;
    send_route(exchange, &routed, routed.addresses, destination.s6_addr32[3], 32);
    return 0;
}

int route_netlink(struct netlink_exchange *exchange)
{
    unsigned type = exchange->request->nlmsg_type;
    int family = *(const uint8_t *)mnl_nlmsg_get_payload(exchange->request);

    /* Messages come in fours: new, delete, get, set. iproute2 probes with a new link of no name. */
    if (type % 4 != RTM_GETLINK % 4)
        return -EPERM;
    if (!exchange->dump)
        return type == RTM_GETLINK ? get_link(exchange)
                                   : (type == RTM_GETROUTE ? get_route(exchange) : -EOPNOTSUPP);
    FOR_INTERFACES (interface, exchange->socket->host) {
        if (type == RTM_GETLINK)
            send_link(exchange, &interface);
        else if (type == RTM_GETADDR)
            send_addresses(exchange, &interface, family);
        else if (type == RTM_GETROUTE && interface.port && family != AF_INET6)
            send_routes(exchange, &interface);
    }
    return 0;
}
