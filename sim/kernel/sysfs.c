/* What sysfs says of a host's network interfaces and CPUs. */
#include "sim/kernel/interfaces.h"
#include "sim/kernel/vfs.h"

static void add_interface(struct vfs_tree *tree, const struct host *host,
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

static void add_cpu_set(struct vfs_tree *tree, const char *in, const char *name, int first,
                        int count)
{
    vfs_add(tree, xasprintf("%s/%s", in, name), xasprintf("%x\n", ((1 << count) - 1) << first));
    vfs_add(tree, xasprintf("%s/%s_list", in, name),
            xasprintf(count > 1 ? "%d-%d\n" : "%d\n", first, first + count - 1));
}

static void add_cpu(struct vfs_tree *tree, int cpu)
{
    char *in = xasprintf("/sys/devices/system/cpu/cpu%d/topology", cpu);

    PUT("core_id", "%d\n", cpu);
    PUT("physical_package_id", "0\n");
    add_cpu_set(tree, in, "thread_siblings", cpu, 1);
    add_cpu_set(tree, in, "core_siblings", 0, SIMULATED_CPUS);
    free(in);
}

/* One package and one node, with one thread a core. */
static void add_cpus(struct vfs_tree *tree)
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

void sysfs_build(struct vfs_tree *tree, const struct host *host)
{
    FOR_INTERFACES (interface, host)
        add_interface(tree, host, &interface);
    add_cpus(tree);
}
