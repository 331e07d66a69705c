/* A pasted machine as settings. Each is tried first, and one that is refused gets a note. */
#include <arpa/inet.h>
#include <inttypes.h>
#include <stdio.h>

#include "sim/cli/like/paste.h"
#include "sim/fabric/address.h"
#include "traces/connectx.h"

enum { SOFT_ROCE_VENDOR = 0xffffff, NO_LID = 0xffff };

struct builder {
    struct like_settings *out;
    struct like_target target;
    struct host_setup setup; /* with the settings so far */
    const struct pasted_device *kept[MAX_PORTS_PER_HOST];
    unsigned kept_count, port_count;
    const struct pasted_device *pasted; /* the one at hand, and its numbers in the host: */
    unsigned device, port;
    const char *netdevs[MAX_PORTS_PER_HOST];
    unsigned netdev_count;
};

#define NOTE(builder, ...) ((builder)->target.is_copy ? (void)0 : like_note(__VA_ARGS__))

static const char *name_of(const struct pasted_device *device)
{
    return device->name ?: "the device with no name";
}

static const char *value_of(const struct pasted_device *device, unsigned port, const char *key)
{
    const struct fact *fact = fact_of(device, port, key);

    return fact ? fact->value : "";
}

static uint64_t number_of(const struct pasted_device *device, unsigned port, const char *key)
{
    return strtoull(value_of(device, port, key), NULL, 0);
}

static unsigned ports_of(const struct pasted_device *device)
{
    return (unsigned)MAX(MAX(device->ports, 1),
                         MIN(number_of(device, 0, "ports"), MAX_PORTS_PER_HOST));
}

static bool is_active(const struct pasted_device *device, unsigned port)
{
    const struct fact *state = fact_of(device, port, "state");

    return !state || strcasecmp(state->value, "active") == 0;
}

/* The port that speaks for the device: the first that is active. 0: none is. */
static unsigned active_port(const struct pasted_device *device)
{
    for (unsigned port = 1; port <= MAX(device->ports, 1); port++)
        if (is_active(device, port))
            return port;
    return 0;
}

/* show_gids does not say. There an InfiniBand port has one GID, of "v1" and with no interface. */
static const char *link_layer_of(const struct pasted_device *device, unsigned port)
{
    const struct fact *fact = fact_of(device, port, "link_layer");
    const char *layer = number_of(device, port, "lid") ? "infiniband" : NULL;

    if (fact && (!strcasecmp(fact->value, "IB") || !strcasecmp(fact->value, "infiniband")))
        return "infiniband";
    if (fact && strcasecmp(fact->value, "ethernet") == 0)
        return "ethernet";
    for (const struct pasted_gid *gid = device->gids; gid < device->gids + device->gid_count;
         gid++) {
        if (gid->port == port && (gid->index || gid->version == 2 || *gid->netdev))
            return layer ?: "ethernet";
        if (gid->port == port && device->tools & 1U << TOOL_SHOW_GIDS &&
            device->gid_count <= device->ports)
            return "infiniband";
    }
    return layer ?: (fact_of(device, port, "lid") && is_active(device, port) ? "ethernet" : NULL);
}

/* NULL: no profile is of that card. */
static const char *profile_of(const struct pasted_device *device)
{
    uint64_t vendor = number_of(device, 0, "vendor_id"),
             part = number_of(device, 0, "vendor_part_id");

    if (strcasecmp(value_of(device, 0, FACT_TRANSPORT), "iWARP") == 0)
        return "iwarp";
    if (vendor == SOFT_ROCE_VENDOR || starts_with(name_of(device), "rxe"))
        return "rxe";
    return (part ? is_connectx(vendor, part) : starts_with(name_of(device), "mlx5")) ? "connectx"
                                                                                     : NULL;
}

static bool add(struct builder *b, const char *key, const char *value, struct origin origin)
{
    const struct setting *setting = setting_named(key, &(struct errbuf){0});
    bool is_own = setting->is_identity && strcmp(key, "netdev") != 0;
    char *path = NULL, *given = is_own ? identity_take(b->out, key, value, b->target.host)
                                       : xasprintf("%s", value);
    struct errbuf err;

    if (b->device && b->kept_count > 1)
        str_appendf(&path, "device%u.", b->device);
    if (b->port && setting->scope == SCOPE_PORT && ports_of(b->pasted) > 1)
        str_appendf(&path, "port%u.", b->port);
    str_appendf(&path, "%s", key);

    bool good = setup_apply(&b->setup, path, given, &err);

    if (!good)
        NOTE(b, origin, "not used: %s", err.text);
    else if (is_own || !b->target.for_all)
        APPEND(b->out->lines, b->out->count,
               xasprintf("host%u.%s=%s", b->target.host, path, given));
    else if (!b->target.is_copy)
        APPEND(b->out->lines, b->out->count, xasprintf("%s=%s", path, given));
    free(path);
    free(given);
    return good;
}

static void add_count(struct builder *b, const char *key, unsigned count, struct origin origin)
{
    char text[sizeof("4294967295")];

    snprintf(text, sizeof(text), "%u", count);
    add(b, key, text, origin);
}

static void add_fact(struct builder *b, const char *key)
{
    const struct fact *fact = fact_of(b->pasted, b->port, key);

    if (fact)
        add(b, key, fact->value, fact->origin);
}

static void add_speed(struct builder *b)
{
    const struct fact *lanes = fact_of(b->pasted, b->port, FACT_LANES),
                      *lane = fact_of(b->pasted, b->port, FACT_LANE_SPEED);
    char text[sizeof("18446744073709551615Mb/s")];
    uint64_t megabits;

    if (fact_of(b->pasted, b->port, "speed") || !lanes || !lane) {
        add_fact(b, "speed");
    } else if (strchr(lanes->value, 'X') &&
               parse_speed(lane->value, &megabits, &(struct errbuf){0})) {
        snprintf(text, sizeof(text), "%" PRIu64 "Mb/s", megabits * strtoul(lanes->value, NULL, 10));
        add(b, "speed", text, lane->origin);
    } else {
        NOTE(b, lane->origin, "not used: active_width and active_speed give no speed");
    }
}

/* A paste from a simulated host has the addresses that each host gets anyway. */
static bool is_computed(const struct in6_addr *address)
{
    static const struct port no_port;
    static const uint8_t own_eui[] = {0x00, 0x52, 0x00, 0xff, 0xfe};

    return IN6_IS_ADDR_LINKLOCAL(address)
               ? memcmp(&address->s6_addr[8], own_eui, sizeof(own_eui)) == 0
               : address_is_on_link(&no_port, address);
}

/* A port's table, as the settings gids= and address= have it. */
struct gid_table {
    const struct pasted_gid *slots[MAX_GIDS];
    unsigned end; /* past the last slot that is used */
    const struct pasted_gid *by_family[GID_IPV6_V2 / 2][MAX_CHOSEN_ADDRESSES];
    unsigned seen[GID_IPV6_V2 + 1], address_count;
    char *kinds, *addresses;
};

/* Where the type is not shown, an address that is there twice is so for v1 and then for v2. */
static enum gid_kind kind_of(const struct gid_table *table, unsigned index)
{
    const struct pasted_gid *gid = table->slots[index],
                            *next = index + 1 < MAX_GIDS ? table->slots[index + 1] : NULL,
                            *last = index ? table->slots[index - 1] : NULL;
    bool v1 = gid->version
                  ? gid->version == 1
                  : next && IN6_ARE_ADDR_EQUAL(&next->address, &gid->address) &&
                        !(index % 2 && last && IN6_ARE_ADDR_EQUAL(&last->address, &gid->address));

    if (IN6_IS_ADDR_V4MAPPED(&gid->address))
        return v1 ? GID_IPV4_V1 : GID_IPV4_V2;
    if (IN6_IS_ADDR_LINKLOCAL(&gid->address))
        return v1 ? GID_LINK_V1 : GID_LINK_V2;
    return v1 ? GID_IPV6_V1 : GID_IPV6_V2;
}

/* The Nth entry of a kind gets the Nth address of its family. */
static void place_gid(struct builder *b, struct gid_table *table, unsigned index)
{
    const struct pasted_gid *gid = table->slots[index];
    enum gid_kind kind = kind_of(table, index);
    unsigned nth = table->seen[kind]++;
    const struct pasted_gid **holder =
        &table->by_family[(kind - GID_LINK_V1) / 2][MIN(nth, MAX_CHOSEN_ADDRESSES - 1)];
    char text[INET6_ADDRSTRLEN];

    str_appendf(&table->kinds, "%s", table->kinds ? "," : "");
    if (index != table->end)
        str_appendf(&table->kinds, "%u:", index);
    str_appendf(&table->kinds, "%s", gid_kind_names[kind]);
    table->end = index + 1;
    address_text(&gid->address, text);
    if (!*holder && table->address_count < MAX_CHOSEN_ADDRESSES) {
        *holder = gid;
        table->address_count++;
        if (!is_computed(&gid->address))
            str_appendf(&table->addresses, "%s%s", table->addresses ? "," : "", text);
    } else if (!*holder || !IN6_ARE_ADDR_EQUAL(&(*holder)->address, &gid->address)) {
        NOTE(b, gid->origin,
             "GID index %u has its type, but another of the port's addresses than %s", index, text);
    }
}

static void add_netdev(struct builder *b, const struct pasted_gid *gid)
{
    for (unsigned i = 0; i < b->netdev_count; i++) {
        if (strcmp(b->netdevs[i], gid->netdev) == 0) {
            NOTE(b, gid->origin, "not used: %s is the interface of another port too", gid->netdev);
            return;
        }
    }
    if (add(b, "netdev", gid->netdev, gid->origin))
        b->netdevs[b->netdev_count++] = gid->netdev;
}

/* Returns how many slots the table needs. */
static unsigned add_roce_gids(struct builder *b)
{
    const struct pasted_gid *first = NULL, *named = NULL;
    struct gid_table table = {0};
    bool has_other_netdev = false, has_untyped = false;

    for (size_t i = 0; i < b->pasted->gid_count; i++)
        if (b->pasted->gids[i].port == b->port &&
            !IN6_IS_ADDR_UNSPECIFIED(&b->pasted->gids[i].address))
            table.slots[b->pasted->gids[i].index] = &b->pasted->gids[i];
    for (unsigned index = 0; index < MAX_GIDS; index++) {
        const struct pasted_gid *gid = table.slots[index];

        if (!gid)
            continue;
        place_gid(b, &table, index);
        first = first ?: gid;
        has_untyped |= !gid->version;
        named = named ?: (*gid->netdev ? gid : NULL);
        has_other_netdev |= *gid->netdev && strcmp(gid->netdev, named->netdev) != 0;
    }
    if (first)
        add(b, "gids", table.kinds, first->origin);
    if (table.addresses)
        add(b, "address", table.addresses, first->origin);
    if (named)
        add_netdev(b, named);
    if (has_other_netdev)
        NOTE(b, named->origin, "a port has one interface, so %s gets all of its addresses",
             named->netdev);
    if (has_untyped)
        NOTE(b, first->origin,
             "GIDs with no type are taken as RoCE v2, and the first of an equal pair as v1");
    free(table.kinds);
    free(table.addresses);
    return table.end;
}

/* For a port with no table of GIDs. */
static void add_port_gid(struct builder *b)
{
    const struct fact *fact = fact_of(b->pasted, b->port, FACT_PORT_GID);
    struct pasted_gid gid = {.origin = fact ? fact->origin : b->pasted->origin};
    char text[INET6_ADDRSTRLEN];

    if (fact && inet_pton(AF_INET6, fact->value, &gid.address) != 1)
        NOTE(b, fact->origin, "not used: '%s' is not a whole GUID or GID", fact->value);
    for (size_t i = 0; i < b->pasted->gid_count; i++)
        if (b->pasted->gids[i].port == b->port && !b->pasted->gids[i].index)
            gid = b->pasted->gids[i];
    if (!gid.address.s6_addr32[2] && !gid.address.s6_addr32[3])
        return;
    if (!IN6_IS_ADDR_LINKLOCAL(&gid.address))
        NOTE(b, gid.origin, "not used: a first GID must have the prefix fe80::");
    else if (!is_computed(&gid.address))
        add(b, "address", address_text(&gid.address, text), gid.origin);
}

static void add_port(struct builder *b, const struct host_setup *device)
{
    const struct fact *length = fact_of(b->pasted, b->port, "gid_tbl_len");
    const char *layer = link_layer_of(b->pasted, b->port);
    uint64_t lid = number_of(b->pasted, b->port, "lid");
    unsigned slots = 0;

    if (layer && (strcmp(layer, "infiniband") == 0) != (device->link == LINK_IB)) {
        NOTE(b, b->pasted->origin,
             "port %u of %s is down here, since its device has another link layer", b->port,
             name_of(b->pasted));
        add(b, "state", "down", b->pasted->origin);
        return;
    }
    if (!is_active(b->pasted, b->port))
        add_fact(b, "state");
    add_fact(b, "mtu");
    add_speed(b);
    if (device->link == LINK_IB && lid != NO_LID && (lid || is_active(b->pasted, b->port)))
        add_fact(b, "lid");
    if (device->link == LINK_ROCE)
        slots = add_roce_gids(b);
    if (!slots && device->link != LINK_IWARP)
        add_port_gid(b);
    if (!slots && device->link == LINK_ROCE && is_active(b->pasted, b->port) && length)
        NOTE(b, length->origin, "port %u of %s shows no GIDs, so it has the usual ones", b->port,
             name_of(b->pasted));
    slots = slots ?: (unsigned)strnlen((const char *)device->gids, MAX_GIDS);
    if (length && number_of(b->pasted, b->port, "gid_tbl_len") < slots)
        NOTE(b, length->origin, "not used: gid_tbl_len is too small for the port's GIDs");
    else
        add_fact(b, "gid_tbl_len");
}

static bool is_device_setting(const struct fact *fact)
{
    /* Drivers give 0 for a budget that they do not have, and VFs for a GUID that is not set. */
    if (strcmp(fact->key, "max_res_rd_atom") == 0 || strcmp(fact->key, "guid") == 0)
        return fact->value[strspn(fact->value, "0x:")];
    return !fact->port && strcmp(fact->key, FACT_TRANSPORT) != 0 && strcmp(fact->key, "ports") != 0;
}

static void add_device(struct builder *b)
{
    const struct pasted_device *pasted = b->pasted;
    const char *layer = link_layer_of(pasted, active_port(pasted) ?: 1);
    struct host_setup device;

    b->port = 0;
    if (pasted->name) {
        add(b, "device", pasted->name, pasted->origin);
    } else {
        char *name = xasprintf("unnamed%u", b->device);

        NOTE(b, pasted->origin, "the device's name is cut off");
        if (b->kept_count > 1)
            add(b, "device", name, pasted->origin);
        free(name);
    }
    if (ports_of(pasted) > 1)
        add_count(b, "ports", ports_of(pasted), pasted->origin);
    if (layer)
        add(b, "link_layer", layer, pasted->origin);
    if (!layer || pasted->ports < ports_of(pasted))
        NOTE(b, pasted->origin, "the output for %s is not whole, and the profile fills in the rest",
             name_of(pasted));
    for (const struct fact *fact = pasted->facts; fact < pasted->facts + pasted->fact_count; fact++)
        if (is_device_setting(fact))
            add(b, fact->key, fact->value, fact->origin);
    setup_narrow(&b->setup, b->device, 0, &device, &(struct errbuf){0});
    for (b->port = 1; b->port <= pasted->ports; b->port++)
        add_port(b, &device);
}

/* Devices that are down give way first, if there are too many ports. */
static void choose_devices(struct builder *b, const struct device_list *machine)
{
    unsigned active_ports = 0;

    for (size_t i = 0; i < machine->count; i++)
        active_ports += active_port(&machine->rows[i]) ? ports_of(&machine->rows[i]) : 0;
    for (const struct pasted_device *device = machine->rows;
         device < machine->rows + machine->count; device++) {
        const char *transport = value_of(device, 0, FACT_TRANSPORT);
        unsigned ports = ports_of(device);

        active_ports -= active_port(device) ? ports : 0;
        if (strcasecmp(transport, "unspecified") == 0 || strncasecmp(transport, "usNIC", 5) == 0) {
            NOTE(b, device->origin, "%s is left out, since it is not InfiniBand, RoCE or iWARP",
                 name_of(device));
        } else if (b->port_count + ports + (active_port(device) ? 0 : active_ports) >
                   MAX_PORTS_PER_HOST) {
            NOTE(b, device->origin, "%s is left out, since a host has at most %d ports",
                 name_of(device), MAX_PORTS_PER_HOST);
        } else {
            b->kept[b->kept_count++] = device;
            b->port_count += ports;
        }
    }
    if (!b->kept_count)
        die("--like: %s has no device that can be simulated", machine->rows->origin.path);
}

/* A host has one profile, which is that of its first active device. */
static void add_profile(struct builder *b)
{
    const struct pasted_device *leader = b->kept[0];

    for (unsigned i = b->kept_count; i--;)
        leader = active_port(b->kept[i]) ? b->kept[i] : leader;

    const char *profile = b->out->profile ?: (profile_of(leader) ?: "roce");

    setup_from_profile(&b->setup, profile, &(struct errbuf){0});
    if (b->out->profile)
        return;
    add(b, "profile", profile, leader->origin);
    for (unsigned i = 0; i < b->kept_count; i++)
        if (strcmp(profile_of(b->kept[i]) ?: "", profile) != 0)
            NOTE(b, b->kept[i]->origin, "%s behaves as the profile %s does, %s",
                 name_of(b->kept[i]), profile,
                 profile_of(b->kept[i]) ? "since a host has one profile"
                                        : "since no profile is of that card");
}

static void note_gaps(struct builder *b)
{
    bool has_limits = false, has_mtu = false, has_gids = false;

    for (unsigned i = 0; i < b->kept_count; i++) {
        has_limits |= fact_of(b->kept[i], 0, "max_qp") != NULL;
        has_mtu |= fact_of(b->kept[i], 1, "mtu") != NULL;
        has_gids |= b->kept[i]->gid_count > 0;
    }
    if (!has_limits || !has_mtu || !has_gids)
        NOTE(b, (struct origin){b->kept[0]->origin.path},
             "it shows%s%s%s so the profile's hold; the whole output of ibv_devinfo -v has them",
             has_limits ? "" : " no limits,", has_mtu ? "" : " no MTU,",
             has_gids ? "" : " no GIDs,");
}

void like_add_machine(struct like_settings *out, const struct device_list *machine,
                      struct like_target target)
{
    struct builder *b = NEW(struct builder);

    *b = (struct builder){out, target};
    choose_devices(b, machine);
    add_profile(b);
    add_count(b, "devices", b->kept_count, machine->rows->origin);
    for (b->device = 1; b->device <= b->kept_count; b->device++) {
        b->pasted = b->kept[b->device - 1];
        add_device(b);
    }
    note_gaps(b);
    setup_free(&b->setup);
    free(b);
}

void like_reserve(struct like_settings *out, const struct device_list *machine)
{
    char text[INET6_ADDRSTRLEN];

    for (const struct pasted_device *device = machine->rows;
         device < machine->rows + machine->count; device++) {
        for (size_t i = 0; i < device->gid_count; i++)
            identity_reserve(out, "address", address_text(&device->gids[i].address, text));
        for (const struct fact *fact = device->facts; fact < device->facts + device->fact_count;
             fact++)
            identity_reserve(out, strcmp(fact->key, FACT_PORT_GID) == 0 ? "address" : fact->key,
                             fact->value);
    }
}
