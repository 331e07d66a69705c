/* Making a socket pair poll as its virtual file would. A hang-up cannot be taken back. */
#include <unistd.h>

#include "sim/kernel/file.h"
#include "sim/os/real_fds.h"

/* With the least send buffer that Linux grants, this much unread data makes a socket unwritable. */
enum { PLUG_BYTES = 2048 };

static char scrap[2 * PLUG_BYTES];

static void put(int fd, size_t bytes)
{
    send(fd, scrap, bytes, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void empty(int fd)
{
    recv(fd, scrap, sizeof(scrap), MSG_DONTWAIT);
}

void lamp_show(struct file *file)
{
    unsigned wanted = file->ops->readiness(file), lit = file->lit;
    unsigned on = wanted & ~lit, off = lit & ~wanted;
    /* An edge-triggered epoll must hear of each arrival. */
    bool blink = file->has_news && wanted & lit & POLLIN;
    int least = 0;

    if (blink || off & POLLIN)
        empty(file->fd);
    if (blink || on & POLLIN)
        put(file->lamp_fd, 1);
    if (off & POLLOUT) {
        setsockopt(file->fd, SOL_SOCKET, SO_SNDBUF, &least, sizeof(least));
        put(file->fd, PLUG_BYTES);
    }
    if (on & POLLOUT)
        empty(file->lamp_fd);
    if (on & POLLERR && file->lamp_fd >= 0) {
        put(file->fd, 1); /* closing with this unread resets the other end */
        close(file->lamp_fd);
        file->lamp_fd = -1;
    }
    if (off & POLLERR)
        getsockopt(file->fd, SOL_SOCKET, SO_ERROR, &least, &(socklen_t){sizeof(least)});
    if (on & (POLLRDHUP | POLLHUP))
        shutdown(file->lamp_fd, wanted & POLLHUP ? SHUT_RDWR : SHUT_WR);
    if (on || blink)
        real_fds_changed(the_run);
    file->lit = wanted;
}
