/* A host's names, CPUs and randomness, as files. */
#include <arpa/inet.h>
#include <sys/sysmacros.h>

#include "shim/abi/clocks.h"
#include "sim/kernel/interfaces.h"
#include "sim/kernel/vfs.h"

#define TICK_NS (10 * MILLISECOND) /* USER_HZ is 100 */

static void write_hosts(FILE *out, struct host *host)
{
    char address[INET_ADDRSTRLEN];

    fputs("127.0.0.1 localhost\n::1 localhost ip6-localhost\n", out);
    for (uint32_t i = 0; i < host->run->config->host_count; i++)
        fprintf(out, "%s host%u%s%s\n",
                inet_ntop(AF_INET, &host->run->hosts[i].node->main_port->ipv4.s6_addr32[3], address,
                          sizeof(address)),
                i + 1, *host->run->config->setups[i].name ? " " : "",
                host->run->config->setups[i].name);
}

/* The frequency is that of the simulated TSC. */
static void write_cpuinfo(FILE *out, struct host *host)
{
    int cpus = (int)host->node->setup.cpus;

    for (int cpu = 0; cpu < cpus; cpu++)
        fprintf(
            out,
            "processor\t: %d\nvendor_id\t: rdmasim\ncpu family\t: 6\nmodel\t\t: 1\n"
            "model name\t: Simulated CPU @ 1.00GHz\ncpu MHz\t\t: 1000.000\ncache size\t: 1024 KB\n"
            "physical id\t: 0\nsiblings\t: %d\ncore id\t\t: %d\ncpu cores\t: %d\n"
            "flags\t\t: fpu tsc cx8 cmov mmx fxsr sse sse2 lm rdtscp constant_tsc nonstop_tsc\n\n",
            cpu, cpus, cpu, cpus);
}

/* One CPU has been busy for all of the run, and the others idle. */
static void write_stat(FILE *out, struct host *host)
{
    int cpus = (int)host->node->setup.cpus;
    uint64_t busy = now(host->run) / TICK_NS, all = busy + UPTIME_BASE_NS / TICK_NS;

    fprintf(out, "cpu  %lu 0 0 %lu 0 0 0 0 0 0\n", busy, (uint64_t)cpus * all - busy);
    for (int cpu = 0; cpu < cpus; cpu++)
        fprintf(out, "cpu%d %lu 0 0 %lu 0 0 0 0 0 0\n", cpu, cpu ? 0 : busy,
                cpu ? all : all - busy);
    fprintf(out, "intr 0\nctxt 0\nbtime %lu\nprocesses 1\nprocs_running 1\nprocs_blocked 0\n",
            (REALTIME_BASE_NS - UPTIME_BASE_NS) / SECOND);
}

static void write_uptime(FILE *out, struct host *host)
{
    uint64_t hundredths = (UPTIME_BASE_NS + now(host->run)) / TICK_NS;

    fprintf(out, "%lu.%02lu 0.00\n", hundredths / 100, hundredths % 100);
}

static void write_meminfo(FILE *out, struct host *host)
{
    const uint64_t total = HOST_MEMORY_BYTES >> 10, huge_pages = host->node->setup.huge_pages;

    fprintf(
        out,
        "MemTotal:       %lu kB\nMemFree:        %lu kB\nMemAvailable:   %lu kB\n"
        "Buffers:        0 kB\nCached:         0 kB\nSwapTotal:      0 kB\nSwapFree:       0 kB\n"
        "HugePages_Total:   %5lu\nHugePages_Free:    %5lu\nHugePages_Rsvd:        0\n"
        "HugePages_Surp:        0\nHugepagesize:       2048 kB\nHugetlb:        %lu kB\n",
        total, total / 4 * 3, total / 4 * 3, huge_pages, huge_pages, huge_pages * 2048);
}

static void write_routes(FILE *out, struct host *host)
{
    fputs("Iface\tDestination\tGateway \tFlags\tRefCnt\tUse\tMetric\tMask\t\tMTU\tWindow\tIRTT\n",
          out);
    FOR_INTERFACES (interface, host)
        if (interface.port)
            fprintf(out, "%s\t%08X\t00000000\t0001\t0\t0\t0\t%08X\t0\t0\t0\n", interface.name,
                    interface.port->ipv4.s6_addr32[3] & interface_netmask(&interface),
                    interface_netmask(&interface));
}

static void write_uuid(FILE *out, struct host *host)
{
    uint16_t parts[8];

    random_bytes(host, parts, sizeof(parts));
    fprintf(out, "%04x%04x-%04x-4%03x-8%03x-%04x%04x%04x\n", parts[0], parts[1], parts[2],
            parts[3] >> 4, parts[4] >> 4, parts[5], parts[6], parts[7]);
}

static long open_random(struct thread *thread, const struct vfs_entry *entry, int flags)
{
    return random_open(thread, flags);
}

void procfs_build(struct vfs_tree *tree, const struct host *host)
{
    static const struct vfs_entry fixed[] = {
        {"/etc/hosts", .write_text = write_hosts},
        {"/etc/host.conf", "multi on\n"},
        {"/etc/resolv.conf", ""},
        {"/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files\nnetworks: files\n"
                               "protocols: files\nservices: files\n"},
        {"/proc/cpuinfo", .write_text = write_cpuinfo},
        {"/proc/stat", .write_text = write_stat, .changes = true},
        {"/proc/uptime", .write_text = write_uptime, .changes = true},
        {"/proc/meminfo", .write_text = write_meminfo},
        {"/proc/loadavg", "0.00 0.00 0.00 1/1 1\n"},
        {"/proc/net/route", .write_text = write_routes},
        {"/proc/sys/kernel/random/uuid", .write_text = write_uuid},
        {"/dev/random", .open = open_random},
        {"/dev/urandom", .open = open_random},
    };

    for (const struct vfs_entry *entry = fixed; entry < fixed + COUNT(fixed); entry++) {
        struct vfs_entry *copy = vfs_add(tree, xasprintf("%s", entry->path),
                                         entry->text ? xasprintf("%s", entry->text) : NULL);

        copy->write_text = entry->write_text;
        copy->changes = entry->changes;
        copy->open = entry->open;
        copy->device = entry->open ? makedev(1, 9) : 0;
    }
    vfs_add(tree, xasprintf("/etc/hostname"), xasprintf("host%u\n", host->number));
    vfs_add(tree, xasprintf("/proc/sys/kernel/hostname"), xasprintf("host%u\n", host->number));
    vfs_add(tree, xasprintf("/proc/sys/kernel/random/boot_id"),
            xasprintf("%08x-0000-4000-8000-000000000000\n", host->number));
}
