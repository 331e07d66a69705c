/*
 * Makes a socket pair poll as its virtual file would.
 *
 * - POLLIN: one byte waits in the program's end.
 * - No POLLOUT: the program's end has filled its send buffer.
 * - POLLERR: the control end was closed with data unread.
 * - POLLRDHUP and POLLHUP: the control end was shut down.
 *
 * The last two cannot be undone. Two kinds of socket need more than that:
 *
 * - A new TCP socket polls as POLLOUT and POLLHUP, and so does a Unix socket that is not connected.
 *   It gets its control end when it first has anything else to show.
 * - A UDP socket may have one error after another. Its pair is of datagram sockets, where a control
 *   end that disconnects with data unread gives POLLERR, and can connect again.
 */
#include "sim/kernel/readiness.h"

#include <sys/un.h>
#include <unistd.h>

#include "sim/os/real_fds.h"

/*
 * With the smallest send buffer that Linux grants, this much unread data makes a socket unwritable.
 */
enum { FILL_BYTES = 2048 };

static void put(int fd, size_t bytes)
{
    static const char zeros[FILL_BYTES];

    assert(bytes <= sizeof(zeros));
    send(fd, zeros, bytes, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void fill(int fd)
{
    setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){0}, sizeof(int));
    put(fd, FILL_BYTES);
}

static void empty(int fd)
{
    char scrap[2 * FILL_BYTES];

    recv(fd, scrap, sizeof(scrap), MSG_DONTWAIT);
}

struct unix_name {
    struct sockaddr_un address;
    socklen_t bytes;
};

static int checked(int result)
{
    if (result < 0)
        die("cannot make a descriptor for a program: %s", strerror(errno));
    return result;
}

/* The name is abstract, and no other socket of the machine has this inode number. */
static struct unix_name bind_to_new_name(int fd)
{
    struct unix_name name = {{AF_UNIX}, sizeof(name.address)};
    struct stat status;

    checked(fstat(fd, &status));
    snprintf(name.address.sun_path + 1, sizeof(name.address.sun_path) - 1, "rdmasim-%lu",
             status.st_ino);
    checked(bind(fd, (struct sockaddr *)&name.address, name.bytes));
    return name;
}

void file_init_stream(struct file *file, struct run *run, const struct file_ops *ops)
{
    file_init(file, run, ops, checked(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)));
    file->shown_events = EVENTS_OF_NEW_STREAM;
}

static void add_control_end(struct file *file)
{
    int listener = checked(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
    struct unix_name name = bind_to_new_name(listener);

    checked(listen(listener, 1));
    checked(connect(file->fd, (struct sockaddr *)&name.address, name.bytes));
    file->control_fd = checked(accept4(listener, NULL, NULL, SOCK_CLOEXEC));
    close(listener);
    /* It starts unwritable, so that an edge-triggered epoll sees POLLOUT come. */
    fill(file->fd);
    file->shown_events = 0;
}

void file_init_datagram(struct file *file, struct run *run, const struct file_ops *ops)
{
    int ends[2];

    checked(socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, ends));
    bind_to_new_name(ends[0]);
    file_init(file, run, ops, ends[0]);
    file->control_fd = ends[1];
}

/* False if the control end is that of a stream. */
static bool datagram_peer(const struct file *file, struct unix_name *name)
{
    int type = 0;

    name->bytes = sizeof(name->address);
    return file->ops->is_socket &&
           !getsockopt(file->control_fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof(type)}) &&
           type == SOCK_DGRAM &&
           !getpeername(file->control_fd, (struct sockaddr *)&name->address, &name->bytes);
}

bool file_end_is_closed(const struct file *file)
{
    struct unix_name name;

    if (datagram_peer(file, &name))
        return connect(file->control_fd, (struct sockaddr *)&name.address, name.bytes) != 0;
    return poll(&(struct pollfd){file->control_fd}, 1, 0) > 0;
}

static void clear_error(const struct file *file)
{
    getsockopt(file->fd, SOL_SOCKET, SO_ERROR, &(int){0}, &(socklen_t){sizeof(int)});
}

static void show_error(struct file *file)
{
    struct unix_name name;

    put(file->fd, 1); /* leaving this unread resets the other end */
    if (datagram_peer(file, &name)) {
        checked(connect(file->control_fd, &(struct sockaddr){AF_UNSPEC}, sizeof(struct sockaddr)));
        checked(connect(file->control_fd, (struct sockaddr *)&name.address, name.bytes));
    } else {
        close(file->control_fd);
        file->control_fd = -1;
    }
}

void file_show_readiness(struct file *file)
{
    unsigned wanted = file->ops->readiness(file);

    if (file->shown_events == EVENTS_OF_NEW_STREAM && file->control_fd < 0 &&
        wanted != EVENTS_OF_NEW_STREAM)
        add_control_end(file);
    /* A datagram socket's error would be taken by the calls below, so it is shown anew. */
    if (file->shown_events & POLLERR && file->control_fd >= 0) {
        clear_error(file);
        file->shown_events &= ~POLLERR;
    }

    unsigned shown = file->shown_events;
    unsigned on = wanted & ~shown, off = shown & ~wanted;
    /* An edge-triggered epoll must report each arrival. */
    bool new_edge = file->has_new_input && wanted & shown & POLLIN;

    if (new_edge || off & POLLIN)
        empty(file->fd);
    if (new_edge || on & POLLIN)
        put(file->control_fd, 1);
    if (off & POLLOUT)
        fill(file->fd);
    if (on & POLLOUT)
        empty(file->control_fd);
    if (on & POLLERR && file->control_fd >= 0)
        show_error(file);
    if (off & POLLERR)
        clear_error(file);
    if (on & (POLLRDHUP | POLLHUP))
        shutdown(file->control_fd, wanted & POLLHUP ? SHUT_RDWR : SHUT_WR);
    if (on || new_edge)
        real_fds_changed(file->run);
    file->shown_events = wanted;
}
