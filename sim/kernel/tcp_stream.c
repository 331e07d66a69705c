/*
 * The data of a TCP connection. A sender may be ahead of the reader by its window: what its own
 * send buffer and the peer's receive buffer hold between them.
 */
#include <fcntl.h>

#include "sim/kernel/readiness.h"
#include "sim/kernel/socket.h"

/* Of a buffer whose size the program has not set. Linux lets those grow to several megabytes. */
enum { GROWN_BUFFER_BYTES = 1 << 20 };

static size_t peer_buffer_bytes(const struct socket *socket)
{
    const struct socket *peer = tcp_peer(socket);

    if (!peer)
        return GROWN_BUFFER_BYTES;
    return (size_t)MAX(peer->options.receive_buffer ?: GROWN_BUFFER_BYTES, peer->options.low_water);
}

static size_t send_buffer_bytes(const struct socket *socket)
{
    return (size_t)(socket->options.send_buffer ?: GROWN_BUFFER_BYTES);
}

size_t tcp_unacknowledged_bytes(const struct socket *socket)
{
    return MAX(socket->held_bytes,
               socket->unread_bytes - MIN(socket->unread_bytes, peer_buffer_bytes(socket)));
}

static size_t room_of(const struct socket *socket)
{
    size_t bytes = send_buffer_bytes(socket);

    return bytes - MIN(bytes, tcp_unacknowledged_bytes(socket));
}

static size_t room_at_peer(const struct socket *socket)
{
    size_t bytes = peer_buffer_bytes(socket);

    if (socket->held_segments || !ip_reaches_peer(socket))
        return 0;
    return bytes - MIN(bytes, socket->unread_bytes);
}

bool tcp_window_is_full(const struct socket *socket)
{
    return socket->unread_bytes > peer_buffer_bytes(socket);
}

/* Linux reports POLLOUT when a third of the send buffer is free. */
static bool is_writable(const struct socket *socket)
{
    return socket->state != SOCKET_CONNECTING && room_of(socket) >= send_buffer_bytes(socket) / 3;
}

unsigned tcp_readiness(const struct file *file)
{
    const struct socket *socket = (const struct socket *)file;

    if (socket->state == SOCKET_NEW && file->shown_events == EVENTS_OF_NEW_STREAM &&
        !socket->error && !socket->input_ended)
        return EVENTS_OF_NEW_STREAM;
    if (socket->state == SOCKET_LISTENING)
        return TAILQ_EMPTY(&socket->accepted) ? 0 : POLLIN;
    /* The call will take the error, and the socket may be used again. POLLERR could not be undone.
     */
    if (socket->blocked_in_connect && socket->state != SOCKET_CONNECTED)
        return 0;
    return (socket->input_bytes >= (size_t)socket->options.low_water ? POLLIN : 0) |
           (is_writable(socket) || socket->output_ended ? POLLOUT : 0) |
           (socket->input_ended ? POLLRDHUP : 0) | (socket->error ? POLLERR : 0) |
           (socket->input_ended && socket->output_ended ? POLLHUP : 0);
}

static void open_window(struct socket *sender, size_t bytes)
{
    bool was_full = tcp_window_is_full(sender);

    assert(sender->unread_bytes >= bytes);
    sender->unread_bytes -= bytes;
    if (!was_full)
        return;
    if (!sender->held_segments)
        sender->liveness.stalled_ns = NEVER;
    tcp_set_timer(sender);
    file_changed(&sender->file, false);
    host_wake_pollers(sender->host);
}

static void consume(struct socket *socket, size_t bytes)
{
    struct socket *peer = tcp_peer(socket);

    if (peer && bytes)
        open_window(peer, bytes);
    for (struct segment *first; bytes && (first = TAILQ_FIRST(&socket->input));) {
        size_t part = MIN(bytes, first->length - first->taken);

        first->taken += part;
        socket->input_bytes -= part;
        bytes -= part;
        if (first->taken == first->length)
            socket_drop_first(socket);
    }
    if (socket->options.low_water > 1)
        file_changed(&socket->file, false);
}

long tcp_read(struct file *file, struct io *io)
{
    struct socket *socket = (struct socket *)file;
    uint64_t *before = &io->thread->kernel->bytes_done;
    size_t done = *before;
    size_t enough =
        io->flags & MSG_WAITALL ? io->bytes : MIN(io->bytes, (size_t)socket->options.low_water);
    const struct segment *segment;

    if (io->flags & MSG_ERRQUEUE)
        return -EAGAIN;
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
        /* On a stream, MSG_TRUNC discards the data. */
        if (!(io->flags & MSG_TRUNC) && io_give(io, done, segment->data + segment->taken, part))
            return -EFAULT;
        done += part;
    }
    if (!(io->flags & MSG_PEEK)) {
        consume(socket, done - *before);
        *before = done;
    }
    if (done >= enough || (done && socket->input_ended))
        return (long)done;
    if (socket->input_ended)
        return socket->got_fin ? 0 : socket_take_error(socket);

    long result = socket_wait(socket, io->thread, io->flags, false);

    return result == -EAGAIN && done ? (long)done : result;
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

    const struct socket *peer = tcp_peer(socket);

    if (peer && peer->options.urgent_inline)
        return unsupported(io->thread, EOPNOTSUPP, "TCP urgent data with SO_OOBINLINE");
    /* A peer that has not asked for SIGURG can only learn of it by polling. */
    if (peer && fcntl(peer->file.fd, F_GETOWN) <= 0)
        unsupported(io->thread, 0, "POLLPRI for TCP urgent data");

    struct segment *mark = segment_create(0);

    mark->urgent = true;
    tcp_transmit(socket, mark, SEGMENT_DATA);
    return 1;
}

long tcp_write(struct file *file, struct io *io)
{
    struct socket *socket = (struct socket *)file;
    uint64_t *done = &io->thread->kernel->bytes_done;

    if (io->flags & MSG_FASTOPEN)
        return unsupported(io->thread, EOPNOTSUPP, "TCP Fast Open");
    if (socket->output_ended || socket->state <= SOCKET_LISTENING)
        return refuse_write(socket, io);
    if (io->flags & MSG_OOB)
        return write_urgent(socket, io);

    size_t part = MIN(io->bytes - *done, room_of(socket) + room_at_peer(socket));

    if (part && socket->state == SOCKET_CONNECTED) {
        struct segment *segment = segment_create(part);

        if (io_take(io, *done, segment->data, part)) {
            free(segment);
            return *done ? (long)*done : -EFAULT;
        }
        socket->unread_bytes += part;
        socket->sent_bytes += part;
        *done += part;
        tcp_transmit(socket, segment, SEGMENT_DATA);
        if (tcp_window_is_full(socket))
            tcp_set_timer(socket);
        if (!is_writable(socket))
            file_changed(file, false);
    }
    return *done == io->bytes ? (long)*done : socket_wait(socket, io->thread, io->flags, true);
}
