/* Addresses, ports and delivery between hosts, for TCP and UDP. */
#include <arpa/inet.h>

#include "sim/core/choices.h"
#include "sim/core/rules.h"
#include "sim/kernel/interfaces.h"
#include "sim/kernel/socket.h"

enum {
    FIRST_EPHEMERAL_PORT = 32768, /* Linux's default ip_local_port_range */
    EPHEMERAL_PORTS = 28232,
    HOST_PORT_STRIDE = 2003, /* each host starts elsewhere in it, so their ports are seldom equal */
};

/* The time through both kernels' network stacks, which is why RDMA usually arrives first. */
#define STACK_DELAY_NS (20 * MICROSECOND)
#define LOOPBACK_DELAY_NS (5 * MICROSECOND)

int endpoint_read(const struct sockaddr_storage *address, socklen_t length,
                  struct endpoint *endpoint)
{
    const struct sockaddr_in *v4 = (const struct sockaddr_in *)address;
    const struct sockaddr_in6 *v6 = (const struct sockaddr_in6 *)address;

    if (address->ss_family != AF_INET && address->ss_family != AF_INET6)
        return -EAFNOSUPPORT;
    if (length < (address->ss_family == AF_INET ? sizeof(*v4)
                                                : offsetof(struct sockaddr_in6, sin6_scope_id)))
        return -EINVAL;
    endpoint->address =
        address->ss_family == AF_INET ? mapped_address(v4->sin_addr.s_addr) : v6->sin6_addr;
    endpoint->port = ntohs(v4->sin_port);
    return 0;
}

socklen_t endpoint_write(struct endpoint endpoint, int family, struct sockaddr_storage *address)
{
    struct sockaddr_in v4 = {AF_INET, htons(endpoint.port), {endpoint.address.s6_addr32[3]}};
    struct sockaddr_in6 v6 = {AF_INET6, htons(endpoint.port), 0, endpoint.address,
                              IN6_IS_ADDR_LINKLOCAL(&endpoint.address) ? FIRST_INTERFACE : 0};

    memcpy(address, family == AF_INET ? (void *)&v4 : &v6,
           family == AF_INET ? sizeof(v4) : sizeof(v6));
    return family == AF_INET ? sizeof(v4) : sizeof(v6);
}

static bool covers(const struct socket *socket, const struct in6_addr *own,
                   const struct in6_addr *address)
{
    if (!address_is_any(own))
        return IN6_ARE_ADDR_EQUAL(own, address);
    if (IN6_IS_ADDR_V4MAPPED(own))
        return IN6_IS_ADDR_V4MAPPED(address);
    return !IN6_IS_ADDR_V4MAPPED(address) || !socket_option(socket, IPPROTO_IPV6, IPV6_V6ONLY);
}

static bool both_set(const struct socket *a, const struct socket *b, int name)
{
    return socket_option(a, SOL_SOCKET, name) && socket_option(b, SOL_SOCKET, name);
}

static bool is_taken(const struct socket *socket, struct endpoint wanted, bool may_share)
{
    const struct socket *other;

    TAILQ_FOREACH (other, &socket->host->kernel->bound_sockets, link) {
        if (other->type != socket->type || other->local.port != wanted.port ||
            !(covers(other, &other->local.address, &wanted.address) ||
              covers(socket, &wanted.address, &other->local.address)))
            continue;
        if (!may_share ||
            !(both_set(socket, other, SO_REUSEPORT) ||
              (both_set(socket, other, SO_REUSEADDR) && other->state != SOCKET_LISTENING)))
            return true;
    }
    return false;
}

int ip_bind(struct socket *socket, struct endpoint local)
{
    struct kernel_host *own = socket->host->kernel;
    const struct port *port = port_with_address(socket->host->node->fabric, &local.address);
    bool chosen = local.port;

    if (socket->holds_port || socket->state == SOCKET_CONNECTED)
        return -EINVAL;
    if (!address_is_any(&local.address) && !address_is_loopback(&local.address) &&
        (!port || port->nic->node != socket->host->node))
        return -EADDRNOTAVAIL;
    for (unsigned tries = 0; !local.port || is_taken(socket, local, chosen); tries++) {
        if (chosen || tries == EPHEMERAL_PORTS)
            return -EADDRINUSE;
        local.port = (uint16_t)(FIRST_EPHEMERAL_PORT + (socket->host->number * HOST_PORT_STRIDE +
                                                        own->next_ephemeral_port++) %
                                                           EPHEMERAL_PORTS);
    }
    socket->local = local;
    socket->holds_port = true;
    TAILQ_INSERT_TAIL(&own->bound_sockets, socket, link);
    return 0;
}

void ip_forget(struct socket *socket)
{
    if (socket->holds_port)
        TAILQ_REMOVE(&socket->host->kernel->bound_sockets, socket, link);
}

/* Finds the host behind `to`, and the socket's own address for that route. */
int ip_route(struct socket *socket, struct endpoint *to, struct endpoint *from, struct host **host)
{
    const struct node *node = socket->host->node;
    const struct port *end = port_with_address(node->fabric, &to->address);

    if (address_is_any(&to->address))
        to->address = IN6_IS_ADDR_V4MAPPED(&to->address) ? mapped_address(htonl(INADDR_LOOPBACK))
                                                         : in6addr_loopback;
    if (!end && !address_is_loopback(&to->address))
        return -ENETUNREACH;
    *host = end ? run_host(socket->host->run, end->nic->node->number) : socket->host;

    int error = socket->holds_port ? 0 : ip_bind(socket, socket->local);

    *from = socket->local;
    if (address_is_any(&from->address))
        from->address =
            end ? port_source_for(&node->ports[end->index < node->port_count ? end->index : 0],
                                  &to->address)
                : to->address;
    return error;
}

/* An exact address is preferred to a wildcard. */
struct socket *ip_receiver(const struct segment *segment, int type)
{
    struct socket *socket, *best = NULL;

    TAILQ_FOREACH (socket, &segment->to_host->kernel->bound_sockets, link) {
        bool open = type == SOCK_STREAM
                        ? socket->state == SOCKET_LISTENING
                        : socket->state != SOCKET_CONNECTED ||
                              (socket->peer.port == segment->source.port &&
                               IN6_ARE_ADDR_EQUAL(&socket->peer.address, &segment->source.address));

        if (socket->type == type && open && socket->local.port == segment->destination.port &&
            covers(socket, &socket->local.address, &segment->destination.address) &&
            (!best || address_is_any(&best->local.address)))
            best = socket;
    }
    return best;
}

static void arrive(struct timer *timer)
{
    struct segment *segment = CONTAINER_OF(timer, struct segment, arrival);

    node_flush_deferred(segment->to_host->node);
    host_wake_pollers(segment->to_host);
    if (segment->kind == SEGMENT_DATAGRAM)
        udp_arrive(segment);
    else
        tcp_arrive(segment);
}

void ip_send(struct socket *socket, struct segment *segment)
{
    struct run *run = segment->from_host->run;
    const struct host_setup *setup = &segment->from_host->node->setup;
    uint64_t due_ns = now(run) + LOOPBACK_DELAY_NS;

    if (segment->from_host != segment->to_host)
        due_ns = now(run) + STACK_DELAY_NS + setup->delay_ns +
                 choose(segment->from_host, CHOICE_IP, segment->kind, run->config->max_delay_ns);
    if (socket) {
        uint64_t sending_ns = segment->length * 8 * MICROSECOND / setup->megabits;

        due_ns = socket->last_arrival_ns = MAX(socket->last_arrival_ns, due_ns) + sending_ns;
        segment->from_socket = socket->file.id;
    }
    /* TCP would retransmit it until the partition ends. */
    uint64_t open_ns =
        rules_reachable_at(run, segment->from_host->number, segment->to_host->number);

    if (open_ns == NEVER || (open_ns > now(run) && segment->kind == SEGMENT_DATAGRAM)) {
        free(segment);
        return;
    }
    segment->arrival.fire = arrive;
    timer_arm(&run->timeline, &segment->arrival, MAX(due_ns, open_ns));
}

void ip_respond(const struct segment *segment, struct socket *from, enum segment_kind kind)
{
    struct segment *response = segment_create(0);

    response->kind = kind;
    response->from_host = segment->to_host;
    response->to_host = segment->from_host;
    response->to_socket = segment->from_socket;
    ip_send(from, response);
}
