/*
 * Where sysfs has a host's cards on the PCI bus. Each NUMA node has one root complex, and each card
 * is behind a root port of its own. Devices on one bus are functions of one card.
 */
#ifndef SIM_KERNEL_PCI_H
#define SIM_KERNEL_PCI_H

#include "sim/fabric/fabric.h"
#include "sim/kernel/vfs.h"

char *pci_folder(const struct nic *nic); /* a new string, below /sys/devices */
void pci_build(struct vfs_tree *tree, const struct host *host);

/*
 * Links the folder of an interface or an RDMA device to its card, and the card to it. Returns the
 * folder, /sys/class/CLASS/NAME, as a new string.
 */
char *pci_add_member(struct vfs_tree *tree, const struct nic *nic, const char *class,
                     const char *name);

#endif
