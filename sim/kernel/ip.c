/*
 * Addresses, routes and delivery between hosts, for TCP and UDP.
 *
 * A path is closed by a partition, a lost host, or a port that is down. A datagram is then lost. A
 * TCP segment is held by its sender until the path opens, which stands for its retransmissions.
 *
 * The address that a host's name resolves to also stands for the management network, which real
 * clusters have beside their rails. Every host reaches it, and only a fault on the whole host
 * closes it.
 */
#include <arpa/inet.h>

#include "sim/core/choices.h"
#include "sim/core/happens_before.h"
#include "sim/core/rules.h"
#include "sim/fabric/route.h"
#include "sim/kernel/interfaces.h"
#include "sim/kernel/socket.h"

/* The time through both kernels' network stacks, which is why RDMA usually arrives first. */
#define STACK_DELAY_NS (20 * MICROSECOND)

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

struct in6_addr wildcard_address(int family)
{
    return family == AF_INET ? mapped_address(INADDR_ANY) : in6addr_any;
}

int interface_with_address(const struct host *host, const struct in6_addr *address)
{
    const struct port *port = port_with_address(host->node->fabric, address);

    if (address_is_loopback(address))
        return LOOPBACK_INTERFACE;
    return port && port->nic->node == host->node ? FIRST_INTERFACE + (int)port->index : 0;
}

int ip_path_mtu(const struct socket *socket)
{
    struct interface interface = {0};

    interface_at(socket->host, interface_with_address(socket->host, &socket->local.address),
                 &interface);
    return (int)MIN(interface.mtu, UINT16_MAX);
}

static bool is_broadcast(const struct host *host, const struct in6_addr *address)
{
    FOR_INTERFACES (interface, host)
        if (IN6_IS_ADDR_V4MAPPED(address) &&
            (address->s6_addr32[3] == INADDR_BROADCAST ||
             address->s6_addr32[3] ==
                 (interface.addresses[0].address.s6_addr32[3] | ~interface_netmask(&interface))))
            return true;
    return false;
}

static int refuse_route(const struct socket *socket, struct thread *thread,
                        const struct in6_addr *address)
{
    bool broadcast = is_broadcast(socket->host, address);

    if (socket->type == SOCK_STREAM || !(broadcast || address_is_multicast(address)))
        return -ENETUNREACH;
    if (broadcast && !socket->options.broadcasts)
        return -EACCES;
    return (int)unsupported(thread, ENETUNREACH, "IP %s on a socket",
                            broadcast ? "broadcast" : "multicast");
}

/* Finds the host behind `to`, and the socket's own address for that route. */
int ip_route(struct socket *socket, struct thread *thread, struct endpoint *to,
             struct endpoint *from, struct host **host)
{
    const struct node *node = socket->host->node;
    const struct port *end = port_with_address(node->fabric, &to->address);

    if (address_is_any(&to->address))
        to->address = IN6_IS_ADDR_V4MAPPED(&to->address) ? mapped_address(htonl(INADDR_LOOPBACK))
                                                         : in6addr_loopback;
    if (socket->options.ipv6_only && IN6_IS_ADDR_V4MAPPED(&to->address))
        return -ENETUNREACH;
    if (!end && !address_is_loopback(&to->address))
        return refuse_route(socket, thread, &to->address);
    *host = end ? run_host(socket->host->run, end->nic->node->number) : socket->host;

    const struct port *port = end && end != end->nic->node->main_port
                                  ? route_choose_port(node, &to->address)
                                  : node->main_port;

    if (!port)
        return -ENETUNREACH;

    int error = port_bind_implicitly(socket);

    if (socket->options.interface >= FIRST_INTERFACE)
        port = &node->ports[socket->options.interface - FIRST_INTERFACE];
    *from = socket->local;
    if (address_is_any(&from->address) && end)
        from->address = port_source_for(port, &to->address);
    else if (address_is_any(&from->address))
        from->address = IN6_IS_ADDR_V4MAPPED(&to->address) ? mapped_address(htonl(INADDR_LOOPBACK))
                                                           : to->address;
    return error;
}

static const struct port *port_of(const struct host *host, const struct endpoint *endpoint)
{
    return port_with_address(host->node->fabric, &endpoint->address) ?: host->node->main_port;
}

static struct link_end link_end_of(const struct port *port)
{
    const struct node *node = port->nic->node;

    if (port == node->main_port)
        return (struct link_end){.host = node->number};
    return (struct link_end){node->number, port->nic->index + 1, port->number};
}

/* When partitions and lost hosts next let the segment pass. */
static uint64_t reachable_ns(const struct segment *segment)
{
    return rules_path_opens_at(segment->from_host->run,
                               link_end_of(port_of(segment->from_host, &segment->source)),
                               link_end_of(port_of(segment->to_host, &segment->destination)));
}

static bool path_is_open(const struct segment *segment)
{
    const struct host *from = segment->from_host, *to = segment->to_host;

    return from == to || (port_of(from, &segment->source)->link.carries_ip &&
                          port_of(to, &segment->destination)->link.carries_ip &&
                          reachable_ns(segment) <= now(from->run));
}

/* Both directions must be open. */
bool ip_reaches_peer(const struct socket *socket)
{
    const struct segment out = {.from_host = socket->host,
                                .to_host = socket->peer_host,
                                .source = socket->local,
                                .destination = socket->peer};
    const struct segment back = {.from_host = out.to_host,
                                 .to_host = out.from_host,
                                 .source = out.destination,
                                 .destination = out.source};

    return path_is_open(&out) && path_is_open(&back);
}

static void check_paths(struct timer *timer);

static void check_paths_by(struct run *run, uint64_t due_ns)
{
    struct timer *timer = &run->kernel->paths_timer;

    timer->fire = check_paths;
    if (!timer_armed(timer) || due_ns < timer->due_ns)
        timer_arm(&run->timeline, timer, due_ns);
}

static void hold(struct segment *segment)
{
    struct host *host = segment->from_host;
    struct socket *socket = socket_with_id(host->run, segment->from_socket);

    if (segment->kind == SEGMENT_DATAGRAM || host->lost) {
        free(segment);
        return;
    }
    uint64_t open_ns = reachable_ns(segment);

    if (open_ns > now(host->run))
        check_paths_by(host->run, open_ns);
    segment->time_ns = now(host->run);
    TAILQ_INSERT_TAIL(&host->kernel->held_segments, segment, link);
    if (socket) {
        socket->held_segments++;
        socket->held_bytes += segment->length;
        tcp_set_timer(socket);
    }
}

/* Returns its socket, or NULL if that has been closed. */
static struct socket *stop_holding(struct segment *segment)
{
    struct socket *socket = socket_with_id(segment->from_host->run, segment->from_socket);

    TAILQ_REMOVE(&segment->from_host->kernel->held_segments, segment, link);
    if (socket) {
        assert(socket->held_segments);
        socket->held_segments--;
        socket->held_bytes -= segment->length;
        file_changed(&socket->file, false);
    }
    return socket;
}

void ip_drop_held(struct socket *socket)
{
    TAILQ_FOREACH_SAFE (segment, &socket->host->kernel->held_segments, link) {
        if (segment->from_socket == socket->file.id) {
            stop_holding(segment);
            free(segment);
        }
    }
}

static void arrive(struct timer *timer)
{
    struct segment *segment = CONTAINER_OF(timer, struct segment, arrival);

    if (segment->to_host->lost) {
        hold(segment);
        return;
    }
    segment->time_ns = now(segment->to_host->run);
    cpu_receive(segment->to_host, segment->sent);
    node_flush_deferred(segment->to_host->node);
    host_wake_pollers(segment->to_host);
    if (segment->kind == SEGMENT_DATAGRAM)
        udp_arrive(segment);
    else
        tcp_arrive(segment);
}

/* Within a host, Linux delivers a segment before the call that sent it returns. */
uint64_t ip_delay_ns(const struct host *from, const struct host *to)
{
    return from == to ? 0 : STACK_DELAY_NS + from->node->main_port->setup->delay_ns;
}

static void launch(struct socket *socket, struct segment *segment)
{
    struct host *host = segment->from_host;
    struct run *run = host->run;
    uint64_t due_ns = now(run);

    if (host != segment->to_host) {
        /* What a closed socket left behind must stay in order too. */
        uint64_t *last_ns = socket ? &socket->last_arrival_ns : &host->kernel->last_arrival_ns;
        const struct port *port = port_of(host, &segment->source);
        uint64_t megabits = MIN(port->link.megabits,
                                port_of(segment->to_host, &segment->destination)->link.megabits);

        due_ns += STACK_DELAY_NS + port->setup->delay_ns;
        due_ns += choose(host, CHOICE_IP, segment->kind, run->config->max_delay_ns);
        due_ns = *last_ns = MAX(*last_ns, due_ns) + segment->length * 8 * MICROSECOND / megabits;
    }
    segment->arrival.fire = arrive;
    timer_arm(&run->timeline, &segment->arrival, due_ns);
}

void ip_send(struct socket *socket, struct segment *segment)
{
    segment->sent = cpu_send(segment->from_host);
    if (socket)
        segment->from_socket = socket->file.id;
    if (path_is_open(segment) && !(socket && socket->held_segments))
        launch(socket, segment);
    else
        hold(segment);
}

void ip_respond(const struct segment *segment, struct socket *from, enum segment_kind kind)
{
    struct segment *response = segment_create(0);

    response->kind = kind;
    response->from_host = segment->to_host;
    response->to_host = segment->from_host;
    response->to_socket = segment->from_socket;
    response->source = segment->destination;
    response->destination = segment->source;
    ip_send(from, response);
}

static void release_held(struct host *host)
{
    TAILQ_FOREACH_SAFE (segment, &host->kernel->held_segments, link) {
        if (!host->lost && !path_is_open(segment))
            continue;

        struct socket *socket = stop_holding(segment);

        if (host->lost ||
            (!socket && now(host->run) - segment->time_ns > RETRANSMISSION_TIMEOUT_NS))
            free(segment);
        else
            launch(socket, segment);
    }
}

static void check_paths(struct timer *timer)
{
    struct socket *socket;

    EACH_HOST (host, CONTAINER_OF(timer, struct kernel, paths_timer)->run) {
        release_held(host);
        TAILQ_FOREACH (socket, &host->kernel->bound_sockets, link)
            if (socket->type == SOCK_STREAM)
                tcp_set_timer(socket);
    }
}

/* Through a timer, so that the caller may go on changing things at this instant. */
void ip_paths_changed(struct run *run)
{
    check_paths_by(run, now(run));
}
