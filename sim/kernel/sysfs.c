/* What sysfs says of a host's network interfaces. */
#include "sim/kernel/interfaces.h"
#include "sim/kernel/topology.h"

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
    PUT("operstate", interface->flags & IFF_RUNNING ? "up\n" : "down\n")->changes = true;
    if (interface->port)
        PUT("speed", "%lu\n", host->node->setup.megabits);
    free(in);
}

void sysfs_build(struct vfs_tree *tree, const struct host *host)
{
    FOR_INTERFACES (interface, host)
        add_interface(tree, host, &interface);
    topology_build(tree, host);
}
