/*
 * TCP connections between simulated hosts: how they begin and end. Delivery is in order, and
 * nothing is lost while the path is open.
 */
#include <fcntl.h>
#include <sys/syscall.h>

#include "sim/kernel/socket.h"

enum { MAX_BACKLOG = 4096 };    /* net.core.somaxconn */
enum { MAX_SYN_DOUBLINGS = 6 }; /* of the time to a SYN's next retransmission, from a second */

void tcp_transmit(struct socket *socket, struct segment *segment, enum segment_kind kind)
{
    segment->kind = kind;
    segment->from_host = socket->host;
    segment->to_host = socket->peer_host;
    segment->to_socket = socket->peer_socket;
    segment->source = socket->local;
    segment->destination = socket->peer;
    ip_send(socket, segment);
}

struct socket *tcp_peer(const struct socket *socket)
{
    return socket_with_id(socket->host->run, socket->peer_socket);
}

static int begin_connect(struct socket *socket, struct thread *thread, struct endpoint peer)
{
    socket->routed = address_is_any(&socket->local.address);

    int error = ip_route(socket, thread, &peer, &socket->local, &socket->peer_host);

    if (error)
        return error;
    if (socket->file.shown_events & POLLRDHUP)
        unsupported(thread, 0, "polling a socket that connects again after a failure");
    socket->peer = peer;
    socket->state = SOCKET_CONNECTING;
    socket->reported_connected = false;
    tcp_transmit(socket, segment_create(0), SEGMENT_SYN);
    tcp_set_timer(socket);
    file_changed(&socket->file, false);
    return 0;
}

long tcp_connect(struct socket *socket, struct thread *thread, struct endpoint peer)
{
    bool began = socket->state == SOCKET_NEW && !thread->kernel->again;
    long result = began ? begin_connect(socket, thread, peer) : 0;

    socket->blocked_in_connect = false;
    if (result)
        return result;
    if (socket->state == SOCKET_CONNECTING) {
        result = socket_wait(socket, thread, 0, true);
        socket->blocked_in_connect = thread->state == THREAD_BLOCKED;
        if (result != -EAGAIN)
            return result;
        return began || thread->kernel->again ? -EINPROGRESS : -EALREADY;
    }
    if (socket->state == SOCKET_CLOSED && !socket->peer_socket) {
        socket->state = SOCKET_NEW;
        socket->input_ended = socket->output_ended = false;
        if (socket->routed)
            socket->local.address = wildcard_address(socket->family);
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

    int error = port_listen(socket);

    if (error)
        return error;
    socket->state = SOCKET_LISTENING;
    socket->backlog = MIN((unsigned)args[1], MAX_BACKLOG);
    file_changed(&socket->file, false);
    return 0;
}

long sys_accept(struct thread *thread, const uint64_t *args)
{
    struct socket *listener = call_socket(thread);
    int flags = thread->request.syscall == SYS_accept4 ? (int)args[3] : 0;
    struct sockaddr_storage address;

    if (!listener || listener->file.ops != &tcp_ops)
        return listener ? -EOPNOTSUPP : -ENOTSOCK;
    if (listener->state != SOCKET_LISTENING || flags & ~(SOCK_CLOEXEC | SOCK_NONBLOCK))
        return -EINVAL;

    struct socket *socket = TAILQ_FIRST(&listener->accepted);

    if (!socket)
        return socket_wait(listener, thread, 0, false);
    if (give_address(thread, args[1], args[2], &address,
                     endpoint_write(socket->peer, socket->family, &address)))
        return -EFAULT;
    TAILQ_REMOVE(&listener->accepted, socket, in_accepted);
    listener->accepted_count--;
    file_changed(&listener->file, false);
    return file_give(thread, &socket->file, flags, 0);
}

static void resend_syn(struct timer *timer)
{
    struct segment *segment = CONTAINER_OF(timer, struct segment, arrival);
    struct socket *socket = socket_with_id(segment->from_host->run, segment->from_socket);

    if (socket && socket->state == SOCKET_CONNECTING)
        ip_send(socket, segment);
    else
        free(segment);
}

static void add_connection(struct socket *listener, const struct segment *syn)
{
    struct socket *socket =
        socket_create(listener->host, listener->family, SOCK_STREAM, IPPROTO_TCP);

    socket->state = SOCKET_CONNECTED;
    socket->reported_connected = true;
    socket->options = listener->options;
    socket->local = syn->destination;
    socket->peer = syn->source;
    socket->peer_host = syn->from_host;
    socket->peer_socket = syn->from_socket;
    socket->liveness.heard_ns = syn->time_ns;
    port_hold(socket);
    TAILQ_INSERT_TAIL(&listener->accepted, socket, in_accepted);
    listener->accepted_count++;
    file_changed(&listener->file, true);
    ip_respond(syn, socket, SEGMENT_SYN_ACK);
}

/*
 * The queue holds one more than the backlog. A SYN that finds it full is dropped, and sent again.
 */
static void take_syn(struct segment *segment)
{
    struct socket *listener = port_receiver(segment, SOCK_STREAM);
    struct run *run = segment->to_host->run;

    if (listener && listener->accepted_count > listener->backlog) {
        segment->arrival.fire = resend_syn;
        timer_arm(&run->timeline, &segment->arrival,
                  now(run) + (SECOND << MIN(segment->retries, MAX_SYN_DOUBLINGS)));
        segment->retries++;
        return;
    }
    if (listener)
        add_connection(listener, segment);
    else
        ip_respond(segment, NULL, SEGMENT_RESET);
    free(segment);
}

void tcp_fail(struct socket *socket, int error)
{
    struct socket *peer = tcp_peer(socket);

    socket->error = error;
    socket->state = SOCKET_CLOSED;
    socket->input_ended = socket->output_ended = true;
    ip_drop_held(socket);
    if (!socket->chose_port)
        port_release(socket);
    tcp_set_timer(socket);
    if (peer)
        tcp_set_timer(peer);
    file_changed(&socket->file, true);
    host_wake_pollers(socket->host);
}

static void signal_owner(const struct socket *socket)
{
    struct process *owner = process_with_pid(socket->host->run, fcntl(socket->file.fd, F_GETOWN));

    if (owner) {
        kill(owner->pid, SIGURG);
        process_interrupt(owner);
    }
}

/* For a connection that has been closed, has failed, or never was. */
static void take_stray(const struct segment *segment)
{
    if (segment->kind == SEGMENT_FIN) {
        time_wait_restart(segment->to_host, segment->to_socket);
        return;
    }
    time_wait_cancel(segment->to_host, segment->to_socket);
    if (segment->kind != SEGMENT_RESET)
        ip_respond(segment, NULL, SEGMENT_RESET);
}

static void take_control(struct socket *socket, const struct segment *segment)
{
    if (segment->kind == SEGMENT_SYN_ACK) {
        socket->state = SOCKET_CONNECTED;
        socket->peer_socket = segment->from_socket;
    } else if (segment->kind == SEGMENT_FIN) {
        socket->input_ended = socket->got_fin = true;
    } else if (socket->state == SOCKET_CONNECTING) {
        tcp_fail(socket, ECONNREFUSED);
    } else {
        tcp_fail(socket, socket->got_fin ? EPIPE : ECONNRESET);
    }
    tcp_set_timer(socket);
    file_changed(&socket->file, true);
}

static bool expects(const struct socket *socket, const struct segment *segment)
{
    enum segment_kind kind = segment->kind;

    if (socket->state == SOCKET_CONNECTING)
        return kind == SEGMENT_SYN_ACK || kind == SEGMENT_RESET;
    /* A connect that was given up may have left another socket that believes in this one. */
    return socket->state == SOCKET_CONNECTED && kind != SEGMENT_SYN_ACK &&
           (!segment->from_socket || segment->from_socket == socket->peer_socket);
}

void tcp_arrive(struct segment *segment)
{
    struct socket *socket = socket_with_id(segment->to_host->run, segment->to_socket);

    if (segment->kind == SEGMENT_SYN) {
        take_syn(segment);
        return;
    }
    if (!socket || !expects(socket, segment)) {
        take_stray(segment);
        free(segment);
        return;
    }
    socket->liveness.heard_ns = segment->time_ns;
    if (segment->kind != SEGMENT_DATA) {
        take_control(socket, segment);
        free(segment);
        return;
    }
    if (segment->urgent)
        signal_owner(socket);
    socket->received_bytes += segment->length;
    socket_queue(socket, segment);
}

static void send_fin(struct socket *socket)
{
    if (socket->state == SOCKET_CONNECTED && !socket->output_ended) {
        socket->sent_fin_first = !socket->got_fin;
        tcp_transmit(socket, segment_create(0), SEGMENT_FIN);
    }
    socket->output_ended = true;
}

static void send_reset(struct socket *socket)
{
    if (socket->state != SOCKET_CONNECTED)
        return;
    ip_drop_held(socket);
    if (!socket->got_fin || !socket->output_ended)
        tcp_transmit(socket, segment_create(0), SEGMENT_RESET);
    socket->state = SOCKET_CLOSED;
}

static void stop_listening(struct socket *listener)
{
    TAILQ_DRAIN (socket, &listener->accepted, in_accepted) {
        send_reset(socket);
        file_put(&socket->file);
    }
    listener->accepted_count = 0;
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

    if (socket->state == SOCKET_CONNECTING) {
        tcp_fail(socket, ECONNRESET);
        return 0;
    }
    if (socket->type == SOCK_STREAM && (!open || (socket->got_fin && socket->output_ended)))
        return -ENOTCONN;
    socket->input_ended |= how != SHUT_WR;
    if (socket->state == SOCKET_LISTENING && how != SHUT_WR)
        stop_listening(socket);
    else if (socket->type != SOCK_STREAM)
        socket->output_ended |= how != SHUT_RD;
    else if (socket->state == SOCKET_CONNECTED && how != SHUT_RD)
        send_fin(socket);
    file_changed(&socket->file, true);
    return open ? 0 : -ENOTCONN;
}

/* Closing resets the connection if data is unread, or with a linger time of 0. */
static bool closes_abruptly(const struct socket *socket)
{
    const struct linger *linger = &socket->options.linger;

    return socket->input_bytes || (linger->l_onoff && !linger->l_linger);
}

/* With SO_LINGER, close() waits until the peer has acknowledged everything. It never fails. */
static long tcp_linger(struct file *file, struct thread *thread)
{
    struct socket *socket = (struct socket *)file;
    const struct linger *linger = &socket->options.linger;

    if (!linger->l_onoff || closes_abruptly(socket) || socket->state != SOCKET_CONNECTED)
        return 0;
    if (!thread->kernel->again)
        thread->kernel->deadline_ns = now(file->run) + (unsigned)linger->l_linger * SECOND;
    send_fin(socket);
    if (call_timed_out(thread) || (!socket->held_segments && !tcp_unacknowledged_bytes(socket)))
        return 0;
    return call_wait(thread, &file->waiters, NOT_RESTARTED);
}

static void tcp_release(struct file *file)
{
    struct socket *socket = (struct socket *)file;

    if (socket->state == SOCKET_CONNECTING)
        ip_drop_held(socket);
    if (closes_abruptly(socket))
        send_reset(socket);
    send_fin(socket);
    if (socket->state == SOCKET_CONNECTED && socket->sent_fin_first)
        time_wait_begin(socket);
    stop_listening(socket);
    timer_cancel(&file->run->timeline, &socket->liveness.timer);
    socket_free(file);
}

const struct file_ops tcp_ops = {.name = "a TCP socket",
                                 .read = tcp_read,
                                 .write = tcp_write,
                                 .ioctl = socket_ioctl,
                                 .readiness = tcp_readiness,
                                 .release = tcp_release,
                                 .is_socket = true,
                                 .linger = tcp_linger};
