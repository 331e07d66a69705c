/*
 * Which pasted devices are on one machine. A report often has several tools' output, for both ends
 * of a connection. Two descriptions are of different machines if their prompts name different
 * hosts, or if they give one device name different GUIDs or GIDs.
 */
#include "sim/cli/like/paste.h"

/* A description whose name was cut off is taken to be of the machine's only device. */
static struct pasted_device *twin_in(const struct device_list *machine,
                                     const struct pasted_device *device)
{
    for (struct pasted_device *other = machine->rows; other < machine->rows + machine->count;
         other++)
        if (device->name && other->name ? strcmp(device->name, other->name) == 0
                                        : machine->count == 1 && !(device->tools & other->tools))
            return other;
    return NULL;
}

static uint64_t guid_of(const struct pasted_device *device)
{
    const struct fact *fact = fact_of(device, 0, "guid");
    struct host_setup setup = {0};

    return fact && setup_apply(&setup, "guid", fact->value, &(struct errbuf){0})
               ? setup.network.guid
               : 0;
}

static const struct pasted_gid *gid_in(const struct pasted_device *device,
                                       const struct pasted_gid *gid)
{
    for (size_t i = 0; i < device->gid_count; i++)
        if (device->gids[i].port == gid->port && device->gids[i].index == gid->index)
            return &device->gids[i];
    return NULL;
}

static bool is_another_card(const struct pasted_device *a, const struct pasted_device *b)
{
    bool shares_gid = false;

    for (size_t i = 0; i < b->gid_count; i++) {
        const struct pasted_gid *other = gid_in(a, &b->gids[i]);

        if (other && !IN6_ARE_ADDR_EQUAL(&other->address, &b->gids[i].address))
            return true;
        shares_gid |= other != NULL;
    }
    if (guid_of(a) && guid_of(b))
        return guid_of(a) != guid_of(b);
    /* With nothing to go by, a tool that describes a port again does so on another machine. */
    return !shares_gid && a->tools & b->tools && b->ports <= a->ports;
}

static bool may_hold(const struct device_list *machine, const struct pasted_device *device)
{
    const struct pasted_device *twin = twin_in(machine, device);

    for (size_t i = 0; device->machine && i < machine->count; i++)
        if (machine->rows[i].machine && strcmp(machine->rows[i].machine, device->machine) != 0)
            return false;
    return !twin || !is_another_card(twin, device);
}

static void device_free(struct pasted_device *device)
{
    for (size_t i = 0; i < device->fact_count; i++)
        free(device->facts[i].value);
    free(device->facts);
    free(device->gids);
    free(device->name);
    free(device->machine);
}

/* What is known already holds, except that show_gids adds a GID's type and interface. */
static void merge_into(struct pasted_device *twin, struct pasted_device *device)
{
    for (struct fact *fact = device->facts; fact < device->facts + device->fact_count; fact++) {
        if (!fact_of(twin, fact->port, fact->key)) {
            APPEND(twin->facts, twin->fact_count, *fact);
            fact->value = NULL;
        }
    }
    for (size_t i = 0; i < device->gid_count; i++) {
        const struct pasted_gid *known = gid_in(twin, &device->gids[i]);

        if (!known)
            APPEND(twin->gids, twin->gid_count, device->gids[i]);
        else if (device->gids[i].version && !*known->netdev)
            twin->gids[known - twin->gids] = device->gids[i];
    }
    if (!twin->name && device->name)
        twin->name = xasprintf("%s", device->name);
    if (!twin->machine && device->machine)
        twin->machine = xasprintf("%s", device->machine);
    twin->tools |= device->tools;
    twin->ports = MAX(twin->ports, device->ports);
    device_free(device);
}

struct device_list *machines_from(struct device_list *devices, size_t *count)
{
    struct device_list *machines = NULL;
    size_t at = 0;

    *count = 0;
    for (struct pasted_device *device = devices->rows; device < devices->rows + devices->count;
         device++) {
        if (!*count || !device->follows || !may_hold(&machines[at], device))
            for (at = 0; at < *count && !may_hold(&machines[at], device);)
                at++;
        if (at == *count)
            APPEND(machines, *count, (struct device_list){0});

        struct pasted_device *twin = twin_in(&machines[at], device);

        if (twin)
            merge_into(twin, device);
        else
            APPEND(machines[at].rows, machines[at].count, *device);
    }
    free(devices->rows);
    *devices = (struct device_list){0};
    return machines;
}

void machine_free(struct device_list *machine)
{
    for (size_t i = 0; i < machine->count; i++)
        device_free(&machine->rows[i]);
    free(machine->rows);
}
