/*
 * Makes a socket pair poll as its virtual file would.
 *
 * - POLLIN: one byte waits in the program's end.
 * - No POLLOUT: the program's end has filled its send buffer.
 * - POLLERR: the control end was closed with data unread.
 * - POLLRDHUP and POLLHUP: the control end was shut down.
 *
 * The last two cannot be undone.
 */
#include <unistd.h>

#include "sim/kernel/file.h"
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

static void empty(int fd)
{
    char scrap[2 * FILL_BYTES];

    recv(fd, scrap, sizeof(scrap), MSG_DONTWAIT);
}

void file_show_readiness(struct file *file)
{
    unsigned wanted = file->ops->readiness(file), shown = file->shown_events;
    unsigned on = wanted & ~shown, off = shown & ~wanted;
    /* An edge-triggered epoll must report each arrival. */
    bool new_edge = file->has_new_input && wanted & shown & POLLIN;
    int smallest = 0;

    if (new_edge || off & POLLIN)
        empty(file->fd);
    if (new_edge || on & POLLIN)
        put(file->control_fd, 1);
    if (off & POLLOUT) {
        setsockopt(file->fd, SOL_SOCKET, SO_SNDBUF, &smallest, sizeof(smallest));
        put(file->fd, FILL_BYTES);
    }
    if (on & POLLOUT)
        empty(file->control_fd);
    if (on & POLLERR && file->control_fd >= 0) {
        put(file->fd, 1); /* closing with this unread resets the other end */
        close(file->control_fd);
        file->control_fd = -1;
    }
    if (off & POLLERR)
        getsockopt(file->fd, SOL_SOCKET, SO_ERROR, &smallest, &(socklen_t){sizeof(smallest)});
    if (on & (POLLRDHUP | POLLHUP))
        shutdown(file->control_fd, wanted & POLLHUP ? SHUT_RDWR : SHUT_WR);
    if (on || new_edge)
        real_fds_changed(file->run);
    file->shown_events = wanted;
}
