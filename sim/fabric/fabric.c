#include "sim/fabric/fabric.h"

#include <ctype.h>
#include <stdio.h>

#include "sim/fabric/address.h"
#include "sim/fabric/cm.h"
#include "sim/fabric/transport.h"

enum {
    /* The lowest QPN and key index that a device gives out. */
    FIRST_QPN = 0x11,
    FIRST_KEY_INDEX = 2,
    /*
     * Other devices start each in one of several ranges, to expose a program that uses its own
     * number in place of its peer's. The primes keep nearby hosts and devices in different ranges.
     */
    NUMBER_RANGES = 61,
    RANGE_STRIDE_PER_DEVICE = 7,
    QPNS_PER_RANGE = 0x100,
    KEYS_PER_RANGE = 0x200,
    MAX_SUFFIX_DIGITS = 9, /* of a device's name, so that counting on cannot overflow */
};

/* "mlx5_0" is followed by "mlx5_1", and "card" by "card1". */
static void name_nic(struct nic *nic)
{
    const char *first = nic->setup->device;
    size_t stem = strlen(first);

    while (stem && strlen(first) - stem < MAX_SUFFIX_DIGITS &&
           isdigit((unsigned char)first[stem - 1]))
        stem--;
    if (nic->index)
        snprintf(nic->name, sizeof(nic->name), "%.*s%lu", (int)stem, first,
                 strtoul(first + stem, NULL, 10) + nic->index);
    else
        snprintf(nic->name, sizeof(nic->name), "%s", first);
}

static void create_nic(struct node *node, unsigned index)
{
    const struct host_setup *setup = &node->setup;
    struct nic *nic = &node->nics[index];
    uint32_t range = setup->quirks.lkey_is_rkey
                         ? 0
                         : 1 + (node->number + RANGE_STRIDE_PER_DEVICE * index) % NUMBER_RANGES;

    *nic = (struct nic){.node = node,
                        .setup = setup,
                        .index = index,
                        .ports = &node->ports[index * setup->ports],
                        .next_qpn = FIRST_QPN + range * QPNS_PER_RANGE,
                        .next_key = FIRST_KEY_INDEX + range * KEYS_PER_RANGE};
    TAILQ_INIT(&nic->all_qps);
    name_nic(nic);
    for (unsigned i = 0; i < setup->ports; i++) {
        struct port *port = &nic->ports[i];

        *port = (struct port){.nic = nic,
                              .number = i + 1,
                              .index = (unsigned)(port - node->ports),
                              .up = true,
                              .transmit.fire = port_transmit};
        TAILQ_INIT(&port->senders);
        port_assign_addresses(port);
    }
    memcpy(&nic->guid, &nic->ports[0].link_local.s6_addr[8], sizeof(nic->guid));
}

struct fabric *fabric_create(const struct fabric_hooks *hooks, struct timeline *timeline,
                             const struct host_setup *setups, uint32_t count)
{
    struct fabric *fabric = NEW(struct fabric);

    *fabric = (struct fabric){.hooks = hooks,
                              .timeline = timeline,
                              .nodes = xzalloc(count * sizeof(struct node)),
                              .node_count = count,
                              .shortest_timeout_ns = NEVER};
    TAILQ_INIT(&fabric->parked_qps);
    TAILQ_INIT(&fabric->attachments);
    for (uint32_t i = 0; i < count; i++) {
        struct node *node = &fabric->nodes[i];
        unsigned nics = (unsigned)MAX(setups[i].devices, 1);

        *node = (struct node){.fabric = fabric, .number = i + 1, .setup = setups[i]};
        TAILQ_INIT(&node->cm_ids);
        TAILQ_INIT(&node->deferred_writes);
        node->port_count = nics * (unsigned)setups[i].ports;
        node->nics = xzalloc(nics * sizeof(struct nic));
        node->ports = xzalloc(node->port_count * sizeof(struct port));
        for (unsigned j = 0; j < nics; j++)
            create_nic(node, j);
        node->nics[0].removed = !setups[i].devices;
    }
    return fabric;
}

void fabric_destroy(struct fabric *fabric)
{
    for (uint32_t i = 0; i < fabric->node_count; i++) {
        assert(TAILQ_EMPTY(&fabric->nodes[i].cm_ids) &&
               TAILQ_EMPTY(&fabric->nodes[i].deferred_writes));
        free(fabric->nodes[i].nics);
        free(fabric->nodes[i].ports);
    }
    free(fabric->nodes);
    free(fabric);
}

void nic_record(const struct nic *nic, struct event *event)
{
    event->host = nic->node->number;
    fabric_of(nic)->hooks->record(nic, event);
}

struct port *nic_port(const struct nic *nic, unsigned number)
{
    return number >= 1 && number <= nic->setup->ports ? &nic->ports[number - 1] : NULL;
}

bool node_has_ipv6(const struct node *node)
{
    return memchr(node->setup.gids, GID_IPV6_V1, MAX_GIDS) ||
           memchr(node->setup.gids, GID_IPV6_V2, MAX_GIDS);
}

void port_set_up(struct port *port, bool up)
{
    struct fabric *fabric = fabric_of(port->nic);

    if (port->up == up)
        return;
    port->up = up;
    fabric_changed(fabric);
    fabric->hooks->async(port->nic, NULL, up ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR,
                         port->number);
}

void port_shift_gids(struct port *port)
{
    memmove(port->gids + 1, port->gids, (MAX_GIDS - 1) * sizeof(port->gids[0]));
    port->gids[0] = (struct gid_entry){.reachable = port->gids[1].reachable};
    fabric_of(port->nic)->hooks->async(port->nic, NULL, IBV_EVENT_GID_CHANGE, port->number);
}

void nic_fatal_error(struct nic *nic)
{
    struct qp *qp;

    TAILQ_FOREACH (qp, &nic->all_qps, on_nic)
        if (qp->attr.qp_state != IBV_QPS_RESET)
            qp_fail(qp, NULL);
    fabric_of(nic)->hooks->async(nic, NULL, IBV_EVENT_DEVICE_FATAL, 0);
}

void nic_remove(struct nic *nic)
{
    if (nic->removed)
        return;
    nic->removed = true;
    cm_remove_device(nic);
    nic_fatal_error(nic);
}
