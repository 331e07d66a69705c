/* UDP between simulated hosts, and reading datagrams of any kind. */
#include <linux/netlink.h>

#include "sim/kernel/socket.h"

enum {
    MAX_DATAGRAM_BYTES = 65507, /* what fits in an IPv4 packet */
    QUEUE_BYTES = 4 << 20,      /* bounds the memory for a socket that nobody reads */
};

void udp_arrive(struct segment *segment)
{
    struct socket *socket = port_receiver(segment, SOCK_DGRAM);
    struct socket *sender = socket_with_id(segment->to_host->run, segment->from_socket);

    if (socket && socket->input_bytes < QUEUE_BYTES) {
        socket_queue(socket, segment);
        return;
    }
    /* As from an ICMP port-unreachable, which only a connected socket hears of. */
    if (!socket && sender && sender->state == SOCKET_CONNECTED) {
        sender->error = ECONNREFUSED;
        file_changed(&sender->file, true);
        host_wake_pollers(sender->host);
    }
    free(segment);
}

long datagram_read(struct file *file, struct io *io)
{
    struct socket *socket = (struct socket *)file;
    const struct segment *segment = TAILQ_FIRST(&socket->input);

    if (io->flags & MSG_ERRQUEUE)
        return -EAGAIN;
    if (socket->error)
        return socket_take_error(socket);
    if (!segment && socket->input_ended)
        return file_would_block(file, io->flags) ? 0 : -EAGAIN;
    if (!segment)
        return socket_wait(socket, io->thread, io->flags, false);

    size_t length = MIN(segment->length, io->bytes);
    long result = io_give(io, 0, segment->data, length)
                      ?: (long)(io->flags & MSG_TRUNC ? segment->length : length);

    io->result_flags = length < segment->length ? MSG_TRUNC : 0;
    io->address.ss_family = AF_NETLINK;
    io->address_bytes = socket->family == AF_NETLINK
                            ? sizeof(struct sockaddr_nl)
                            : endpoint_write(segment->source, socket->family, &io->address);
    ancillary_give(socket, segment, io);
    if (!(io->flags & MSG_PEEK))
        socket_drop_first(socket);
    return result;
}

static long udp_write(struct file *file, struct io *io)
{
    struct socket *socket = (struct socket *)file;
    struct endpoint to = socket->peer, from;
    struct host *host;
    long error = socket_take_error(socket);

    if (io->flags & MSG_OOB)
        return -EOPNOTSUPP;
    if (io->flags & MSG_MORE)
        return unsupported(io->thread, EOPNOTSUPP, "MSG_MORE on a UDP socket");
    if (!io->address_bytes && socket->state != SOCKET_CONNECTED)
        return -EDESTADDRREQ;
    if (io->bytes > MAX_DATAGRAM_BYTES)
        return -EMSGSIZE;
    if (error ||
        (io->address_bytes && (error = endpoint_read(&io->address, io->address_bytes, &to))) ||
        (error = ip_route(socket, io->thread, &to, &from, &host)))
        return error;

    if (!to.port || socket->output_ended)
        return to.port ? -EPIPE : -EINVAL;

    struct segment *segment = segment_create(io->bytes);

    segment->kind = SEGMENT_DATAGRAM;
    segment->from_host = socket->host;
    segment->to_host = host;
    segment->source = from;
    segment->destination = to;
    segment->tos = (uint8_t)socket->options.tos;
    segment->ttl = (uint8_t)socket->options.ttl;
    if ((error = io_take(io, 0, segment->data, io->bytes) ?: ancillary_take(socket, io, segment))) {
        free(segment);
        return error;
    }
    ip_send(socket, segment);
    return (long)io->bytes;
}

unsigned datagram_readiness(const struct file *file)
{
    const struct socket *socket = (const struct socket *)file;

    return POLLOUT | (!TAILQ_EMPTY(&socket->input) || socket->input_ended ? POLLIN : 0) |
           (socket->error ? POLLERR : 0);
}

const struct file_ops udp_ops = {"a UDP socket",     datagram_read, udp_write, socket_ioctl,
                                 datagram_readiness, socket_free,   true};
