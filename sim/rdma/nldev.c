/*
 * RDMA netlink. libibverbs finds the devices through it, and learns that each belongs to the rxe
 * provider. The `rdma` tool reads their ports, resources and counters.
 */
#include <endian.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/rdma_netlink.h>
#include <sys/sysmacros.h>

#include "sim/kernel/interfaces.h"
#include "sim/kernel/netlink.h"
#include "sim/rdma/counters.h"
#include "sim/rdma/ports.h"

struct nlmsghdr *nldev_reply_about(struct netlink_exchange *exchange, const struct nic *nic)
{
    struct nlmsghdr *reply = netlink_reply_begin(exchange, exchange->request->nlmsg_type);

    mnl_attr_put_u32(reply, RDMA_NLDEV_ATTR_DEV_INDEX, nic->index);
    mnl_attr_put_strz(reply, RDMA_NLDEV_ATTR_DEV_NAME, nic->name);
    return reply;
}

static void send_device(struct netlink_exchange *exchange, const struct nic *nic)
{
    static const char *const protocols[] = {
        [LINK_ROCE] = "roce", [LINK_IB] = "ib", [LINK_IWARP] = "iw"};
    struct nlmsghdr *reply = nldev_reply_about(exchange, nic);

    mnl_attr_put_u32(reply, RDMA_NLDEV_ATTR_PORT_INDEX, (uint32_t)nic->setup->ports);
    mnl_attr_put_u64(reply, RDMA_NLDEV_ATTR_NODE_GUID, be64toh(nic->guid));
    mnl_attr_put_u64(reply, RDMA_NLDEV_ATTR_SYS_IMAGE_GUID, be64toh(nic->guid));
    mnl_attr_put_u8(reply, RDMA_NLDEV_ATTR_DEV_NODE_TYPE, (uint8_t)node_type_of(nic));
    mnl_attr_put_strz(reply, RDMA_NLDEV_ATTR_DEV_PROTOCOL, protocols[nic->setup->link]);
    netlink_reply_send(exchange);
}

static void send_port(struct netlink_exchange *exchange, const struct port *port)
{
    struct nlmsghdr *reply = nldev_reply_about(exchange, port->nic);
    struct interface interface;

    interface_at(exchange->socket->host, FIRST_INTERFACE + (int)port->index, &interface);
    mnl_attr_put_u32(reply, RDMA_NLDEV_ATTR_PORT_INDEX, port->number);
    mnl_attr_put_u8(reply, RDMA_NLDEV_ATTR_PORT_STATE, (uint8_t)port_state(port));
    mnl_attr_put_u8(reply, RDMA_NLDEV_ATTR_PORT_PHYS_STATE, physical_state_of(port));
    mnl_attr_put_u32(reply, RDMA_NLDEV_ATTR_NDEV_INDEX, (uint32_t)interface.index);
    mnl_attr_put_strz(reply, RDMA_NLDEV_ATTR_NDEV_NAME, interface.name);
    netlink_reply_send(exchange);
}

static int send_character_device(struct netlink_exchange *exchange, const struct nic *nic)
{
    const struct nlattr *type =
        netlink_attribute(exchange, 0, RDMA_NLDEV_ATTR_CHARDEV_TYPE, MNL_TYPE_NUL_STRING);
    char name[32] = "rdma_cm";

    if (!type || strcmp(mnl_attr_get_str(type), nic ? "uverbs" : "rdma_cm") != 0)
        return -ENOENT;

    struct nlmsghdr *reply = netlink_reply_begin(exchange, exchange->request->nlmsg_type);

    if (nic) {
        snprintf(name, sizeof(name), "uverbs%u", nic->index);
        mnl_attr_put_u32(reply, RDMA_NLDEV_ATTR_UVERBS_DRIVER_ID, RDMA_DRIVER_RXE);
    }
    mnl_attr_put_u64(reply, RDMA_NLDEV_ATTR_CHARDEV, nic ? uverbs_number(nic) : UCMA_NUMBER);
    mnl_attr_put_u64(reply, RDMA_NLDEV_ATTR_CHARDEV_ABI, nic ? RXE_ABI : UCMA_ABI);
    mnl_attr_put_strz(reply, RDMA_NLDEV_ATTR_CHARDEV_NAME, name);
    netlink_reply_send(exchange);
    return 0;
}

/* Counters cannot be bound to QPs, so a request for those finds none. */
static void send_counters(struct netlink_exchange *exchange, const struct port *port)
{
    struct hardware_counter counter;

    if (netlink_attribute(exchange, 0, RDMA_NLDEV_ATTR_STAT_RES, MNL_TYPE_U32))
        return;

    struct nlmsghdr *reply = nldev_reply_about(exchange, port->nic);

    mnl_attr_put_u32(reply, RDMA_NLDEV_ATTR_PORT_INDEX, port->number);

    struct nlattr *table = mnl_attr_nest_start(reply, RDMA_NLDEV_ATTR_STAT_HWCOUNTERS);

    for (size_t i = 0; hardware_counter_at(port, i, &counter); i++) {
        struct nlattr *entry = mnl_attr_nest_start(reply, RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY);

        mnl_attr_put_strz(reply, RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY_NAME, counter.name);
        mnl_attr_put_u64(reply, RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY_VALUE, *counter.value);
        mnl_attr_nest_end(reply, entry);
    }
    mnl_attr_nest_end(reply, table);
    netlink_reply_send(exchange);
}

/* Returns 0 or a negative errno. */
static int send_about_device(struct netlink_exchange *exchange, const struct nic *nic,
                             unsigned command)
{
    if (command == RDMA_NLDEV_CMD_GET)
        send_device(exchange, nic);
    else if (command == RDMA_NLDEV_CMD_RES_GET)
        resources_send_summary(exchange, nic);
    else
        return resources_send(exchange, nic, command);
    return 0;
}

int rdma_netlink(struct netlink_exchange *exchange)
{
    const struct node *node = exchange->socket->host->node;
    const struct nlattr *index =
        netlink_attribute(exchange, 0, RDMA_NLDEV_ATTR_DEV_INDEX, MNL_TYPE_U32);
    const struct nlattr *number =
        netlink_attribute(exchange, 0, RDMA_NLDEV_ATTR_PORT_INDEX, MNL_TYPE_U32);
    unsigned command = RDMA_NL_GET_OP(exchange->request->nlmsg_type);

    if (index && mnl_attr_get_u32(index) >= node->setup.devices)
        return -EINVAL;

    const struct nic *only = index ? &node->nics[mnl_attr_get_u32(index)] : NULL;

    if (command == RDMA_NLDEV_CMD_GET_CHARDEV)
        return send_character_device(exchange, only);
    if (command == RDMA_NLDEV_CMD_SYS_GET) {
        mnl_attr_put_u8(netlink_reply_begin(exchange, exchange->request->nlmsg_type),
                        RDMA_NLDEV_SYS_ATTR_COPY_ON_FORK, !node->setup.lacks_copy_on_fork);
        netlink_reply_send(exchange);
        return 0;
    }
    if (!exchange->dump && command == RDMA_NLDEV_CMD_STAT_GET &&
        netlink_attribute(exchange, 0, RDMA_NLDEV_ATTR_STAT_RES, MNL_TYPE_U32))
        return (int)unsupported(exchange->thread, EOPNOTSUPP, "counters that are bound to QPs");

    bool per_port = command == RDMA_NLDEV_CMD_PORT_GET || command == RDMA_NLDEV_CMD_STAT_GET;
    int error = 0;

    for (const struct port *port = node->ports; !error && port < node->ports + node->port_count;
         port++) {
        if (port->nic->removed || (only && port->nic != only))
            continue;
        if (!per_port && port->number == 1)
            error = send_about_device(exchange, port->nic, command);
        else if (per_port && (!number || mnl_attr_get_u32(number) == port->number))
            (command == RDMA_NLDEV_CMD_PORT_GET ? send_port : send_counters)(exchange, port);
    }
    return error;
}
