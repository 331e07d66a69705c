/* Forwarding a system call to the supervisor, and waiting there in place of a real call. */
#include <assert.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <sys/socket.h>

#include "shim/abi/fd_passing.h"
#include "shim/sim/process/signals.h"
#include "shim/sim/process/syscalls.h"

bool fd_is_virtual(long fd)
{
    unsigned number = (unsigned)fd;

    return number < MAX_VIRTUAL_FD && self->process->virtual_fds[number / 8] >> number % 8 & 1;
}

void fd_set_virtual(long fd, bool is_virtual)
{
    assert(fd >= 0 && fd < MAX_VIRTUAL_FD);

    uint8_t *byte = &self->process->virtual_fds[fd / 8], bit = (uint8_t)(1 << fd % 8);

    *byte = is_virtual ? *byte | bit : *byte & (uint8_t)~bit;
}

/* Only now does the new descriptor get its number, so the supervisor is told which it is. */
static long receive_fd(const struct reply *reply)
{
    struct fd_message message;
    long flags = MSG_DONTWAIT | (reply->new_fd.close_on_exec ? MSG_CMSG_CLOEXEC : 0);
    int fd = -EMFILE;

    if (RAW(SYS_recvmsg, FD_PASSING, fd_message_init(&message, NULL, 1), flags) > 0)
        fd_message_fds(&message, &fd);
    if (reply->new_fd.file && fd >= MAX_VIRTUAL_FD) {
        RAW(SYS_close, fd);
        fd = -EMFILE;
    }
    if (reply->new_fd.file) {
        outbox_put((struct record){.kind = RECORD_NEW_FD,
                                   .new_fd = {.fd = (uint32_t)fd, .file = reply->new_fd.file}},
                   NULL, 0);
        if (fd >= 0)
            fd_set_virtual(fd, true);
    }
    if (fd < 0 || !reply->new_fd.address)
        return fd;
    memcpy((void *)reply->new_fd.address, &fd, sizeof(fd));
    return reply->value;
}

static struct request request_for(const struct trapped_call *call)
{
    struct request request = {.kind = REQUEST_SYSCALL, .syscall = (uint64_t)call->number};

    _Static_assert(sizeof(request.args) == sizeof(call->args), "arguments are copied whole");
    memcpy(request.args, call->args, sizeof(request.args));
    return request;
}

long notify_supervisor(const struct trapped_call *call)
{
    return supervisor_request(request_for(call)).value;
}

/* Linux restarts this whatever SA_RESTART says, and glibc would take EINTR for success. */
static bool locks_pi_futex(const struct trapped_call *call)
{
    int command = (int)call->args[1] & FUTEX_CMD_MASK;

    return call->number == SYS_futex && (command == FUTEX_LOCK_PI || command == FUTEX_LOCK_PI2);
}

long forward(struct trapped_call *call)
{
    for (struct request request = request_for(call);; request.resumed = true) {
        struct reply reply = supervisor_request(request);

        if (reply.kind == REPLY_PASS)
            return run_native(call);
        if (reply.kind == REPLY_NEW_FD)
            return receive_fd(&reply);
        if (reply.kind == REPLY_DONE)
            return reply.value;
        if (check_interrupted(call,
                              reply.interrupted.restartable && !reply.interrupted.bytes_done)) {
            call->restart |= locks_pi_futex(call);
            return reply.interrupted.bytes_done ? (long)reply.interrupted.bytes_done : -EINTR;
        }
    }
}

static long wait_with(struct trapped_call *call, enum wait_reason reason, uint64_t deadline_ns,
                      const struct pollfd *fds, size_t count)
{
    struct reply reply = supervisor_request((struct request){.kind = REQUEST_WAIT,
                                                             .syscall = (uint64_t)call->number,
                                                             .wait = {.deadline_ns = deadline_ns,
                                                                      .reason = reason,
                                                                      .pollfds = (uintptr_t)fds,
                                                                      .count = count}});

    return reply.kind == REPLY_INTERRUPTED ? check_interrupted(call, false) : reply.value;
}

long wait_until(struct trapped_call *call, enum wait_reason reason, uint64_t deadline_ns)
{
    return wait_with(call, reason, deadline_ns, NULL, 0);
}

/* The supervisor polls copies of the descriptors, which also keeps them open as Linux would. */
long wait_for_fds(struct trapped_call *call, const struct pollfd *fds, size_t count,
                  uint64_t deadline_ns)
{
    int numbers[FDS_PER_MESSAGE];
    size_t used = 0;
    struct fd_message message;

    for (size_t i = 0; i < count; i++) {
        if (fds[i].fd >= 0)
            numbers[used++] = fds[i].fd;
        if (used == FDS_PER_MESSAGE || (used && i == count - 1)) {
            RAW(SYS_sendmsg, FD_PASSING, fd_message_init(&message, numbers, used), MSG_DONTWAIT);
            used = 0;
        }
    }
    return wait_with(call, WAIT_FDS, deadline_ns, fds, count);
}
