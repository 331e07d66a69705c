#include "sim/fabric/fabric.h"

#include <endian.h>

#include "sim/fabric/address.h"
#include "sim/fabric/cm.h"
#include "sim/fabric/settings.h"
#include "sim/fabric/switch.h"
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
};

/* The host's set-up, or a new one if that would differ. `port` is 0 for the device. */
static const struct host_setup *setup_for(const struct node *node, unsigned device, unsigned port)
{
    const struct network_setup *network = &node->setup.network;
    struct errbuf err;

    if (!network->scoped_count && !network->address_count && !network->lid && !network->guid &&
        !network->pci && !*network->netdev)
        return &node->setup;

    struct host_setup *narrow = NEW(struct host_setup);
    bool good = setup_narrow(&node->setup, device, port, narrow, &err);

    assert(good); /* setup_check() has done the same */
    return narrow;
}

static void setup_release(const struct node *node, const struct host_setup *setup)
{
    if (setup != &node->setup)
        free((void *)setup);
}

static void create_port(struct nic *nic, unsigned number)
{
    struct node *node = nic->node;
    struct port *port = &nic->ports[number - 1];
    const struct host_setup *setup = setup_for(node, nic->index + 1, number);

    *port = (struct port){
        .nic = nic,
        .setup = setup,
        .number = number,
        .index = (unsigned)(port - node->ports),
        .up = !setup->network.held_state,
        .link = {.megabits = setup->megabits, .carries_ip = !setup->network.held_state},
        .transmit.fire = port_transmit};
    TAILQ_INIT(&port->senders);
    port_assign_addresses(port);
    node->fabric->network.speeds_differ |=
        setup->megabits != node->fabric->nodes->ports->link.megabits;
}

/* Its `setup` is there already. */
static void create_nic(struct node *node, unsigned index, struct port *ports)
{
    struct nic *nic = &node->nics[index];
    const struct host_setup *setup = nic->setup;
    uint32_t range = setup->quirks.numbers_alike
                         ? 0
                         : 1 + (node->number + RANGE_STRIDE_PER_DEVICE * index) % NUMBER_RANGES;

    *nic = (struct nic){.node = node,
                        .setup = setup,
                        .index = index,
                        .ports = ports,
                        .next_qpn = FIRST_QPN + range * QPNS_PER_RANGE,
                        .next_key = FIRST_KEY_INDEX + range * KEYS_PER_RANGE};
    TAILQ_INIT(&nic->all_qps);
    setup_device_name(setup, index, nic->name, sizeof(nic->name));
    for (unsigned number = 1; number <= setup->ports; number++)
        create_port(nic, number);
    memcpy(&nic->guid, &nic->ports[0].link_local.s6_addr[8], sizeof(nic->guid));
    if (setup->network.guid)
        nic->guid = htobe64(setup->network.guid);
}

/* The first that is active, and if possible one on which rdma_cm can use the IPv4 address. */
static struct port *choose_main_port(const struct node *node)
{
    struct port *active = NULL;

    for (struct port *port = node->ports; port < node->ports + node->port_count; port++) {
        if (port->up && port_gid_index(port, &port->ipv4) >= 0)
            return port;
        active = active ?: (port->up ? port : NULL);
    }
    return active ?: node->ports;
}

static void create_nics(struct node *node)
{
    unsigned count = (unsigned)MAX(node->setup.devices, 1);

    node->nics = xzalloc(count * sizeof(struct nic));
    for (unsigned i = 0; i < count; i++) {
        node->nics[i].setup = setup_for(node, i + 1, 0);
        node->port_count += (unsigned)node->nics[i].setup->ports;
    }
    node->ports = xzalloc(node->port_count * sizeof(struct port));
    for (unsigned i = 0, first = 0; i < count; first += (unsigned)node->nics[i++].setup->ports)
        create_nic(node, i, &node->ports[first]);
    node_name_interfaces(node);
    node->nics[0].removed = !node->setup.devices;
    node->main_port = choose_main_port(node);
    node->main_port->link.carries_ip = true;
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

        *node = (struct node){.fabric = fabric, .number = i + 1, .setup = setups[i]};
        TAILQ_INIT(&node->cm_ids);
        TAILQ_INIT(&node->deferred_writes);
        create_nics(node);
    }
    fabric_assign_lids(fabric);
    return fabric;
}

static void destroy_node(struct node *node)
{
    assert(TAILQ_EMPTY(&node->cm_ids) && TAILQ_EMPTY(&node->deferred_writes));
    for (struct port *port = node->ports; port < node->ports + node->port_count; port++) {
        if (port->number == 1)
            setup_release(node, port->nic->setup);
        setup_release(node, port->setup);
        switch_forget(port);
        free(port->link.addresses);
    }
    free(node->nics);
    free(node->ports);
}

void fabric_destroy(struct fabric *fabric)
{
    for (uint32_t i = 0; i < fabric->node_count; i++)
        destroy_node(&fabric->nodes[i]);
    map_clear(&fabric->network.ports_by_address);
    map_clear(&fabric->network.ports_by_lid);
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
    unsigned slots = MIN(MAX(port->setup->gid_slots, 2), MAX_GIDS);

    port->link.gid_count = MIN(port->link.gid_count + 1, slots);
    memmove(port->gids + 1, port->gids, (slots - 1) * sizeof(port->gids[0]));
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
