/*
 * SCM_RIGHTS messages for the FD_PASSING socket; see unix(7). Each carries one byte of data and up
 * to FDS_PER_MESSAGE descriptors. A message points into itself, so it must not be copied.
 */
#ifndef SHIM_ABI_FD_PASSING_H
#define SHIM_ABI_FD_PASSING_H

#include <assert.h>
#include <sys/socket.h>

#include "shim/abi/protocol.h"

struct fd_message {
    struct msghdr message;
    struct iovec vector;
    char byte;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(FDS_PER_MESSAGE * sizeof(int))];
};

/* With `fds` NULL, it makes room to receive that many. */
static inline struct msghdr *fd_message_init(struct fd_message *buffer, const int *fds,
                                             size_t count)
{
    struct cmsghdr *header = (struct cmsghdr *)buffer->control;

    assert(count <= FDS_PER_MESSAGE);
    buffer->byte = 0;
    buffer->vector = (struct iovec){&buffer->byte, 1};
    buffer->message = (struct msghdr){.msg_iov = &buffer->vector,
                                      .msg_iovlen = 1,
                                      .msg_control = buffer->control,
                                      .msg_controllen = CMSG_LEN(count * sizeof(int))};
    *header = (struct cmsghdr){CMSG_LEN(count * sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
    if (fds)
        memcpy(CMSG_DATA(header), fds, count * sizeof(int));
    return &buffer->message;
}

/* Copies out the descriptors that were received, and returns their number. */
static inline size_t fd_message_fds(const struct fd_message *buffer, int *fds)
{
    const struct cmsghdr *header = CMSG_FIRSTHDR(&buffer->message);
    size_t count = header ? (header->cmsg_len - CMSG_LEN(0)) / sizeof(int) : 0;

    if (count)
        memcpy(fds, CMSG_DATA(header), count * sizeof(int));
    return count;
}

#endif
