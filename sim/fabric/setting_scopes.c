/* Settings for one device or port, and the checks that need all settings together. */
#include <arpa/inet.h>
#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#include "sim/fabric/address.h"
#include "sim/fabric/settings.h"

enum { MAX_SUFFIX_DIGITS = 9 }; /* of a device's name, so that counting on cannot overflow */

static bool read_value(const struct setting *setting, const char *value, struct host_setup *setup,
                       struct errbuf *err)
{
    char *copy = xasprintf("%s", value);
    bool good = setting->read(setting, copy, setup, err) || prefix_error(err, "%s", setting->name);

    free(copy);
    return good;
}

static bool applies_to(const struct scoped_setting *given, unsigned device, unsigned port)
{
    const struct setting *setting = given->setting;

    if (given->device ? given->device != device : setting->is_identity && device != 1)
        return false;
    if (setting->scope != SCOPE_PORT)
        return true;
    return given->port ? given->port == port : !setting->is_identity || port <= 1;
}

bool setup_narrow(const struct host_setup *host, unsigned device, unsigned port,
                  struct host_setup *narrow, struct errbuf *err)
{
    struct network_setup *network = &narrow->network;

    *narrow = *host;
    if (device > 1)
        network->guid = network->pci = 0;
    if (device > 1 || port > 1) {
        network->address_count = network->lid = 0;
        network->netdev[0] = '\0';
    }
    for (size_t i = 0; i < host->network.scoped_count; i++) {
        const struct scoped_setting *given = &host->network.scoped[i];

        if (!applies_to(given, device, port))
            continue;
        network->is_narrow = given->device || given->port;
        if (!read_value(given->setting, given->value, narrow, err))
            return false;
    }
    return true;
}

/* Moves `*path` past "WORD<number>.", if it starts so. */
static bool take_selector(const char **path, const char *word, unsigned *number, struct errbuf *err)
{
    size_t length = strlen(word);
    const char *dot = strchr(*path, '.');
    uint64_t value = 0;

    if (!dot || strncasecmp(*path, word, length) != 0)
        return true;

    char *digits = xasprintf("%.*s", (int)(dot - *path - (ptrdiff_t)length), *path + length);
    bool good = parse_number(digits, 1, MAX_PORTS_PER_HOST, &value, err) ||
                prefix_error(err, "a %s is counted from 1", word);

    free(digits);
    *number = (unsigned)value;
    *path = dot + 1;
    return good;
}

static bool fits_scope(const struct scoped_setting *given, struct errbuf *err)
{
    const struct setting *setting = given->setting;

    if (setting->scope == SCOPE_HOST && (given->device || given->port))
        return set_error(err, "%s is a setting of a whole host", setting->name);
    if (setting->scope == SCOPE_DEVICE && given->port)
        return set_error(err, "%s is a setting of a whole device, and not of a port",
                         setting->name);
    return true;
}

bool setup_apply(struct host_setup *setup, const char *path, const char *value, struct errbuf *err)
{
    struct network_setup *network = &setup->network;
    struct scoped_setting given = {0};
    struct host_setup changed;

    if (!take_selector(&path, "device", &given.device, err) ||
        !take_selector(&path, "port", &given.port, err))
        return false;
    if (strchr(path, '.'))
        return set_error(err, "'%.*s' is not a host, a device or a port; write %s",
                         (int)MIN(strcspn(path, "."), 80), path,
                         "[hostN.][deviceN.][portN.]KEY=VALUE");
    if (!(given.setting = setting_named(path, err)) || !fits_scope(&given, err))
        return false;

    bool is_narrow = given.device || given.port;

    changed = *setup;
    if (is_narrow && !setup_narrow(setup, given.device ?: 1, given.port ?: 1, &changed, err))
        return false;
    if (!read_value(given.setting, value, &changed, err))
        return false;
    if (!is_narrow)
        *setup = changed;
    /* A wide setting must also undo the narrow ones before it. */
    if (is_narrow || (network->scoped_count && given.setting->scope != SCOPE_HOST)) {
        given.value = xasprintf("%s", value);
        APPEND(network->scoped, network->scoped_count, given);
    }
    return true;
}

void setup_free(struct host_setup *setup)
{
    while (setup->network.scoped_count)
        free(setup->network.scoped[--setup->network.scoped_count].value);
    free(setup->network.scoped);
    setup->network.scoped = NULL;
}

/* "mlx5_0" is followed by "mlx5_1", and "card" by "card1". */
void setup_device_name(const struct host_setup *setup, unsigned index, char *name, size_t size)
{
    const char *first = setup->device;
    size_t stem = strlen(first);

    while (stem && strlen(first) - stem < MAX_SUFFIX_DIGITS &&
           isdigit((unsigned char)first[stem - 1]))
        stem--;
    if (index && !setup->network.names_one_device)
        snprintf(name, size, "%.*s%lu", (int)stem, first, strtoul(first + stem, NULL, 10) + index);
    else
        snprintf(name, size, "%s", first);
}

static bool check_port(const struct host_setup *port, struct errbuf *err)
{
    uint64_t numa_nodes = port->network.numa_nodes ?: 1;

    for (uint32_t i = port->gid_slots; i < MAX_GIDS; i++)
        if (port->gids[i] != GID_EMPTY)
            return set_error(err, "gids has an entry at index %u, and gid_tbl_len is %u", i,
                             port->gid_slots);
    if (port->network.lid && port->link != LINK_IB)
        return set_error(err, "only an InfiniBand port has a LID");
    if (port->network.has_numa_node && port->network.numa_node >= (int)numa_nodes)
        return set_error(err, "numa_node is %d, and numa_nodes is only %" PRIu64,
                         port->network.numa_node, numa_nodes);
    return true;
}

static bool check_targets(const struct host_setup *setup, const uint64_t *ports, struct errbuf *err)
{
    for (size_t i = 0; i < setup->network.scoped_count; i++) {
        const struct scoped_setting *given = &setup->network.scoped[i];
        bool found = !given->port;

        if (given->device > setup->devices)
            return set_error(err, "%s is set for device %u, and devices is %" PRIu64,
                             given->setting->name, given->device, setup->devices);
        for (unsigned device = 1; device <= setup->devices; device++)
            found |= given->port <= ports[device - 1] && applies_to(given, device, given->port);
        if (!found)
            return set_error(err, "%s is set for port %u, and there is no such port",
                             given->setting->name, given->port);
    }
    return true;
}

bool setup_check(const struct host_setup *setup, struct errbuf *err)
{
    uint64_t ports[MAX_PORTS_PER_HOST] = {0}, total = 0;
    struct host_setup narrow;

    if (setup->network.numa_nodes > setup->cpus)
        return set_error(err, "%" PRIu64 " NUMA nodes need as many CPUs, and cpus is %" PRIu64,
                         setup->network.numa_nodes, setup->cpus);
    for (unsigned device = 1; device <= MAX(setup->devices, 1); device++) {
        if (!setup_narrow(setup, device, 0, &narrow, err))
            return prefix_error(err, "device %u", device);
        total += ports[device - 1] = narrow.ports;
        for (unsigned port = 1; port <= ports[device - 1]; port++)
            if (!setup_narrow(setup, device, port, &narrow, err) || !check_port(&narrow, err))
                return prefix_error(err, "device %u, port %u", device, port);
    }
    if (total > MAX_PORTS_PER_HOST)
        return set_error(err, "%" PRIu64 " devices with %" PRIu64 " ports exceed a host's %d ports",
                         setup->devices, total, MAX_PORTS_PER_HOST);
    return check_targets(setup, ports, err);
}

static bool is_shared(const struct port *port, const struct port *other, const char *what,
                      const char *value, struct errbuf *err)
{
    return other != port &&
           !set_error(err, "%s port %u of host%u and %s port %u of host%u both have the %s %s",
                      other->nic->name, other->number, other->nic->node->number, port->nic->name,
                      port->number, port->nic->node->number, what, value);
}

static bool check_addresses(const struct port *port, struct errbuf *err)
{
    const struct network_setup *network = &port->setup->network;
    const struct fabric *fabric = fabric_of(port->nic);
    char text[INET6_ADDRSTRLEN];

    for (unsigned i = 0; i < network->address_count; i++)
        if (!subnet_has_room(&network->addresses[i], port->nic->node->number))
            return set_error(err, "the subnet %s/%u has no address for host%u",
                             address_text(&network->addresses[i].address, text),
                             network->addresses[i].prefix, port->nic->node->number);
    for (unsigned i = 0; i < port->link.address_count; i++) {
        const struct in6_addr *address = &port->link.addresses[i].address;

        if (is_shared(port, port_with_address(fabric, address) ?: port, "address",
                      address_text(address, text), err))
            return false;
    }
    snprintf(text, sizeof(text), "%u", port->lid);
    return !network->lid || !is_shared(port, port_with_lid(fabric, port->lid), "LID", text, err);
}

static bool check_names(const struct port *port, struct errbuf *err)
{
    for (const struct port *other = port->nic->node->ports; other < port; other++) {
        const struct nic *nic = port->nic;

        if (other->nic != nic && strcmp(other->nic->name, nic->name) == 0)
            return set_error(err, "two devices of host%u have the name %s", nic->node->number,
                             nic->name);
        if (other->nic != nic && nic_pci_address(other->nic) == nic_pci_address(nic))
            return set_error(err, "%s and %s of host%u have one PCI address", other->nic->name,
                             nic->name, nic->node->number);
        if (strcmp(other->link.netdev, port->link.netdev) == 0)
            return !is_shared(port, other, "netdev", port->link.netdev, err);
    }
    return true;
}

/* Most names and addresses are computed, so this looks at a fabric that is never run. */
bool setups_check(const struct host_setup *setups, uint32_t count, struct errbuf *err)
{
    bool good = true, has_chosen = false;

    for (uint32_t i = 0; i < count; i++) {
        const struct network_setup *network = &setups[i].network;

        if (!setup_check(&setups[i], err))
            return prefix_error(err, "host%u", i + 1);
        has_chosen |= network->scoped_count || network->address_count || network->lid ||
                      network->pci || *network->netdev;
    }
    if (!has_chosen)
        return true;

    struct fabric *fabric = fabric_create(NULL, NULL, setups, count);

    for (const struct node *node = fabric->nodes; node < fabric->nodes + count; node++)
        for (unsigned i = 0; good && i < node->port_count; i++)
            good = check_names(&node->ports[i], err) && check_addresses(&node->ports[i], err);
    fabric_destroy(fabric);
    return good;
}
