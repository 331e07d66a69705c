/*
 * Netlink requests and their replies, for the route family and the driver's. A request is served
 * during the write that sends it, so its replies can be read at once.
 */
#ifndef SIM_KERNEL_NETLINK_H
#define SIM_KERNEL_NETLINK_H

#include <libmnl/libmnl.h>

#include "sim/kernel/socket.h"

struct netlink_exchange {
    struct socket *socket;
    struct thread *thread;
    const struct nlmsghdr *request;
    bool dump;
    _Alignas(struct nlmsghdr) char buffer[2048];
};

/* A reply is built in the exchange's buffer, and then queued on its socket. */
struct nlmsghdr *netlink_reply_begin(struct netlink_exchange *exchange, unsigned type);
void netlink_reply_send(struct netlink_exchange *exchange);

/* The request's attribute of that type, after a fixed header of that size; or NULL. */
const struct nlattr *netlink_attribute(const struct netlink_exchange *exchange, size_t header_bytes,
                                       unsigned type, enum mnl_attr_data_type form);

int route_netlink(struct netlink_exchange *exchange); /* returns 0 or a negative errno */

#endif
