/* What sockets of every kind share. */
#include "sim/kernel/socket.h"
#include "sim/kernel/readiness.h"

#include <linux/netlink.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

struct socket *socket_create(struct host *host, int family, int type, int protocol)
{
    struct socket *socket = NEW(struct socket);

    *socket = (struct socket){.host = host,
                              .family = family,
                              .type = type,
                              .protocol = protocol,
                              .options = default_socket_options(),
                              .local.address = wildcard_address(family),
                              .liveness.stalled_ns = NEVER};
    TAILQ_INIT(&socket->input);
    TAILQ_INIT(&socket->accepted);
    if (family == AF_NETLINK)
        file_init(&socket->file, host->run, &netlink_ops, -1);
    else if (type == SOCK_STREAM)
        file_init_stream(&socket->file, host->run, &tcp_ops);
    else
        file_init_datagram(&socket->file, host->run, &udp_ops);
    map_put(&host->run->kernel->sockets, socket->file.id, socket);
    return socket;
}

void socket_free(struct file *file)
{
    struct socket *socket = (struct socket *)file;

    TAILQ_DRAIN (segment, &socket->input, link)
        free(segment);
    port_release(socket);
    map_remove(&file->run->kernel->sockets, file->id);
    free(socket);
}

struct socket *socket_with_id(const struct run *run, uint32_t id)
{
    return map_get(&run->kernel->sockets, id);
}

struct socket *call_socket(struct thread *thread)
{
    struct file *file = call_file(thread);

    return file && file->ops->is_socket ? (struct socket *)file : NULL;
}

long socket_wait(struct socket *socket, struct thread *thread, int flags, bool sending)
{
    thread->kernel->deadline_ns =
        time_after(thread->kernel->began_ns, socket->options.timeouts_ns[sending]);

    long result = file_wait(&socket->file, thread, flags);

    return result == -EAGAIN && thread->kernel->bytes_done ? (long)thread->kernel->bytes_done
                                                           : result;
}

long socket_take_error(struct socket *socket)
{
    int error = socket->error;

    socket->error = 0;
    if (error)
        file_changed(&socket->file, false);
    return -error;
}

struct segment *segment_create(size_t length)
{
    struct segment *segment = xzalloc(sizeof(*segment) + length);

    segment->length = length;
    return segment;
}

void socket_queue(struct socket *socket, struct segment *segment)
{
    TAILQ_INSERT_TAIL(&socket->input, segment, link);
    socket->input_bytes += segment->length;
    file_changed(&socket->file, true);
    host_wake_pollers(socket->host);
}

void socket_drop_first(struct socket *socket)
{
    struct segment *segment = TAILQ_FIRST(&socket->input);

    TAILQ_REMOVE(&socket->input, segment, link);
    socket->input_bytes -= segment->length - segment->taken;
    free(segment);
    file_changed(&socket->file, false);
}

long socket_ioctl(struct file *file, struct thread *thread, unsigned request, uint64_t argument)
{
    const struct socket *socket = (struct socket *)file;
    const struct segment *first = TAILQ_FIRST(&socket->input);
    bool is_tcp = file->ops == &tcp_ops;
    int value = 0;

    if (request == SIOCINQ)
        value = (int)(is_tcp || !first ? socket->input_bytes : first->length);
    else if (request == SIOCOUTQ || request == SIOCOUTQNSD)
        value = is_tcp ? (int)tcp_unacknowledged_bytes(socket) : 0;
    else if (request == SIOCATMARK)
        value = first && first->urgent;
    else if (_IOC_TYPE(request) == SOCK_IOC_TYPE || request == FIOASYNC)
        return unsupported(thread, ENOTTY, "ioctl 0x%x on a socket", request);
    else
        return -ENOTTY;
    return socket->state == SOCKET_LISTENING ? -EINVAL : POKE(thread, argument, value);
}

long give_address(struct thread *thread, uint64_t address, uint64_t length_address,
                  const void *bytes, socklen_t length)
{
    socklen_t room;

    if (!address)
        return 0;
    if (PEEK(thread, length_address, room))
        return -EFAULT;
    if ((int)room < 0)
        return -EINVAL;
    if (poke(thread->process, address, bytes, MIN(room, length)))
        return -EFAULT;
    return POKE(thread, length_address, length);
}

long sys_socket(struct thread *thread, const uint64_t *args)
{
    int family = (int)args[0], protocol = (int)args[2];
    int type = (int)args[1] & ~(SOCK_CLOEXEC | SOCK_NONBLOCK);
    int usual = type == SOCK_STREAM ? IPPROTO_TCP : IPPROTO_UDP;

    if (type < 0 || type > SOCK_PACKET)
        return -EINVAL;
    if (family == AF_NETLINK) {
        if (type != SOCK_RAW && type != SOCK_DGRAM)
            return -ESOCKTNOSUPPORT;
        if (protocol != NETLINK_ROUTE &&
            protocol != run_of(thread)->kernel->driver->netlink_protocol)
            return unsupported(thread, EPROTONOSUPPORT, "netlink protocol %d", protocol);
    } else if (family != AF_INET && family != AF_INET6) {
        return unsupported(thread, EAFNOSUPPORT, "sockets of address family %d", family);
    } else if ((type != SOCK_STREAM && type != SOCK_DGRAM) || (protocol && protocol != usual)) {
        return unsupported(thread, EPROTONOSUPPORT, "IP sockets of type %d, protocol %d", type,
                           protocol);
    }

    struct socket *socket =
        socket_create(host_of(thread), family, type, family == AF_NETLINK ? protocol : usual);

    return file_give(thread, &socket->file, (int)args[1], 0);
}

enum { NO_FAMILY = 1 }; /* to connect(), this means to dissolve the association */

static int read_argument(struct thread *thread, const struct socket *socket, const uint64_t *args,
                         struct endpoint *endpoint)
{
    struct sockaddr_storage address = {0};
    socklen_t length = (socklen_t)args[2];

    if (length > sizeof(address))
        return -EINVAL;
    if (peek(thread->process, args[1], &address, length))
        return -EFAULT;
    /* Linux lets old programs leave the family out of a wildcard. */
    if (address.ss_family == AF_UNSPEC && thread->request.syscall == SYS_bind)
        address.ss_family = AF_INET;
    if (address.ss_family == AF_UNSPEC)
        return NO_FAMILY;
    if (address.ss_family != socket->family &&
        (socket->family != AF_INET6 || socket->type != SOCK_DGRAM))
        return -EAFNOSUPPORT;
    return endpoint_read(&address, length, endpoint);
}

static long bind_netlink(struct thread *thread, const uint64_t *args)
{
    struct sockaddr_nl name;

    if (PEEK(thread, args[1], name))
        return -EFAULT;
    return name.nl_groups ? unsupported(thread, 0, "netlink notifications") : 0;
}

long sys_bind(struct thread *thread, const uint64_t *args)
{
    struct socket *socket = call_socket(thread);
    struct endpoint local;

    if (!socket)
        return -ENOTSOCK;
    if (socket->family == AF_NETLINK)
        return bind_netlink(thread, args);
    return read_argument(thread, socket, args, &local) ?: port_bind(socket, local);
}

long sys_connect(struct thread *thread, const uint64_t *args)
{
    struct socket *socket = call_socket(thread);
    struct endpoint peer;
    struct host *host;

    if (!socket)
        return -ENOTSOCK;
    if (socket->family == AF_NETLINK)
        return 0;

    int error = read_argument(thread, socket, args, &peer);

    if (error < 0)
        return error;
    if (socket->type == SOCK_STREAM)
        return error == NO_FAMILY ? unsupported(thread, EAFNOSUPPORT, "AF_UNSPEC on a TCP socket")
                                  : tcp_connect(socket, thread, peer);
    socket->state = SOCKET_NEW;
    if (socket->routed)
        socket->local.address = wildcard_address(socket->family);
    if (error == NO_FAMILY) {
        if (!socket->chose_port) {
            port_release(socket);
            socket->local.port = 0;
        }
        return 0;
    }
    socket->routed = address_is_any(&socket->local.address);
    if ((error = ip_route(socket, thread, &peer, &socket->local, &host)))
        return error;
    socket->peer = peer;
    socket->state = SOCKET_CONNECTED;
    return 0;
}

long sys_name(struct thread *thread, const uint64_t *args)
{
    const struct socket *socket = call_socket(thread);
    bool own = thread->request.syscall == SYS_getsockname;
    struct sockaddr_storage address;

    if (!socket)
        return -ENOTSOCK;
    if (socket->family == AF_NETLINK) {
        struct sockaddr_nl name = {.nl_family = AF_NETLINK, .nl_pid = own ? socket->file.id : 0};

        return give_address(thread, args[1], args[2], &name, sizeof(name));
    }
    if (!own && (socket->state != SOCKET_CONNECTED || (socket->got_fin && socket->output_ended)))
        return -ENOTCONN;
    return give_address(
        thread, args[1], args[2], &address,
        endpoint_write(own ? socket->local : socket->peer, socket->family, &address));
}
