#include "sim/kernel/topology.h"

#include <inttypes.h>

#include "shim/abi/machine.h"
#include "sim/fabric/fabric.h"

enum { CPUS_PER_DIGIT = 4, DIGITS_PER_GROUP = 8 };
enum { LOCAL_DISTANCE = 10, REMOTE_DISTANCE = 21 }; /* ACPI's, and that of most second sockets */

static unsigned cpu_count(const struct host *host)
{
    return (unsigned)host->node->setup.cpus;
}

static unsigned numa_nodes(const struct host *host)
{
    return (unsigned)MAX(host->node->setup.network.numa_nodes, 1);
}

/* CPU C is on node C * nodes / cpus. */
struct cpu_range cpus_of_numa_node(const struct host *host, int node)
{
    unsigned nodes = numa_nodes(host), cpus = cpu_count(host);

    if (node < 0)
        return (struct cpu_range){0, cpus};

    unsigned first = ((unsigned)node * cpus + nodes - 1) / nodes;

    return (struct cpu_range){first, (((unsigned)node + 1) * cpus + nodes - 1) / nodes - first};
}

char *cpu_mask_text(const struct host *host, unsigned first, unsigned count)
{
    char *text = xasprintf("%s", "");

    for (unsigned digit = (cpu_count(host) + CPUS_PER_DIGIT - 1) / CPUS_PER_DIGIT; digit--;) {
        unsigned value = 0;

        for (unsigned bit = 0; bit < CPUS_PER_DIGIT; bit++)
            value |= (unsigned)(digit * CPUS_PER_DIGIT + bit - first < count) << bit;
        str_appendf(&text, "%x%s", value, !digit ? "\n" : (digit % DIGITS_PER_GROUP ? "" : ","));
    }
    return text;
}

char *cpu_list_text(unsigned first, unsigned count)
{
    return xasprintf(count > 1 ? "%u-%u\n" : "%u\n", first, first + count - 1);
}

static void add_cpu_set(struct vfs_tree *tree, const struct host *host, const char *in,
                        const char *name, unsigned first, unsigned count)
{
    vfs_add(tree, xasprintf("%s/%s", in, name), cpu_mask_text(host, first, count));
    vfs_add(tree, xasprintf("%s/%s_list", in, name), cpu_list_text(first, count));
}

/* Each NUMA node is one package. */
static void add_cpus(struct vfs_tree *tree, const struct host *host, unsigned node)
{
    struct cpu_range cpus = cpus_of_numa_node(host, (int)node);

    for (unsigned cpu = cpus.first; cpu < cpus.first + cpus.count; cpu++) {
        char *in = xasprintf("/sys/devices/system/cpu/cpu%u/topology", cpu);

        PUT("core_id", "%u\n", cpu - cpus.first);
        PUT("physical_package_id", "%u\n", node);
        add_cpu_set(tree, host, in, "thread_siblings", cpu, 1);
        add_cpu_set(tree, host, in, "core_siblings", cpus.first, cpus.count);
        vfs_add_link(tree, xasprintf("/sys/devices/system/cpu/cpu%u/node%u", cpu, node),
                     xasprintf("/sys/devices/system/node/node%u", node));
        free(in);
    }
}

/* Pages in use are not counted, so all of them show as free. */
static void add_huge_pages(struct vfs_tree *tree, const char *folder, uint64_t pages)
{
    char *in = xasprintf("%s/hugepages/hugepages-%dkB", folder, HUGE_PAGE_BYTES >> 10);

    PUT("nr_hugepages", "%" PRIu64 "\n", pages);
    PUT("free_hugepages", "%" PRIu64 "\n", pages);
    PUT("resv_hugepages", "0\n");
    PUT("surplus_hugepages", "0\n");
    PUT("nr_overcommit_hugepages", "0\n");
    free(in);
}

static void add_numa_node(struct vfs_tree *tree, const struct host *host, unsigned node)
{
    unsigned nodes = numa_nodes(host);
    struct cpu_range cpus = cpus_of_numa_node(host, (int)node);
    uint64_t kilobytes = (HOST_MEMORY_BYTES >> 10) / nodes;
    uint64_t huge_pages = (host->node->setup.huge_pages + nodes - 1 - node) / nodes;
    char *in = xasprintf("/sys/devices/system/node/node%u", node), *distances = NULL;

    vfs_add(tree, xasprintf("%s/cpulist", in), cpu_list_text(cpus.first, cpus.count));
    vfs_add(tree, xasprintf("%s/cpumap", in), cpu_mask_text(host, cpus.first, cpus.count));
    for (unsigned other = 0; other < nodes; other++)
        str_appendf(&distances, "%d%c", other == node ? LOCAL_DISTANCE : REMOTE_DISTANCE,
                    other + 1 < nodes ? ' ' : '\n');
    vfs_add(tree, xasprintf("%s/distance", in), distances);
    PUT("meminfo",
        "Node %u MemTotal: %" PRIu64 " kB\nNode %u MemFree: %" PRIu64 " kB\n"
        "Node %u HugePages_Total: %" PRIu64 "\nNode %u HugePages_Free: %" PRIu64 "\n",
        node, kilobytes, node, kilobytes / 4 * 3, node, huge_pages, node, huge_pages);
    add_huge_pages(tree, in, huge_pages);
    free(in);
}

static void add_memory(struct vfs_tree *tree, uint64_t huge_pages)
{
    const char *in = "/sys/kernel/mm/transparent_hugepage";

    add_huge_pages(tree, "/sys/kernel/mm", huge_pages);
    PUT("enabled", "always [madvise] never\n");
    PUT("defrag", "always defer defer+madvise [madvise] never\n");
    PUT("shmem_enabled", "always within_size advise [never] deny force\n");
    PUT("hpage_pmd_size", "%d\n", HUGE_PAGE_BYTES);
    in = "/proc/sys/vm";
    PUT("nr_hugepages", "%" PRIu64 "\n", huge_pages);
}

void topology_build(struct vfs_tree *tree, const struct host *host)
{
    static const char *const lists[] = {"online", "possible", "present"};

    for (size_t i = 0; i < COUNT(lists); i++)
        vfs_add(tree, xasprintf("/sys/devices/system/cpu/%s", lists[i]),
                cpu_list_text(0, cpu_count(host)));
    vfs_add(tree, xasprintf("/sys/devices/system/node/online"), cpu_list_text(0, numa_nodes(host)));
    vfs_add(tree, xasprintf("/sys/devices/system/node/possible"),
            cpu_list_text(0, numa_nodes(host)));
    for (unsigned node = 0; node < numa_nodes(host); node++) {
        add_cpus(tree, host, node);
        add_numa_node(tree, host, node);
    }
    add_memory(tree, host->node->setup.huge_pages);
}
