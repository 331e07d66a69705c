/* Handing a system call to the supervisor, and waiting there on behalf of a real one. */
#include <fcntl.h>
#include <sys/socket.h>

#include "shim/abi/fd_passing.h"
#include "shim/sim/process/process.h"

bool fd_is_virtual(long fd)
{
    unsigned number = (unsigned)fd;

    return number < MAX_VIRTUAL_FD && self->process->virtual_fds[number / 8] >> number % 8 & 1;
}

void fd_mark(long fd, bool is_virtual)
{
    uint8_t *byte = &self->process->virtual_fds[fd / 8], bit = (uint8_t)(1 << fd % 8);

    *byte = is_virtual ? *byte | bit : *byte & (uint8_t)~bit;
}

static long take_fd(const struct reply *reply)
{
    struct fd_message parcel;
    long flags = MSG_DONTWAIT | (reply->new_fd.close_on_exec ? MSG_CMSG_CLOEXEC : 0);
    int fd = -EMFILE;

    if (RAW(SYS_recvmsg, FD_PASSING, fd_message_init(&parcel, NULL, 1), flags) > 0)
        fd_message_fds(&parcel, &fd);
    if (reply->new_fd.file && fd >= MAX_VIRTUAL_FD) {
        RAW(SYS_close, fd);
        fd = -EMFILE;
    }
    if (reply->new_fd.file) {
        outbox_put(
            (struct record){RECORD_NEW_FD, .subject = (uint32_t)fd, .detail = reply->new_fd.file},
            NULL, 0);
        if (fd >= 0)
            fd_mark(fd, true);
    }
    if (fd < 0 || !reply->new_fd.address)
        return fd;
    memcpy((void *)reply->new_fd.address, &fd, sizeof(fd));
    return reply->value;
}

static struct request request_for(const struct call *call)
{
    struct request request = {.kind = REQUEST_SYSCALL, .syscall = (uint64_t)call->number};

    memcpy(request.args, call->args, sizeof(request.args));
    return request;
}

long notify(const struct call *call)
{
    return turn_ask(request_for(call)).value;
}

long forward(struct call *call)
{
    for (struct request request = request_for(call);; request.resumed = true) {
        struct reply reply = turn_ask(request);

        if (reply.kind == REPLY_PASS)
            return pass(call);
        if (reply.kind == REPLY_NEW_FD)
            return take_fd(&reply);
        if (reply.kind == REPLY_DONE)
            return reply.value;
        if (interruption(call, reply.interrupted.restartable && !reply.interrupted.bytes_done))
            return reply.interrupted.bytes_done ? (long)reply.interrupted.bytes_done : -EINTR;
    }
}

static long wait_with(struct call *call, enum wait_reason reason, uint64_t deadline_ns,
                      const struct pollfd *fds, size_t count)
{
    struct reply reply =
        turn_ask((struct request){.kind = REQUEST_WAIT,
                                  .syscall = (uint64_t)call->number,
                                  .args = {deadline_ns, reason, (uintptr_t)fds, count}});

    return reply.kind == REPLY_INTERRUPTED ? interruption(call, false) : reply.value;
}

long wait_until(struct call *call, enum wait_reason reason, uint64_t deadline_ns)
{
    return wait_with(call, reason, deadline_ns, NULL, 0);
}

/* The supervisor watches copies of the descriptors, which also keeps them open as Linux would. */
long wait_for_fds(struct call *call, const struct pollfd *fds, size_t count, uint64_t deadline_ns)
{
    int numbers[FDS_PER_MESSAGE];
    size_t used = 0;
    struct fd_message parcel;

    for (size_t i = 0; i < count; i++) {
        if (fds[i].fd >= 0)
            numbers[used++] = fds[i].fd;
        if (used == FDS_PER_MESSAGE || (used && i == count - 1)) {
            RAW(SYS_sendmsg, FD_PASSING, fd_message_init(&parcel, numbers, used), MSG_DONTWAIT);
            used = 0;
        }
    }
    return wait_with(call, WAIT_FDS, deadline_ns, fds, count);
}
