/* What sysfs and /proc/sys say of a host's CPUs and memory: one package and one NUMA node. */
#ifndef SIM_KERNEL_TOPOLOGY_H
#define SIM_KERNEL_TOPOLOGY_H

#include "sim/kernel/vfs.h"

void topology_build(struct vfs_tree *tree, const struct host *host);

/* A line with a mask of `count` CPUs from `first`, as sysfs writes it. The caller frees it. */
char *cpu_mask_text(const struct host *host, unsigned first, unsigned count);

#endif
