#include "sim/replay/recorded_devices.h"

#include <ctype.h>
#include <stdio.h>

#define IPV4_GID_PREFIX "::ffff:"

const char *ipv4_of_gid(const char *gid)
{
    return starts_with(gid, IPV4_GID_PREFIX) ? gid + strlen(IPV4_GID_PREFIX) : NULL;
}

static struct recorded_device *find_device(const struct recorded_devices *devices, const char *name)
{
    for (size_t i = 0; i < devices->count; i++)
        if (strncmp(devices->rows[i].name, name, DEVICE_NAME_BYTES - 1) == 0)
            return &devices->rows[i];
    return NULL;
}

/* NULL if the host has no room for its ports. */
static struct recorded_device *add_device(struct recorded_devices *devices, const char *name,
                                          struct device_fields fields)
{
    struct recorded_device device = {.fields = fields, .port_count = MAX(fields.ports, 1)};

    if (device.port_count > MAX_PORTS_PER_HOST - devices->port_count) {
        devices->has_overflowed = true;
        return NULL;
    }
    snprintf(device.name, sizeof(device.name), "%s", name);
    device.ports = xzalloc(device.port_count * sizeof(*device.ports));
    devices->port_count += device.port_count;
    APPEND(devices->rows, devices->count, device);
    return &devices->rows[devices->count - 1];
}

static struct recorded_port *port_of(const struct recorded_devices *devices,
                                     const struct event *event, uint64_t device, uint64_t port)
{
    uintptr_t number = (uintptr_t)map_get(&devices->by_number, hash64(event->process, device));

    return number && port - 1 < devices->rows[number - 1].port_count
               ? &devices->rows[number - 1].ports[port - 1]
               : NULL;
}

static void add_gid(struct recorded_port *port, const struct gid_fields *gid, const char *text)
{
    const char *address = ipv4_of_gid(text) ?: text;
    bool v2 = gid->version == IBV_GID_TYPE_ROCE_V2, is_new = strlen(address) < INET6_ADDRSTRLEN;

    if (!port || port->is_complete || gid->index >= MAX_GIDS)
        return;
    if (ipv4_of_gid(text))
        port->gids[gid->index] = v2 ? "ipv4-v2" : "ipv4-v1";
    else if (starts_with(text, "fe80:"))
        port->gids[gid->index] = v2 ? "link-v2" : "link-v1";
    else
        port->gids[gid->index] = v2 ? "ipv6-v2" : "ipv6-v1";
    for (size_t i = 0; i < port->address_count; i++)
        is_new &= strcmp(address, port->addresses[i]) != 0;
    if (!is_new || port->address_count == MAX_CHOSEN_ADDRESSES)
        return;
    port->prefixes[port->address_count] = (uint8_t)gid->prefix;
    memcpy(port->addresses[port->address_count++], address, strlen(address) + 1);
}

/* A simulated port that starts down stays down, so one that comes up later is up from the start. */
static void add_port(struct recorded_port *port, const struct port_fields *fields)
{
    if (!port)
        return;
    port->is_complete = port->fields.port && (port->fields.up || !fields->up);
    if (!port->is_complete)
        *port = (struct recorded_port){*fields};
}

static void add_pkey(struct recorded_port *port, const struct pkey_fields *pkey)
{
    if (port && !port->is_complete && port->pkey_count < MAX_PKEYS)
        port->pkeys[port->pkey_count++] = (uint16_t)pkey->pkey;
}

void recorded_devices_add(struct recorded_devices *devices, const struct event *event)
{
    const struct port_fields *port = AS(port, event);
    const struct gid_fields *gid = AS(gid, event);
    const struct pkey_fields *pkey = AS(pkey, event);
    const char *text = event->text ?: "";

    if (event->kind == EVENT_device) {
        const struct recorded_device *device =
            find_device(devices, text) ?: add_device(devices, text, *AS(device, event));

        if (device)
            map_put(&devices->by_number, hash64(event->process, AS(device, event)->device),
                    (void *)(device - devices->rows + 1));
    } else if (event->kind == EVENT_port) {
        add_port(port_of(devices, event, port->device, port->port), port);
    } else if (event->kind == EVENT_gid) {
        add_gid(port_of(devices, event, gid->device, gid->port), gid, text);
    } else if (event->kind == EVENT_pkey) {
        add_pkey(port_of(devices, event, pkey->device, pkey->port), pkey);
    } else if (event->kind == EVENT_ibv_get_device_list) {
        devices->listed = MAX(devices->listed, AS(ibv_get_device_list, event)->count);
    }
}

void recorded_devices_join(struct recorded_devices *devices, const struct recorded_devices *other)
{
    devices->listed = MAX(devices->listed, other->listed);
    for (size_t i = 0; i < other->count; i++) {
        const struct recorded_device *from = &other->rows[i];
        struct recorded_device *copy =
            find_device(devices, from->name) ? NULL : add_device(devices, from->name, from->fields);

        if (copy)
            memcpy(copy->ports, from->ports, from->port_count * sizeof(*from->ports));
    }
}

/* It is like the first device, and has the first free number after that one's stem. */
static bool add_stand_in(struct recorded_devices *devices)
{
    const struct recorded_device like = devices->rows[0];
    size_t stem = strlen(like.name), number = 0;
    char name[DEVICE_NAME_BYTES];

    while (stem && isdigit((unsigned char)like.name[stem - 1]))
        stem--;
    do
        snprintf(name, sizeof(name), "%.*s%zu", (int)MIN(stem, DEVICE_NAME_BYTES / 2), like.name,
                 number++);
    while (find_device(devices, name));

    struct recorded_device *added = add_device(devices, name, like.fields);

    for (size_t i = 0; added && i < like.port_count; i++) {
        added->ports[i] = like.ports[i];
        added->ports[i].address_count = added->ports[i].fields.lid = 0;
    }
    return added;
}

static int by_name(const void *left, const void *right)
{
    const struct recorded_device *a = left, *b = right;

    return strverscmp(a->name, b->name);
}

void recorded_devices_complete(struct recorded_devices *devices)
{
    if (!devices->count)
        return;
    while (devices->count < devices->listed && add_stand_in(devices))
        continue;
    qsort(devices->rows, devices->count, sizeof(*devices->rows), by_name);
}

void recorded_devices_free(struct recorded_devices *devices)
{
    for (size_t i = 0; i < devices->count; i++)
        free(devices->rows[i].ports);
    free(devices->rows);
    map_clear(&devices->by_number);
}
