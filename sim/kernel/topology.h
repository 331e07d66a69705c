/* What sysfs and /proc/sys say of a host's CPUs, NUMA nodes and memory. */
#ifndef SIM_KERNEL_TOPOLOGY_H
#define SIM_KERNEL_TOPOLOGY_H

#include "sim/kernel/vfs.h"

void topology_build(struct vfs_tree *tree, const struct host *host);

/* A line with a mask of `count` CPUs from `first`, as sysfs writes it. The caller frees it. */
char *cpu_mask_text(const struct host *host, unsigned first, unsigned count);
char *cpu_list_text(unsigned first, unsigned count); /* the same as "0-3" */

struct cpu_range {
    unsigned first, count;
};

struct cpu_range cpus_of_numa_node(const struct host *host, int node); /* all of them for -1 */

#endif
