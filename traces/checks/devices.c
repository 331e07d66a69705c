#include "traces/checks/devices.h"

#include "traces/checks/verbs.h"

/* Keeps the keys of devices apart from the others in `by_number`. */
#define DEVICE_KEY_BIT (UINT64_C(1) << 63)

#define ANY_VERSION UINT64_MAX

/* A simulated device is described once for its host, and a real one by each process. */
static uint64_t device_key(struct checks *checks, uint64_t device)
{
    return hash64(hash64(checks->event->host, checks->event->process), device) | DEVICE_KEY_BIT;
}

static struct model_device *device_find(struct checks *checks, uint64_t number)
{
    return map_get(&checks->by_number, device_key(checks, number));
}

void on_device(struct checks *checks)
{
    struct model_device *device = device_find(checks, AS(device, checks->event)->device);

    if (!device) {
        device = NEW(struct model_device);
        device->host = checks->host;
        device->name = xasprintf("%s", checks->event->text ?: "");
        TAILQ_INSERT_TAIL(&checks->devices, device, link);
        map_put(&checks->by_number, device_key(checks, AS(device, checks->event)->device), device);
    }
    device->attr = *AS(device, checks->event);
    checks->has_iwarp |= device->attr.link == LINK_IWARP;
}

static void clear_gids(struct model_port *port)
{
    for (size_t i = 0; i < port->gid_count; i++)
        free(port->gids[i].text);
    port->gid_count = 0;
}

void on_port(struct checks *checks)
{
    struct model_device *device = device_find(checks, AS(port, checks->event)->device);
    uint64_t number = AS(port, checks->event)->port;

    if (!device || number < 1 || number > MAX_PORTS)
        return;

    struct model_port *port = &device->ports[number - 1];

    clear_gids(port);
    port->device = device;
    port->attr = *AS(port, checks->event);
}

struct model_port *model_device_port(struct model_device *device, uint64_t number)
{
    return device && number >= 1 && number <= MAX_PORTS && device->ports[number - 1].attr.port
               ? &device->ports[number - 1]
               : NULL;
}

void on_gid(struct checks *checks)
{
    const struct gid_fields *gid = AS(gid, checks->event);
    struct model_port *port = model_device_port(device_find(checks, gid->device), gid->port);

    if (port && port->gid_count < MAX_GIDS)
        APPEND(
            port->gids, port->gid_count,
            (struct model_gid){gid->index, gid->version, gid->reaches, gid->prefix,
                               xasprintf("%.*s", GID_TEXT_BYTES - 1, checks->event->text ?: "")});
}

void on_pkey(struct checks *checks)
{
    struct model_port *port = model_device_port(
        device_find(checks, AS(pkey, checks->event)->device), AS(pkey, checks->event)->port);

    if (port && AS(pkey, checks->event)->index < MAX_PKEYS)
        port->pkeys[AS(pkey, checks->event)->index] = AS(pkey, checks->event)->pkey;
}

void on_open_device(struct checks *checks)
{
    struct model_device *device, *latest = NULL;

    TAILQ_FOREACH (device, &checks->devices, link)
        if (device->host == checks->host && strcmp(device->name, checks->event->text ?: "") == 0)
            latest = device;
    map_put(&checks->process->contexts, checks->event->context, latest);
    checks->host->fate.opened = checks->here.event;
}

struct model_device *current_device(struct checks *checks)
{
    return map_get(&checks->process->contexts, checks->event->context);
}

const struct model_gid *gid_at(const struct model_port *port, uint64_t index)
{
    for (size_t i = 0; port && i < port->gid_count; i++)
        if (port->gids[i].index == index)
            return &port->gids[i];
    return NULL;
}

const struct model_gid *model_find_gid(const struct model_port *port, const char *text,
                                       uint64_t version)
{
    for (size_t i = 0; port && i < port->gid_count; i++)
        if (strcmp(port->gids[i].text, text) == 0 &&
            (version == ANY_VERSION || port->gids[i].version == version))
            return &port->gids[i];
    return NULL;
}

static struct model_port *port_with_address(struct model_device *device, bool by_lid,
                                            const struct model_address *address)
{
    for (struct model_port *port = device->ports; port < device->ports + MAX_PORTS; port++)
        if (port->attr.port && (by_lid ? port->attr.lid && port->attr.lid == address->dlid
                                       : model_find_gid(port, address->dgid, ANY_VERSION) != NULL))
            return port;
    return NULL;
}

struct model_port *port_addressed(struct checks *checks, const struct model_device *from,
                                  const struct model_address *address,
                                  const struct model_host *host)
{
    struct model_device *device;
    struct model_port *port = NULL;

    TAILQ_FOREACH (device, &checks->devices, link)
        if (from && !port && (!host || device->host == host))
            port = port_with_address(device, from->attr.link == LINK_IB, address);
    return port;
}

/* Separate traces from one machine count as hosts that have the same addresses. */
struct model_qp *qp_addressed(struct checks *checks, const struct model_device *from,
                              struct model_address *address, uint64_t qpn)
{
    struct model_device *device;

    if (address->host && (checks->config.all_hosts || model_host_qp(address->host, qpn)))
        return model_host_qp(address->host, qpn);
    TAILQ_FOREACH (device, &checks->devices, link) {
        if (from && model_host_qp(device->host, qpn) &&
            port_with_address(device, from->attr.link == LINK_IB, address)) {
            address->host = device->host;
            return model_host_qp(device->host, qpn);
        }
    }
    return NULL;
}

struct model_qp *peer_of(struct checks *checks, struct model_qp *qp)
{
    return qp->caps.type == IBV_QPT_UD
               ? NULL
               : qp_addressed(checks, qp->base.device, &qp->address, qp->attr.dest_qpn);
}

struct model_port *model_qp_port(const struct model_qp *qp)
{
    return model_device_port(qp->base.device, qp->attr.port ?: 1);
}

static void device_free(struct model_device *device)
{
    for (struct model_port *port = device->ports; port < device->ports + MAX_PORTS; port++) {
        clear_gids(port);
        free(port->gids);
    }
    free(device->name);
    free(device);
}

void model_free_devices(struct checks *checks)
{
    TAILQ_DRAIN (device, &checks->devices, link)
        device_free(device);
}
