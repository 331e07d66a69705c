/* The profile and the settings that make simulated hosts resemble the recorded ones. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "sim/fabric/settings.h"
#include "sim/replay/recorded_hosts.h"
#include "traces/connectx.h"
#include "traces/names.h"

enum {
    /* The vendor_id that rxe reports. */
    SOFT_ROCE_VENDOR = 0xffffff,
    /* Enough for a full list of grants, or of GIDs. */
    SETTING_VALUE_BYTES = 4096,
};

static const char *profile_of(const struct recorded_device *device)
{
    if (device->fields.vendor == SOFT_ROCE_VENDOR || starts_with(device->name, "rxe"))
        return "rxe";
    if (is_connectx(device->fields.vendor, device->fields.part))
        return "connectx";
    return value_name("link", device->fields.link) ?: "roce";
}

const char *recorded_hosts_profile(const struct recorded_hosts *hosts)
{
    for (size_t i = 0; i < hosts->count; i++)
        if (hosts->rows[i].devices.count)
            return profile_of(hosts->rows[i].devices.rows);
    return NULL;
}

struct setting_list {
    const struct recorded_hosts *hosts;
    size_t host;             /* whose settings are being added */
    struct host_setup setup; /* of that host, with those so far */
    unsigned device, port;   /* what the next setting is for; 0: all */
    struct map taken;        /* addresses and LIDs, each of which only one port can have */
    char **settings;
    size_t count;
};

static bool would_change(const struct setting_list *list, const char *key, const char *value)
{
    struct host_setup before, after;
    struct errbuf err;

    if (!setup_narrow(&list->setup, list->device ?: 1, list->port ?: 1, &before, &err))
        return false;
    before.network.scoped = NULL;
    before.network.scoped_count = 0;
    memcpy(&after, &before, sizeof(after)); /* with the padding, so memcmp() is sound */
    return setup_apply(&after, key, value, &err) &&
           memcmp(&after, &before, sizeof(after)) != 0; // NOLINT(bugprone-suspicious-memory-*)
}

/* A value that the simulator cannot take, such as a limit above its own, stays the profile's. */
static PRINTF_LIKE(3) void add_if_different(struct setting_list *list, const char *key,
                                            const char *format, ...)
{
    char value[SETTING_VALUE_BYTES], *path = NULL;
    struct errbuf err;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(value, sizeof(value), format, arguments);
    va_end(arguments);
    if (list->device)
        str_appendf(&path, "device%u.", list->device);
    if (list->port)
        str_appendf(&path, "port%u.", list->port);
    str_appendf(&path, "%s", key);
    if (would_change(list, key, value) && setup_apply(&list->setup, path, value, &err))
        APPEND(list->settings, list->count, xasprintf("host%zu.%s=%s", list->host, path, value));
    free(path);
}

static void add_grants(struct setting_list *list, const struct grants *grants)
{
    uint32_t qp_count = grants->qp_count;
    char *qps = NULL, *cqs = NULL;

    while (qp_count > 1 && memcmp(&grants->qps[qp_count - 1], &grants->qps[qp_count - 2],
                                  sizeof(*grants->qps)) == 0)
        qp_count--;
    for (const struct ibv_qp_cap *cap = grants->qps; cap < grants->qps + qp_count; cap++)
        str_appendf(&qps, "%s%u:%u:%u:%u:%u", qps ? "," : "", cap->max_send_wr, cap->max_recv_wr,
                    cap->max_send_sge, cap->max_recv_sge, cap->max_inline_data);
    for (const struct cq_grant *cq = grants->cqs; cq < grants->cqs + grants->cq_count; cq++)
        str_appendf(&cqs, "%s%u:%u", cqs ? "," : "", cq->asked, cq->given);
    if (qps)
        add_if_different(list, "granted_qps", "%s", qps);
    if (cqs)
        add_if_different(list, "granted_cqs", "%s", cqs);
    free(qps);
    free(cqs);
}

static bool take(struct setting_list *list, const char *name)
{
    uint64_t key = 0;

    for (const char *at = name; *at; at++)
        key = hash64(key, (unsigned char)*at);

    bool is_free = !map_get(&list->taken, key);

    map_put(&list->taken, key, list);
    return is_free && list->hosts->keeps_addresses;
}

static void append_address(struct setting_list *list, char **addresses, const char *address,
                           unsigned prefix)
{
    if (is_simulators_address(address) || !take(list, address))
        return;
    str_appendf(addresses, "%s%s", *addresses ? "," : "", address);
    if (prefix)
        str_appendf(addresses, "/%u", prefix);
}

/* InfiniBand has no IP addresses in its GIDs, so those that the host used go to its first port. */
static void add_addresses(struct setting_list *list, const struct recorded_port *port, bool is_roce)
{
    const struct recorded_host *host = &list->hosts->rows[list->host - 1];
    char *addresses = NULL, lid[sizeof("18446744073709551615")];

    for (size_t i = 0; is_roce && i < port->address_count; i++)
        append_address(list, &addresses, port->addresses[i], port->prefixes[i]);
    for (size_t i = 0; !is_roce && !list->device && i < host->address_count; i++)
        append_address(list, &addresses, host->addresses[i], 0);
    if (addresses)
        add_if_different(list, "address", "%s", addresses);
    snprintf(lid, sizeof(lid), "%" PRIu64, port->fields.lid);
    if (port->fields.lid && list->setup.link != LINK_IWARP && !is_roce && take(list, lid))
        add_if_different(list, "lid", "%s", lid);
    free(addresses);
}

/* Only a trace of the simulator has more than whether the port is up. */
static void add_link(struct setting_list *list, const struct port_fields *port)
{
    const char *state = port->up && !port->held_state ? "active" : "down";

    if (port->held_state == IBV_PORT_INIT || port->held_state == IBV_PORT_ARMED)
        state = port->held_state == IBV_PORT_INIT ? "init" : "armed";
    add_if_different(list, "state", "%s", state);
    add_if_different(list, "routed", port->unrouted ? "off" : "on");
    if (!port->megabits)
        return;
    add_if_different(list, "speed", "%" PRIu64 "Mb/s", port->megabits);
    add_if_different(list, "delay", "%" PRIu64 "ns", port->delay_ns);
}

static void add_port(struct setting_list *list, const struct recorded_port *port, enum link link)
{
    char *gids = NULL, *pkeys = NULL;

    for (size_t i = 0; i < MAX_GIDS; i++) {
        if (!port->gids[i])
            continue;
        str_appendf(&gids, "%s", gids ? "," : "");
        if (i && !port->gids[i - 1])
            str_appendf(&gids, "%zu:", i);
        str_appendf(&gids, "%s", port->gids[i]);
    }
    for (size_t i = 0; i < port->pkey_count; i++)
        str_appendf(&pkeys, "%s0x%x", i ? "," : "", port->pkeys[i]);
    add_link(list, &port->fields);
    add_if_different(list, "mtu", "%" PRIu64, port->fields.mtu);
    add_if_different(list, "gids", "%s", gids ?: "empty");
    add_if_different(list, "pkeys", "%s", pkeys ?: "0xffff");
    if (link == LINK_IB)
        add_if_different(list, "grh_required", port->fields.needs_grh ? "on" : "off");
    add_addresses(list, port, link == LINK_ROCE);
    free(gids);
    free(pkeys);
}

static void add_limits(struct setting_list *list, const struct recorded_device *device)
{
    const struct device_fields *has = &device->fields;
    const struct {
        const char *key;
        uint64_t value;
    } limits[] = {{"max_qp", has->max_qp},
                  {"max_qp_wr", has->max_qp_wr},
                  {"max_sge", has->max_sge},
                  {"max_cq", has->max_cq},
                  {"max_cqe", has->max_cqe},
                  {"max_mr", has->max_mr},
                  {"max_pd", has->max_pd},
                  {"max_srq", has->max_srq},
                  {"max_srq_wr", has->max_srq_wr},
                  {"max_ah", has->max_ah},
                  {"max_qp_rd_atom", has->max_rd_atom},
                  {"max_msg_sz", device->ports->fields.max_msg_sz},
                  {"vendor_id", has->vendor},
                  {"vendor_part_id", has->part}};

    /* An older trace has 0 for what it does not hold. */
    for (size_t i = 0; i < COUNT(limits); i++)
        if (limits[i].value)
            add_if_different(list, limits[i].key, "%" PRIu64, limits[i].value);
}

/* The first device and port set the values for all, and the others only those that differ. */
static void add_device(struct setting_list *list, const struct recorded_device *device,
                       unsigned number)
{
    enum link link = (enum link)device->fields.link;

    list->device = number > 1 ? number : 0;
    list->port = 0;
    add_if_different(list, "device", "%s", device->name);
    add_if_different(list, "ports", "%zu", device->port_count);
    add_if_different(list, "link_layer", link == LINK_IB ? "infiniband" : "ethernet");
    add_limits(list, device);
    for (unsigned port = 1; port <= device->port_count; port++) {
        list->port = number > 1 || port > 1 ? port : 0;
        list->device = list->port ? number : 0;
        if (device->ports[port - 1].fields.port)
            add_port(list, &device->ports[port - 1], link);
    }
}

static void add_host(struct setting_list *list, const struct recorded_host *host)
{
    const struct recorded_devices *devices = &host->devices;
    size_t length;

    if (devices->count &&
        strcmp(profile_of(devices->rows), recorded_hosts_profile(list->hosts)) != 0)
        add_if_different(list, "profile", "%s", profile_of(devices->rows));
    if (host->machine && !starts_with(host->machine, "localhost") &&
        recorded_host_named(list->hosts, host->machine, &length) == list->host)
        add_if_different(list, "name", "%s", host->machine);
    if (host->memlock != UINT64_MAX)
        add_if_different(list, "memlock", "%" PRIu64, host->memlock);
    if (!devices->count) {
        add_addresses(list, &(struct recorded_port){0}, false);
        return;
    }
    if (devices->has_overflowed)
        log_msg("host%zu was recorded with more than %d ports, so some of its devices are missing",
                list->host, MAX_PORTS_PER_HOST);
    /* The profile of Soft-RoCE rounds sizes as that does. */
    if (strcmp(list->setup.profile, "rxe") != 0)
        add_grants(list, &host->grants);
    add_if_different(list, "devices", "%zu", devices->count);
    for (unsigned i = 0; i < devices->count; i++)
        add_device(list, &devices->rows[i], i + 1);
}

char **recorded_hosts_settings(const struct recorded_hosts *hosts, const char *profile)
{
    struct setting_list list = {hosts};
    struct errbuf err;

    for (list.host = 1; list.host <= hosts->count; list.host++) {
        if (!setup_from_profile(&list.setup, profile, &err))
            die("%s", err.text);
        list.device = list.port = 0;
        add_host(&list, &hosts->rows[list.host - 1]);
        setup_free(&list.setup);
    }
    map_clear(&list.taken);
    APPEND(list.settings, list.count, NULL);
    return list.settings;
}
