/* What sysfs says of a host's network interfaces. */
#include "sim/kernel/interfaces.h"
#include "sim/kernel/pci.h"
#include "sim/kernel/topology.h"

static void add_interface(struct vfs_tree *tree, const struct interface *interface)
{
    const struct port *port = interface->port;
    char *in = port ? pci_add_member(tree, port->nic, "net", interface->name)
                    : xasprintf("/sys/class/net/%s", interface->name);
    const uint8_t *mac = interface->mac;

    PUT("address", "%02x:%02x:%02x:%02x:%02x:%02x\n", mac[0], mac[1], mac[2], mac[3], mac[4],
        mac[5]);
    PUT("ifindex", "%d\n", interface->index);
    PUT("mtu", "%u\n", interface->mtu);
    PUT("type", "%u\n", interface->type);
    PUT("flags", "0x%x\n", interface->flags & 0xffff);
    PUT("operstate", interface->flags & IFF_RUNNING ? "up\n" : "down\n")->changes = true;
    if (port) {
        PUT("speed", "%lu\n", port->setup->megabits);
        PUT("dev_port", "%u\n", port->number - 1);
    }
    free(in);
}

void sysfs_build(struct vfs_tree *tree, const struct host *host)
{
    FOR_INTERFACES (interface, host)
        add_interface(tree, &interface);
    pci_build(tree, host);
    topology_build(tree, host);
}
