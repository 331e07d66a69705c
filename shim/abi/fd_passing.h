/* Descriptors wrapped for the courier socket. */
#ifndef SHIM_ABI_FD_PASSING_H
#define SHIM_ABI_FD_PASSING_H

#include <sys/socket.h>

#include "shim/abi/protocol.h"

struct fd_message {
    struct msghdr message;
    struct iovec vector;
    char byte;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(FDS_PER_MESSAGE * sizeof(int))];
};

/* With `fds` NULL, it makes room to receive that many. */
static inline struct msghdr *fd_message_init(struct fd_message *parcel, const int *fds,
                                             size_t count)
{
    struct cmsghdr *header = (struct cmsghdr *)parcel->control;

    parcel->byte = 0;
    parcel->vector = (struct iovec){&parcel->byte, 1};
    parcel->message = (struct msghdr){.msg_iov = &parcel->vector,
                                      .msg_iovlen = 1,
                                      .msg_control = parcel->control,
                                      .msg_controllen = CMSG_LEN(count * sizeof(int))};
    *header = (struct cmsghdr){CMSG_LEN(count * sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
    if (fds)
        memcpy(CMSG_DATA(header), fds, count * sizeof(int));
    return &parcel->message;
}

static inline size_t fd_message_fds(const struct fd_message *parcel, int *fds)
{
    const struct cmsghdr *header = CMSG_FIRSTHDR(&parcel->message);
    size_t count = header ? (header->cmsg_len - CMSG_LEN(0)) / sizeof(int) : 0;

    if (count)
        memcpy(fds, CMSG_DATA(header), count * sizeof(int));
    return count;
}

#endif
