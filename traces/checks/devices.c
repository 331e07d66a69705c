/* Devices, their ports and tables, and whose an address is. */
#include "traces/checks/model.h"

/* A simulated device is described once for its host, and a real one by each process. */
static uint64_t key_for(uint64_t device)
{
    return hash64(hash64(model.event->host, model.event->process), device);
}

static struct seen_device *device_described(void)
{
    return map_get(&model.by_number, key_for(model.event->fields[0]) | UINT64_C(1) << 63);
}

void on_device(void)
{
    struct seen_device *device = device_described();

    if (!device) {
        device = NEW(struct seen_device);
        device->host = model.host;
        device->name = xasprintf("%s", model.event->text ?: "");
        TAILQ_INSERT_TAIL(&model.devices, device, link);
        map_put(&model.by_number, key_for(FIELDS(device)->device) | UINT64_C(1) << 63, device);
    }
    device->is = *FIELDS(device);
    model.has_iwarp |= device->is.link == LINK_IWARP;
}

static void forget_gids(struct seen_port *port)
{
    for (size_t i = 0; i < port->gid_count; i++)
        free(port->gids[i].text);
    port->gid_count = 0;
}

void on_port(void)
{
    struct seen_device *device = device_described();
    uint64_t number = FIELDS(port)->port;

    if (!device || number < 1 || number > MOST_PORTS)
        return;

    struct seen_port *port = &device->ports[number - 1];

    forget_gids(port);
    port->device = device;
    port->is = *FIELDS(port);
}

struct seen_port *port_of(struct seen_device *device, uint64_t number)
{
    return device && number >= 1 && number <= MOST_PORTS && device->ports[number - 1].is.port
               ? &device->ports[number - 1]
               : NULL;
}

void on_gid(void)
{
    const struct gid_fields *gid = FIELDS(gid);
    struct seen_port *port = port_of(device_described(), gid->port);

    if (port && port->gid_count < MOST_GIDS)
        APPEND(port->gids, port->gid_count,
               (struct seen_gid){gid->index, gid->version, gid->reaches,
                                 xasprintf("%.47s", model.event->text ?: "")});
}

void on_pkey(void)
{
    struct seen_port *port = port_of(device_described(), FIELDS(pkey)->port);

    if (port && FIELDS(pkey)->index < MOST_PKEYS)
        port->pkeys[FIELDS(pkey)->index] = FIELDS(pkey)->pkey;
}

void on_open_device(void)
{
    struct seen_device *device, *latest = NULL;

    TAILQ_FOREACH (device, &model.devices, link)
        if (device->host == model.host && strcmp(device->name, model.event->text ?: "") == 0)
            latest = device;
    map_put(&model.process->contexts, model.event->context, latest);
}

struct seen_device *device_here(void)
{
    return map_get(&model.process->contexts, model.event->context);
}

const struct seen_gid *gid_at(const struct seen_port *port, uint64_t index)
{
    for (size_t i = 0; port && i < port->gid_count; i++)
        if (port->gids[i].index == index)
            return &port->gids[i];
    return NULL;
}

/* With a version of UINT64_MAX, any will do. */
const struct seen_gid *gid_named(const struct seen_port *port, const char *text, uint64_t version)
{
    for (size_t i = 0; port && i < port->gid_count; i++)
        if (strcmp(port->gids[i].text, text) == 0 &&
            (version == UINT64_MAX || port->gids[i].version == version))
            return &port->gids[i];
    return NULL;
}

static struct seen_port *port_having(struct seen_device *device, bool by_lid,
                                     const struct seen_address *address)
{
    for (struct seen_port *port = device->ports; port < device->ports + MOST_PORTS; port++)
        if (port->is.port && (by_lid ? port->is.lid && port->is.lid == address->dlid
                                     : gid_named(port, address->dgid, UINT64_MAX) != NULL))
            return port;
    return NULL;
}

struct seen_port *port_addressed(const struct seen_device *from, const struct seen_address *address,
                                 const struct seen_host *host)
{
    struct seen_device *device;
    struct seen_port *port = NULL;

    TAILQ_FOREACH (device, &model.devices, link)
        if (from && !port && (!host || device->host == host))
            port = port_having(device, from->is.link == LINK_IB, address);
    return port;
}

/* Separate traces from one machine count as hosts that have the same addresses. */
struct seen_qp *qp_addressed(const struct seen_device *from, struct seen_address *address,
                             uint64_t qpn)
{
    struct seen_device *device;

    if (address->host && (model.setup.whole || qp_on(address->host, qpn)))
        return qp_on(address->host, qpn);
    TAILQ_FOREACH (device, &model.devices, link) {
        if (from && qp_on(device->host, qpn) &&
            port_having(device, from->is.link == LINK_IB, address)) {
            address->host = device->host;
            return qp_on(device->host, qpn);
        }
    }
    return NULL;
}

struct seen_qp *peer_of(struct seen_qp *qp)
{
    return qp->caps.type == IBV_QPT_UD
               ? NULL
               : qp_addressed(qp->it.device, &qp->address, qp->attr.dest_qpn);
}

struct seen_port *port_used_by(const struct seen_qp *qp)
{
    return port_of(qp->it.device, qp->attr.port ?: 1);
}

void device_free(struct seen_device *device)
{
    for (struct seen_port *port = device->ports; port < device->ports + MOST_PORTS; port++) {
        forget_gids(port);
        free(port->gids);
    }
    free(device->name);
    free(device);
}
