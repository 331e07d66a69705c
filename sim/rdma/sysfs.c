/* The device nodes in /dev/infiniband, and what sysfs says of the RDMA devices. */
#include "sim/kernel/pci.h"
#include "sim/rdma/counters.h"
#include "sim/rdma/ports.h"

/* "fe80:0000:...", as sysfs writes GUIDs and GIDs. */
static char *in_groups(const void *bytes, size_t length)
{
    const uint8_t *byte = bytes;
    char *text = xzalloc(3 * length), *end = text;

    for (size_t i = 0; i < length; i += 2)
        end += sprintf(end, "%02x%02x%c", byte[i], byte[i + 1], i + 2 < length ? ':' : '\n');
    return text;
}

static void add_gids(struct vfs_tree *tree, const char *in, const struct port *port)
{
    const struct host_setup *setup = port->setup;

    for (uint32_t i = 0; i < setup->gid_slots; i++) {
        struct gid_entry entry = i < MAX_GIDS ? port->gids[i] : (struct gid_entry){0};
        bool empty = IN6_IS_ADDR_UNSPECIFIED(&entry.gid);

        vfs_add(tree, xasprintf("%s/gids/%u", in, i), in_groups(&entry.gid, sizeof(entry.gid)));
        vfs_add(tree, xasprintf("%s/gid_attrs/types/%u", in, i),
                empty ? NULL : xasprintf(entry.v2 ? "RoCE v2\n" : "IB/RoCE v1\n"));
        vfs_add(tree, xasprintf("%s/gid_attrs/ndevs/%u", in, i),
                empty || setup->link == LINK_IB ? NULL : xasprintf("%s\n", port->link.netdev));
    }
}

static void add_port(struct vfs_tree *tree, const char *device, const struct port *port)
{
    static const char *const states[] = {[IBV_PORT_DOWN] = "DOWN",
                                         [IBV_PORT_INIT] = "INIT",
                                         [IBV_PORT_ARMED] = "ARMED",
                                         [IBV_PORT_ACTIVE] = "ACTIVE"};
    const struct host_setup *setup = port->setup;
    struct link_rate rate = link_rate_of(setup);
    char *in = xasprintf("%s/ports/%u", device, port->number);

    PUT("state", "%d: %s\n", port_state(port), states[port_state(port)])->changes = true;
    PUT("phys_state", port_has_link(port) ? "5: LinkUp\n" : "3: Disabled\n")->changes = true;
    PUT("link_layer", setup->link == LINK_IB ? "InfiniBand\n" : "Ethernet\n");
    PUT("rate", "%g Gb/sec (%uX %s)\n", rate.lanes * rate.lane_megabits / 1000.0, rate.lanes,
        rate.name);
    PUT("lid", "0x%x\n", port->lid);
    PUT("sm_lid", "0x%x\n", setup->link == LINK_IB);
    PUT("sm_sl", "0\n");
    PUT("lid_mask_count", "0\n");
    PUT("cap_mask", "0x%08x\n", port_capabilities(setup));
    for (unsigned i = 0; i < pkey_slots(setup); i++)
        vfs_add(tree, xasprintf("%s/pkeys/%u", in, i), xasprintf("0x%04x\n", setup->pkeys[i]));
    add_gids(tree, in, port);
    counters_add_files(tree, in, port);
    if (port->number == 1)
        vfs_add(tree, xasprintf("%s/parent", device), xasprintf("%s\n", port->link.netdev));
    free(in);
}

static long open_uverbs(struct thread *thread, const struct vfs_entry *entry, int flags)
{
    return uverbs_open(
        thread, &host_of(thread)->node->nics[minor(entry->device) - FIRST_UVERBS_MINOR], flags);
}

static long open_ucma(struct thread *thread, const struct vfs_entry *entry, int flags)
{
    return ucma_open(thread, flags);
}

static void add_verbs_device(struct vfs_tree *tree, const struct nic *nic)
{
    char *name = xasprintf("uverbs%u", nic->index);
    char *in = pci_add_member(tree, nic, "infiniband_verbs", name);
    struct vfs_entry *node = vfs_add(tree, xasprintf("/dev/infiniband/%s", name), NULL);

    node->open = open_uverbs;
    node->device = uverbs_number(nic);
    PUT("ibdev", "%s\n", nic->name);
    PUT("abi_version", "%d\n", RXE_ABI);
    PUT("dev", "%u:%u\n", major(uverbs_number(nic)), minor(uverbs_number(nic)));
    free(name);
    free(in);
}

static void add_nic(struct vfs_tree *tree, const struct host *host, const struct nic *nic)
{
    char *in = pci_add_member(tree, nic, "infiniband", nic->name);

    PUT("node_type", node_type_of(nic) == IBV_NODE_CA ? "1: CA\n" : "4: RNIC\n");
    PUT("node_desc", "host%u %s\n", host->number, nic->name);
    PUT("fw_ver", "%s\n", nic->setup->identity.firmware ?: "0.0.0");
    PUT("board_id", "%s\n", nic->setup->identity.board ?: "rdmasim");
    if (nic->setup->quirks.mlx5_provider) {
        PUT("hca_type", "MT%u\n", (unsigned)nic->setup->part);
        PUT("hw_rev", "0x0\n");
    }
    vfs_add(tree, xasprintf("%s/node_guid", in), in_groups(&nic->guid, sizeof(nic->guid)));
    vfs_add(tree, xasprintf("%s/sys_image_guid", in), in_groups(&nic->guid, sizeof(nic->guid)));
    for (const struct port *port = nic->ports; port < nic->ports + nic->setup->ports; port++)
        add_port(tree, in, port);
    free(in);
    add_verbs_device(tree, nic);
}

void rdma_add_files(struct vfs_tree *tree, const struct host *host)
{
    const struct node *node = host->node;
    const char *in = "/sys/class";
    struct vfs_entry *ucma = vfs_add(tree, xasprintf("/dev/infiniband/rdma_cm"), NULL);

    ucma->open = open_ucma;
    ucma->device = UCMA_NUMBER;
    PUT("infiniband_verbs/abi_version", "%d\n", IB_USER_VERBS_ABI_VERSION);
    PUT("misc/rdma_cm/abi_version", "%d\n", UCMA_ABI);
    for (const struct nic *nic = node->nics; nic < node->nics + node->setup.devices; nic++)
        if (!nic->removed)
            add_nic(tree, host, nic);
}
