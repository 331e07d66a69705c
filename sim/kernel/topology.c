#include "sim/kernel/topology.h"

#include <inttypes.h>

#include "shim/abi/machine.h"
#include "sim/fabric/fabric.h"

enum { CPUS_PER_DIGIT = 4, DIGITS_PER_GROUP = 8 };

static unsigned cpu_count(const struct host *host)
{
    return (unsigned)host->node->setup.cpus;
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

static char *cpu_list_text(unsigned first, unsigned count)
{
    return xasprintf(count > 1 ? "%u-%u\n" : "%u\n", first, first + count - 1);
}

static void add_cpu_set(struct vfs_tree *tree, const struct host *host, const char *in,
                        const char *name, unsigned first, unsigned count)
{
    vfs_add(tree, xasprintf("%s/%s", in, name), cpu_mask_text(host, first, count));
    vfs_add(tree, xasprintf("%s/%s_list", in, name), cpu_list_text(first, count));
}

static void add_cpus(struct vfs_tree *tree, const struct host *host)
{
    static const char *const lists[] = {"cpu/online", "cpu/possible", "cpu/present",
                                        "node/node0/cpulist"};

    for (unsigned cpu = 0; cpu < cpu_count(host); cpu++) {
        char *in = xasprintf("/sys/devices/system/cpu/cpu%u/topology", cpu);

        PUT("core_id", "%u\n", cpu);
        PUT("physical_package_id", "0\n");
        add_cpu_set(tree, host, in, "thread_siblings", cpu, 1);
        add_cpu_set(tree, host, in, "core_siblings", 0, cpu_count(host));
        free(in);
    }
    for (size_t i = 0; i < COUNT(lists); i++)
        vfs_add(tree, xasprintf("/sys/devices/system/%s", lists[i]),
                cpu_list_text(0, cpu_count(host)));
    vfs_add(tree, xasprintf("/sys/devices/system/node/node0/cpumap"),
            cpu_mask_text(host, 0, cpu_count(host)));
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

static void add_memory(struct vfs_tree *tree, uint64_t huge_pages)
{
    const char *in = "/sys/devices/system/node";

    PUT("online", "0\n");
    PUT("possible", "0\n");
    PUT("node0/distance", "10\n");
    PUT("node0/meminfo",
        "Node 0 MemTotal: %" PRIu64 " kB\nNode 0 MemFree: %" PRIu64 " kB\n"
        "Node 0 HugePages_Total: %" PRIu64 "\nNode 0 HugePages_Free: %" PRIu64 "\n",
        HOST_MEMORY_BYTES >> 10, HOST_MEMORY_BYTES / 4 * 3 >> 10, huge_pages, huge_pages);
    add_huge_pages(tree, "/sys/devices/system/node/node0", huge_pages);
    add_huge_pages(tree, "/sys/kernel/mm", huge_pages);
    in = "/sys/kernel/mm/transparent_hugepage";
    PUT("enabled", "always [madvise] never\n");
    PUT("defrag", "always defer defer+madvise [madvise] never\n");
    PUT("shmem_enabled", "always within_size advise [never] deny force\n");
    PUT("hpage_pmd_size", "%d\n", HUGE_PAGE_BYTES);
    in = "/proc/sys/vm";
    PUT("nr_hugepages", "%" PRIu64 "\n", huge_pages);
}

void topology_build(struct vfs_tree *tree, const struct host *host)
{
    add_cpus(tree, host);
    add_memory(tree, host->node->setup.huge_pages);
}
