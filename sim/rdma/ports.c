#include "sim/rdma/ports.h"

#include <arpa/inet.h>

enum ibv_port_state port_state(const struct port *port)
{
    return port->setup->network.held_state
               ?: (port_is_active(port) ? IBV_PORT_ACTIVE : IBV_PORT_DOWN);
}

static void describe_gid(const struct port *port, unsigned index)
{
    const struct gid_entry *entry = &port->gids[index];
    const struct ip_address *address = port_address(port, &entry->gid);
    char text[INET6_ADDRSTRLEN];

    nic_record(port->nic,
               EVENT(gid, inet_ntop(AF_INET6, &entry->gid, text, sizeof(text)),
                     .device = port->nic->index, .port = port->number, .index = index,
                     .version = port->setup->link == LINK_ROCE ? 1U + entry->v2 : 0,
                     .reaches = entry->reachable,
                     .prefix = address && names_a_subnet(address) ? address->prefix : 0));
}

void port_describe(const struct port *port)
{
    const struct nic *nic = port->nic;
    const struct host_setup *setup = port->setup;

    nic_record(nic,
               EVENT(port, NULL, .device = nic->index, .port = port->number, .up = port->up,
                     .mtu = setup->mtu, .lid = port->lid, .max_msg_sz = setup->limits.message_bytes,
                     .needs_grh = setup->needs_grh, .megabits = setup->megabits,
                     .delay_ns = setup->delay_ns, .unrouted = setup->network.unrouted,
                     .held_state = setup->network.held_state));
    for (unsigned i = 0; i < port->link.gid_count; i++)
        if (!IN6_IS_ADDR_UNSPECIFIED(&port->gids[i].gid))
            describe_gid(port, i);
    for (uint64_t i = 0; i < MAX_PKEYS; i++)
        if (setup->pkeys[i])
            nic_record(nic, EVENT(pkey, NULL, .device = nic->index, .port = port->number,
                                  .index = i, .pkey = setup->pkeys[i]));
}
