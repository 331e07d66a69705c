#include "sim/kernel/pci.h"

#include "sim/fabric/address.h"
#include "sim/kernel/topology.h"

enum {
    CLASS_ETHERNET = 0x020000,
    CLASS_INFINIBAND = 0x020700,
    CLASS_BRIDGE = 0x060400,
    /* The generic root port of virtual machines. */
    BRIDGE_VENDOR = 0x1b36,
    BRIDGE_DEVICE = 0x000c,
};

/* An address as in struct network_setup, in the form "0000:3b:00.0". */
#define PCI_FORMAT "%04x:%02x:%02x.%x"
#define PCI_PARTS(address)                                                    \
    (address) >> 16, (address) >> 8 & 0xff, ((address)&0xff) / PCI_FUNCTIONS, \
        (address) % PCI_FUNCTIONS

/* The first device on the same bus. */
static const struct nic *card_of(const struct nic *nic)
{
    const struct nic *first = nic->node->nics;

    while (nic_pci_address(first) >> 8 != nic_pci_address(nic) >> 8)
        first++;
    return first;
}

static uint32_t bridge_address(const struct nic *card)
{
    return (nic_pci_address(card) & 0xffff0000) | nic_pci_root_bus(card) << 8 |
           (1 + card->index) * PCI_FUNCTIONS;
}

/* A card on the root bus itself, as in many virtual machines, has no bridge. */
static bool has_bridge(const struct nic *card)
{
    return (nic_pci_address(card) >> 8 & 0xff) != nic_pci_root_bus(card);
}

static char *parent_folder(const struct nic *card)
{
    uint32_t bridge = bridge_address(card);
    char *path = xasprintf("/sys/devices/pci%04x:%02x", bridge >> 16, nic_pci_root_bus(card));

    if (has_bridge(card))
        str_appendf(&path, "/" PCI_FORMAT, PCI_PARTS(bridge));
    return path;
}

char *pci_folder(const struct nic *nic)
{
    uint32_t address = nic_pci_address(nic);
    char *path = parent_folder(card_of(nic));

    str_appendf(&path, "/" PCI_FORMAT, PCI_PARTS(address));
    return path;
}

/* The slowest generation of PCI Express whose 16 lanes can feed the port. */
static const char *link_speed_of(const struct nic *nic)
{
    if (nic->setup->megabits > 200000)
        return "32.0 GT/s PCIe";
    return nic->setup->megabits > 100000 ? "16.0 GT/s PCIe" : "8.0 GT/s PCIe";
}

/* The files that a card and its bridge have alike. */
static void add_function(struct vfs_tree *tree, const struct host *host, const struct nic *nic,
                         const char *in, uint32_t address)
{
    struct cpu_range near = cpus_of_numa_node(host, nic_numa_node(nic));

    PUT("numa_node", "%d\n", nic_numa_node(nic));
    vfs_add(tree, xasprintf("%s/local_cpus", in), cpu_mask_text(host, near.first, near.count));
    vfs_add(tree, xasprintf("%s/local_cpulist", in), cpu_list_text(near.first, near.count));
    PUT("max_link_speed", "%s\n", link_speed_of(nic));
    PUT("current_link_speed", "%s\n", link_speed_of(nic));
    PUT("max_link_width", "16\n");
    PUT("current_link_width", "16\n");
    PUT("revision", "0x00\n");
    PUT("irq", "0\n");
    /* libpci gives up without these two. There are no BARs, and no configuration space to read. */
    PUT("resource", "0x%016x 0x%016x 0x%016x\n", 0, 0, 0);
    PUT("config", "%s", "");
    PUT("uevent", "PCI_SLOT_NAME=" PCI_FORMAT "\n", PCI_PARTS(address));
    vfs_add_link(tree, xasprintf("%s/subsystem", in), xasprintf("/sys/bus/pci"));
    vfs_add_link(tree, xasprintf("/sys/bus/pci/devices/" PCI_FORMAT, PCI_PARTS(address)),
                 xasprintf("%s", in));
}

static void add_ids(struct vfs_tree *tree, const char *in, unsigned class, unsigned vendor,
                    unsigned device)
{
    PUT("class", "0x%06x\n", class);
    PUT("vendor", "0x%04x\n", vendor);
    PUT("device", "0x%04x\n", device);
    PUT("subsystem_vendor", "0x%04x\n", vendor);
    PUT("subsystem_device", "0x0000\n");
}

void pci_build(struct vfs_tree *tree, const struct host *host)
{
    const struct node *node = host->node;

    for (const struct nic *nic = node->nics; nic < node->nics + MAX(node->setup.devices, 1);
         nic++) {
        const struct host_setup *setup = nic->setup;
        char *in = pci_folder(nic);

        add_function(tree, host, nic, in, nic_pci_address(nic));
        add_ids(tree, in, setup->link == LINK_IB ? CLASS_INFINIBAND : CLASS_ETHERNET,
                setup->identity.pci_vendor ?: setup->vendor, setup->part);
        free(in);
        if (card_of(nic) != nic || !has_bridge(nic))
            continue;
        in = parent_folder(nic);
        add_function(tree, host, nic, in, bridge_address(nic));
        add_ids(tree, in, CLASS_BRIDGE, BRIDGE_VENDOR, BRIDGE_DEVICE);
        free(in);
    }
}

char *pci_add_member(struct vfs_tree *tree, const struct nic *nic, const char *class,
                     const char *name)
{
    char *card = pci_folder(nic), *path = xasprintf("/sys/class/%s/%s", class, name);

    vfs_add_link(tree, xasprintf("%s/%s/%s", card, class, name), xasprintf("%s", path));
    vfs_add_link(tree, xasprintf("%s/device", path), card);
    return path;
}
