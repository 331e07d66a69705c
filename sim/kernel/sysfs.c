/* What sysfs and /dev say of a host's devices, interfaces and CPUs. */
#include <arpa/inet.h>
#include <sys/sysmacros.h>

#include "sim/kernel/interfaces.h"
#include "sim/kernel/vfs.h"
#include "sim/rdma/device.h"

/* Adds the file `name` below the variable `in`. */
#define PUT(name, ...) tree_add(tree, xasprintf("%s/%s", in, name), xasprintf(__VA_ARGS__))

/* "fe80:0000:...", as sysfs writes GUIDs and GIDs. */
static char *in_groups(const void *bytes, size_t length)
{
    const uint8_t *byte = bytes;
    char *text = xzalloc(3 * length), *end = text;

    for (size_t i = 0; i < length; i += 2)
        end += sprintf(end, "%02x%02x%c", byte[i], byte[i + 1], i + 2 < length ? ':' : '\n');
    return text;
}

static void add_gids(struct tree *tree, const char *in, const struct port *port,
                     const char *interface)
{
    const struct host_setup *setup = port->nic->setup;

    for (uint32_t i = 0; i < setup->gid_slots; i++) {
        struct gid_entry entry = i < MAX_GIDS ? port->gids[i] : (struct gid_entry){0};
        bool empty = IN6_IS_ADDR_UNSPECIFIED(&entry.gid);

        tree_add(tree, xasprintf("%s/gids/%u", in, i), in_groups(&entry.gid, sizeof(entry.gid)));
        tree_add(tree, xasprintf("%s/gid_attrs/types/%u", in, i),
                 empty ? NULL : xasprintf(entry.v2 ? "RoCE v2\n" : "IB/RoCE v1\n"));
        tree_add(tree, xasprintf("%s/gid_attrs/ndevs/%u", in, i),
                 empty || setup->link == LINK_IB ? NULL : xasprintf("%s\n", interface));
    }
}

static void add_port(struct tree *tree, const char *device, const struct port *port,
                     const char *interface)
{
    const struct host_setup *setup = port->nic->setup;
    struct link_rate rate = link_rate_of(setup);
    char *in = xasprintf("%s/ports/%u", device, port->number);

    PUT("state", port->up ? "4: ACTIVE\n" : "1: DOWN\n");
    PUT("phys_state", port->up ? "5: LinkUp\n" : "3: Disabled\n");
    PUT("link_layer", setup->link == LINK_IB ? "InfiniBand\n" : "Ethernet\n");
    PUT("rate", "%g Gb/sec (%uX %s)\n", rate.lanes * rate.lane_megabits / 1000.0, rate.lanes,
        rate.name);
    PUT("lid", "0x%x\n", port->lid);
    PUT("sm_lid", "0x%x\n", setup->link == LINK_IB);
    PUT("sm_sl", "0\n");
    PUT("lid_mask_count", "0\n");
    PUT("cap_mask", "0x%08x\n", port_capabilities(setup));
    for (unsigned i = 0; i < pkey_slots(setup); i++)
        tree_add(tree, xasprintf("%s/pkeys/%u", in, i), xasprintf("0x%04x\n", setup->pkeys[i]));
    add_gids(tree, in, port, interface);
    tree_add(tree, xasprintf("%s/device/net/%s/dev_port", device, interface),
             xasprintf("%u\n", port->number - 1));
    if (port->number == 1)
        tree_add(tree, xasprintf("%s/parent", device), xasprintf("%s\n", interface));
    free(in);
}

static long open_uverbs(struct thread *thread, const struct entry *entry, int flags)
{
    return uverbs_open(
        thread, &host_of(thread)->node->nics[minor(entry->device) - FIRST_UVERBS_MINOR], flags);
}

static long open_ucma(struct thread *thread, const struct entry *entry, int flags)
{
    return ucma_open(thread, flags);
}

static void add_verbs_device(struct tree *tree, const struct nic *nic)
{
    char *in = xasprintf("/sys/class/infiniband_verbs/uverbs%u", nic->index);
    struct entry *node = tree_add(tree, xasprintf("/dev/infiniband/uverbs%u", nic->index), NULL);

    node->open = open_uverbs;
    node->device = uverbs_number(nic);
    PUT("ibdev", "%s\n", nic->name);
    PUT("abi_version", "%d\n", RXE_ABI);
    PUT("dev", "%u:%u\n", major(uverbs_number(nic)), minor(uverbs_number(nic)));
    free(in);
}

static void add_nic(struct tree *tree, const struct host *host, const struct nic *nic)
{
    char *in = xasprintf("/sys/class/infiniband/%s", nic->name);
    struct interface interface;

    PUT("node_type", node_type_of(nic) == IBV_NODE_CA ? "1: CA\n" : "4: RNIC\n");
    PUT("node_desc", "host%u %s\n", host->number, nic->name);
    PUT("fw_ver", "0.0.0\n");
    PUT("board_id", "rdmasim\n");
    PUT("device/vendor", "0x%04x\n", nic->setup->vendor);
    PUT("device/device", "0x%04x\n", nic->setup->part);
    PUT("device/numa_node", "0\n");
    PUT("device/local_cpus", "%x\n", (1 << SIMULATED_CPUS) - 1);
    tree_add(tree, xasprintf("%s/node_guid", in), in_groups(&nic->guid, sizeof(nic->guid)));
    tree_add(tree, xasprintf("%s/sys_image_guid", in), in_groups(&nic->guid, sizeof(nic->guid)));
    for (const struct port *port = nic->ports; port < nic->ports + nic->setup->ports; port++) {
        interface_at(host, FIRST_INTERFACE + (int)port->index, &interface);
        add_port(tree, in, port, interface.name);
    }
    free(in);
    add_verbs_device(tree, nic);
}

static void add_interface(struct tree *tree, const struct host *host,
                          const struct interface *interface)
{
    char *in = xasprintf("/sys/class/net/%s", interface->name);
    const uint8_t *mac = interface->mac;

    PUT("address", "%02x:%02x:%02x:%02x:%02x:%02x\n", mac[0], mac[1], mac[2], mac[3], mac[4],
        mac[5]);
    PUT("ifindex", "%d\n", interface->index);
    PUT("mtu", "%u\n", interface->mtu);
    PUT("type", "%u\n", interface->type);
    PUT("flags", "0x%x\n", interface->flags & 0xffff);
    PUT("operstate", interface->flags & IFF_RUNNING ? "up\n" : "down\n");
    if (interface->port)
        PUT("speed", "%lu\n", host->node->setup.megabits);
    free(in);
}

static void add_cpu_set(struct tree *tree, const char *in, const char *name, int first, int count)
{
    tree_add(tree, xasprintf("%s/%s", in, name), xasprintf("%x\n", ((1 << count) - 1) << first));
    tree_add(tree, xasprintf("%s/%s_list", in, name),
             xasprintf(count > 1 ? "%d-%d\n" : "%d\n", first, first + count - 1));
}

static void add_cpu(struct tree *tree, int cpu)
{
    char *in = xasprintf("/sys/devices/system/cpu/cpu%d/topology", cpu);

    PUT("core_id", "%d\n", cpu);
    PUT("physical_package_id", "0\n");
    add_cpu_set(tree, in, "thread_siblings", cpu, 1);
    add_cpu_set(tree, in, "core_siblings", 0, SIMULATED_CPUS);
    free(in);
}

/* One package and one node, with one thread a core. */
static void add_cpus(struct tree *tree)
{
    const char *in = "/sys/devices/system";

    for (int cpu = 0; cpu < SIMULATED_CPUS; cpu++)
        add_cpu(tree, cpu);
    PUT("cpu/online", "0-%d\n", SIMULATED_CPUS - 1);
    PUT("cpu/possible", "0-%d\n", SIMULATED_CPUS - 1);
    PUT("cpu/present", "0-%d\n", SIMULATED_CPUS - 1);
    PUT("node/online", "0\n");
    PUT("node/possible", "0\n");
    PUT("node/node0/cpulist", "0-%d\n", SIMULATED_CPUS - 1);
    PUT("node/node0/cpumap", "%x\n", (1 << SIMULATED_CPUS) - 1);
    PUT("node/node0/distance", "10\n");
    PUT("node/node0/meminfo", "Node 0 MemTotal: %lu kB\nNode 0 MemFree: %lu kB\n",
        HOST_MEMORY_BYTES >> 10, HOST_MEMORY_BYTES / 4 * 3 >> 10);
}

void sysfs_build(struct tree *tree, const struct host *host)
{
    const struct node *node = host->node;
    const char *in = "/sys/class";
    struct entry *ucma = tree_add(tree, xasprintf("/dev/infiniband/rdma_cm"), NULL);

    ucma->open = open_ucma;
    ucma->device = UCMA_NUMBER;
    PUT("infiniband_verbs/abi_version", "%d\n", IB_USER_VERBS_ABI_VERSION);
    PUT("misc/rdma_cm/abi_version", "%d\n", UCMA_ABI);
    for (const struct nic *nic = node->nics; nic < node->nics + node->setup.devices; nic++)
        if (!nic->removed)
            add_nic(tree, host, nic);
    FOR_INTERFACES (interface, host)
        add_interface(tree, host, &interface);
    add_cpus(tree);
}
