/* Descriptors wrapped for the courier socket. */
#ifndef SHIM_COURIER_H
#define SHIM_COURIER_H

#include <sys/socket.h>

#include "shim/protocol.h"

struct parcel {
    struct msghdr message;
    struct iovec vector;
    char byte;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(FDS_PER_PARCEL * sizeof(int))];
};

/* With `fds` NULL, it makes room to receive that many. */
static inline struct msghdr *parcel_wrap(struct parcel *parcel, const int *fds, size_t count)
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

static inline size_t parcel_unwrap(const struct parcel *parcel, int *fds)
{
    const struct cmsghdr *header = CMSG_FIRSTHDR(&parcel->message);
    size_t count = header ? (header->cmsg_len - CMSG_LEN(0)) / sizeof(int) : 0;

    if (count)
        memcpy(fds, CMSG_DATA(header), count * sizeof(int));
    return count;
}

#endif
