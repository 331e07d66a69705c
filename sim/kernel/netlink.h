/* Netlink requests and their replies, for the route and RDMA families. */
#ifndef SIM_KERNEL_NETLINK_H
#define SIM_KERNEL_NETLINK_H

#include <libmnl/libmnl.h>

#include "sim/kernel/socket.h"

struct exchange {
    struct socket *socket;
    struct thread *thread;
    const struct nlmsghdr *request;
    bool dump;
    _Alignas(struct nlmsghdr) char buffer[1024];
};

struct nlmsghdr *reply_begin(struct exchange *exchange, unsigned type);
void reply_send(struct exchange *exchange);

/* The request's attribute of that type, after a fixed header of that size; or NULL. */
const struct nlattr *request_attribute(const struct exchange *exchange, size_t header_bytes,
                                       unsigned type, enum mnl_attr_data_type form);

/* Both return 0 or a negative errno. */
int route_netlink(struct exchange *exchange);
int rdma_netlink(struct exchange *exchange);

#endif
