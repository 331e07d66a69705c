/* TCP between simulated hosts: ordered, lossless, and with Linux's ways of ending. */
#include <fcntl.h>
#include <sys/syscall.h>

#include "sim/kernel/socket.h"

/* What the two kernels' buffers would hold between them. */
enum { WINDOW_BYTES = 2 << 20 };

static void transmit(struct socket *socket, struct segment *segment, enum segment_kind kind)
{
    segment->kind = kind;
    segment->from_host = socket->host;
    segment->to_host = socket->peer_host;
    segment->to_socket = socket->peer_socket;
    segment->source = socket->local;
    segment->destination = socket->peer;
    ip_send(socket, segment);
}

long tcp_connect(struct socket *socket, struct thread *thread, struct endpoint peer)
{
    bool began = socket->state == SOCKET_NEW && !thread->kernel->again;

    if (began) {
        int error = ip_route(socket, &peer, &socket->local, &socket->peer_host);

        if (error)
            return error;
        socket->peer = peer;
        socket->state = SOCKET_CONNECTING;
        socket->reported_connected = false;
        transmit(socket, segment_create(0), SEGMENT_SYN);
        file_changed(&socket->file, false);
    }
    if (socket->state == SOCKET_CONNECTING) {
        long result = socket_wait(socket, thread, 0, true);

        return result != -EAGAIN ? result : (began ? -EINPROGRESS : -EALREADY);
    }
    if (socket->state == SOCKET_CLOSED && !socket->peer_socket) {
        socket->state = SOCKET_NEW;
        socket->input_ended = socket->output_ended = false;
        file_changed(&socket->file, false);
        return socket_take_error(socket) ?: -ECONNABORTED;
    }
    if (socket->reported_connected || socket->state == SOCKET_LISTENING)
        return -EISCONN;
    socket->reported_connected = true;
    return 0;
}

long sys_listen(struct thread *thread, const uint64_t *args)
{
    struct socket *socket = call_socket(thread);

    if (!socket || socket->file.ops != &tcp_ops)
        return socket ? -EOPNOTSUPP : -ENOTSOCK;
    if (socket->state > SOCKET_LISTENING)
        return -EINVAL;

    int error = socket->holds_port ? 0 : ip_bind(socket, socket->local);

    socket->state = error ? SOCKET_NEW : SOCKET_LISTENING;
    file_changed(&socket->file, false);
    return error;
}

long sys_accept(struct thread *thread, const uint64_t *args)
{
    struct socket *listener = call_socket(thread);
    struct sockaddr_storage address;

    if (!listener || listener->state != SOCKET_LISTENING)
        return listener ? -EINVAL : -ENOTSOCK;

    struct socket *socket = TAILQ_FIRST(&listener->accepted);

    if (!socket)
        return socket_wait(listener, thread, 0, false);
    if (give_address(thread, args[1], args[2], &address,
                     endpoint_write(socket->peer, socket->family, &address)))
        return -EFAULT;
    TAILQ_REMOVE(&listener->accepted, socket, in_accepted);
    file_changed(&listener->file, false);
    return file_give(thread, &socket->file,
                     thread->request.syscall == SYS_accept4 ? (int)args[3] : 0, 0);
}

static void take_syn(const struct segment *segment)
{
    struct socket *listener = ip_receiver(segment, SOCK_STREAM);

    if (!listener) {
        ip_respond(segment, NULL, SEGMENT_RESET);
        return;
    }

    struct socket *socket =
        socket_create(listener->host, listener->family, SOCK_STREAM, IPPROTO_TCP);

    socket->state = SOCKET_CONNECTED;
    socket->reported_connected = true;
    socket->local = segment->destination;
    socket->peer = segment->source;
    socket->peer_host = segment->from_host;
    socket->peer_socket = segment->from_socket;
    memcpy(socket->timeouts_ns, listener->timeouts_ns, sizeof(socket->timeouts_ns));
    TAILQ_INSERT_TAIL(&listener->accepted, socket, in_accepted);
    file_changed(&listener->file, true);
    ip_respond(segment, socket, SEGMENT_SYN_ACK);
}

static void take_reset(struct socket *socket)
{
    if (socket->state == SOCKET_CONNECTING)
        socket->error = ECONNREFUSED;
    else if (socket->state == SOCKET_CONNECTED)
        socket->error = socket->input_ended ? EPIPE : ECONNRESET;
    socket->state = SOCKET_CLOSED;
    socket->input_ended = socket->output_ended = true;
}

static void signal_owner(const struct socket *socket)
{
    struct process *owner = process_with_pid(socket->host->run, fcntl(socket->file.fd, F_GETOWN));

    if (owner) {
        kill(owner->pid, SIGURG);
        process_interrupt(owner);
    }
}

void tcp_arrive(struct segment *segment)
{
    struct socket *socket = socket_with_id(segment->to_host->run, segment->to_socket);

    if (segment->kind == SEGMENT_SYN) {
        take_syn(segment);
    } else if (!socket) {
        if (segment->kind == SEGMENT_DATA || segment->kind == SEGMENT_SYN_ACK)
            ip_respond(segment, NULL, SEGMENT_RESET);
    } else if (segment->kind == SEGMENT_DATA) {
        if (segment->urgent)
            signal_owner(socket);
        socket_queue(socket, segment);
        return;
    } else if (segment->kind == SEGMENT_SYN_ACK) {
        socket->state = SOCKET_CONNECTED;
        socket->peer_socket = segment->from_socket;
    } else if (segment->kind == SEGMENT_FIN) {
        socket->input_ended = true;
    } else {
        take_reset(socket);
    }
    if (socket)
        file_changed(&socket->file, true);
    free(segment);
}

static void consume(struct socket *socket, size_t bytes)
{
    struct socket *peer = socket_with_id(socket->host->run, socket->peer_socket);

    if (peer) {
        peer->unread_bytes -= bytes;
        if (peer->unread_bytes + bytes >= WINDOW_BYTES / 2) {
            file_changed(&peer->file, false);
            host_wake_pollers(peer->host);
        }
    }
    for (struct segment *first; bytes && (first = TAILQ_FIRST(&socket->input));) {
        size_t part = MIN(bytes, first->length - first->taken);

        first->taken += part;
        socket->input_bytes -= part;
        bytes -= part;
        if (first->taken == first->length)
            socket_drop_first(socket);
    }
}

static long tcp_read(struct file *file, struct io *io)
{
    struct socket *socket = (struct socket *)file;
    uint64_t *before = &io->thread->kernel->bytes_done;
    const struct segment *segment;
    size_t done = *before;

    if (socket->state <= SOCKET_LISTENING)
        return -ENOTCONN;
    if (io->flags & MSG_OOB)
        return unsupported(io->thread, EOPNOTSUPP, "reading TCP urgent data");
    /* A read stops at a mark, and the next one passes it. */
    while ((segment = TAILQ_FIRST(&socket->input)) && segment->urgent)
        socket_drop_first(socket);
    TAILQ_FOREACH (segment, &socket->input, link) {
        size_t part = MIN(io->bytes - done, segment->length - segment->taken);

        if (!part)
            break;
        if (io_give(io, done, segment->data + segment->taken, part))
            return -EFAULT;
        done += part;
    }
    if (!(io->flags & MSG_PEEK)) {
        consume(socket, done - *before);
        *before = done;
    }
    if (done == io->bytes || (done && (!(io->flags & MSG_WAITALL) || socket->input_ended)))
        return (long)done;
    if (socket->input_ended)
        return socket->error == EPIPE ? 0 : socket_take_error(socket);
    return socket_wait(socket, io->thread, io->flags, false);
}

static long refuse_write(struct socket *socket, const struct io *io)
{
    struct thread *thread = io->thread;
    long error =
        thread->kernel->bytes_done ? (long)thread->kernel->bytes_done : socket_take_error(socket);

    if (error && error != -EPIPE)
        return error;
    if (!(io->flags & MSG_NOSIGNAL))
        tgkill(thread->process->pid, thread->tid, SIGPIPE);
    return -EPIPE;
}

/* The peer gets its signal and its mark. The byte itself cannot be read. */
static long write_urgent(struct socket *socket, const struct io *io)
{
    if (io->bytes != 1 || socket->state != SOCKET_CONNECTED)
        return unsupported(io->thread, EOPNOTSUPP, "TCP urgent data of more than one byte");

    struct segment *mark = segment_create(0);

    mark->urgent = true;
    transmit(socket, mark, SEGMENT_DATA);
    return 1;
}

static long tcp_write(struct file *file, struct io *io)
{
    struct socket *socket = (struct socket *)file;
    uint64_t *done = &io->thread->kernel->bytes_done;

    if (socket->output_ended || socket->state <= SOCKET_LISTENING)
        return refuse_write(socket, io);

    if (io->flags & MSG_OOB)
        return write_urgent(socket, io);

    size_t part = MIN(io->bytes - *done, WINDOW_BYTES - socket->unread_bytes);

    if (part && socket->state == SOCKET_CONNECTED) {
        struct segment *segment = segment_create(part);

        if (io_take(io, *done, segment->data, part)) {
            free(segment);
            return -EFAULT;
        }
        transmit(socket, segment, SEGMENT_DATA);
        socket->unread_bytes += part;
        *done += part;
        if (socket->unread_bytes >= WINDOW_BYTES / 2)
            file_changed(file, false);
    }
    return *done == io->bytes ? (long)*done : socket_wait(socket, io->thread, io->flags, true);
}

static void end_output(struct socket *socket, bool abruptly)
{
    if (socket->state == SOCKET_CONNECTED && (abruptly || !socket->output_ended))
        transmit(socket, segment_create(0), abruptly ? SEGMENT_RESET : SEGMENT_FIN);
    socket->output_ended = true;
}

static void stop_listening(struct socket *listener)
{
    TAILQ_DRAIN (socket, &listener->accepted, in_accepted) {
        end_output(socket, true);
        socket->state = SOCKET_CLOSED;
        file_put(&socket->file);
    }
    listener->state = SOCKET_CLOSED;
    listener->output_ended = true;
}

long sys_shutdown(struct thread *thread, const uint64_t *args)
{
    struct socket *socket = call_socket(thread);
    int how = (int)args[1];

    if (!socket || how < SHUT_RD || how > SHUT_RDWR)
        return socket ? -EINVAL : -ENOTSOCK;

    bool open = socket->state == SOCKET_CONNECTED || socket->state == SOCKET_LISTENING;

    if (!open && socket->type == SOCK_STREAM)
        return -ENOTCONN;
    socket->input_ended |= how != SHUT_WR;
    if (socket->state == SOCKET_LISTENING && how != SHUT_WR)
        stop_listening(socket);
    else if (socket->type == SOCK_STREAM && how != SHUT_RD)
        end_output(socket, false);
    file_changed(&socket->file, true);
    return open ? 0 : -ENOTCONN;
}

static unsigned tcp_readiness(const struct file *file)
{
    const struct socket *socket = (const struct socket *)file;
    bool has_room = socket->state != SOCKET_CONNECTING && socket->unread_bytes < WINDOW_BYTES / 2;

    if (socket->state == SOCKET_LISTENING)
        return TAILQ_EMPTY(&socket->accepted) ? 0 : POLLIN;
    return (socket->input_bytes ? POLLIN : 0) | (has_room || socket->output_ended ? POLLOUT : 0) |
           (socket->input_ended ? POLLRDHUP : 0) | (socket->error ? POLLERR : 0) |
           (socket->input_ended && socket->output_ended ? POLLHUP : 0);
}

/* Closing with data unread resets the connection. */
static void tcp_release(struct file *file)
{
    struct socket *socket = (struct socket *)file;

    end_output(socket, socket->input_bytes);
    stop_listening(socket);
    socket_free(file);
}

const struct file_ops tcp_ops = {"a TCP socket", tcp_read,    tcp_write, socket_ioctl,
                                 tcp_readiness,  tcp_release, true};
