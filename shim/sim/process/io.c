/*
 * Reads, writes and connections on real descriptors. A call that could block is tried without
 * blocking, and the supervisor does the waiting.
 */
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>
#include <unistd.h>

#include "shim/sim/process/files.h"
#include "shim/sim/process/signals.h"

/* Nothing signals that a Unix socket's backlog has room again, so connect() is repeated. */
#define BACKLOG_RETRY_NS MILLISECOND

/* O_NONBLOCK affects all who share the open file, but none of them runs before it is restored. */
static long try_once(struct trapped_call *call, int fd, long flags)
{
    RAW(SYS_fcntl, fd, F_SETFL, flags | O_NONBLOCK);

    long result = run_native(call);

    RAW(SYS_fcntl, fd, F_SETFL, flags);
    return result;
}

static long message_flags(const struct trapped_call *call)
{
    switch (call->number) {
    case SYS_recvmsg:
    case SYS_sendmsg:
        return call->args[2];
    case SYS_recvfrom:
    case SYS_sendto:
    case SYS_recvmmsg:
    case SYS_sendmmsg:
        return call->args[3];
    default:
        return 0;
    }
}

/* The file's flags if the call would wait, and otherwise -1. */
static long blocking_flags(const struct trapped_call *call, int fd)
{
    long flags = RAW(SYS_fcntl, fd, F_GETFL);

    return flags < 0 || flags & O_NONBLOCK || message_flags(call) & MSG_DONTWAIT ? -1 : flags;
}

static uint64_t socket_deadline(int fd, short events)
{
    struct timeval timeout = {0};
    socklen_t length = sizeof(timeout);

    RAW(SYS_getsockopt, fd, SOL_SOCKET, events == POLLIN ? SO_RCVTIMEO : SO_SNDTIMEO, &timeout,
        &length);
    if (!timerisset(&timeout))
        return NEVER;
    return shared->now_ns + (uint64_t)timeout.tv_sec * SECOND +
           (uint64_t)timeout.tv_usec * MICROSECOND;
}

/* Repeats `real` for `call`. With a socket timeout, SA_RESTART does not apply: signal(7). */
static long until_ready(struct trapped_call *call, struct trapped_call *real, short events)
{
    struct pollfd waiting = {.fd = (int)call->args[0], .events = events};
    uint64_t deadline_ns = 0;

    for (long waited = 0, flags; (flags = blocking_flags(call, waiting.fd)) >= 0;) {
        long result = try_once(real, waiting.fd, flags);

        if (result != -EAGAIN || waited == -ETIMEDOUT)
            return result;
        if (waited)
            return check_interrupted(call, deadline_ns == NEVER);
        if (!deadline_ns)
            deadline_ns = socket_deadline(waiting.fd, events);
        waited = wait_for_fds(call, &waiting, 1, deadline_ns);
    }
    return run_native(real);
}

/* Goes on until the whole buffer is done, as a blocking call does. */
static long whole_buffer(struct trapped_call *call, short events)
{
    struct trapped_call rest = *call;

    for (long done = 0;;) {
        long result = until_ready(call, &rest, events);

        if (result <= 0) {
            call->restart &= !done;
            return done ? done : result;
        }
        done += result;
        rest.args[1] += result;
        rest.args[2] -= result;
        if (!rest.args[2] || blocking_flags(call, (int)call->args[0]) < 0)
            return done;
        shared->did_io = true;
    }
}

/* The same for writev(). What the first call leaves over is written one element at a time. */
static long whole_vector(struct trapped_call *call)
{
    const struct iovec *vector = (const struct iovec *)call->args[1];
    long done = until_ready(call, call, POLLOUT);
    size_t skip = (size_t)done;

    for (int i = 0; done > 0 && i < (int)call->args[2]; i++) {
        size_t skipped = MIN(skip, vector[i].iov_len), left = vector[i].iov_len - skipped;
        struct trapped_call part = {
            .number = SYS_write,
            .args = {call->args[0], (long)vector[i].iov_base + (long)skipped, (long)left},
            .context = call->context};

        skip -= skipped;
        if (!left)
            continue;
        shared->did_io = true;

        long result = whole_buffer(&part, POLLOUT);

        done += MAX(result, 0);
        if (result != (long)left)
            break;
    }
    return done;
}

long on_read(struct trapped_call *call)
{
    if (fd_is_virtual(call->args[0]))
        return forward(call);
    if (call->number == SYS_recvfrom &&
        (message_flags(call) & (MSG_WAITALL | MSG_PEEK)) == MSG_WAITALL)
        return whole_buffer(call, POLLIN);

    long result = until_ready(call, call, POLLIN);

    if (result >= 0)
        note_passed_fds(call, result);
    return result;
}

long on_write(struct trapped_call *call)
{
    int fd = (int)call->args[0];
    long result;

    if (fd_is_virtual(fd))
        return forward(call);
    if (call->number == SYS_write || call->number == SYS_sendto)
        result = whole_buffer(call, POLLOUT);
    else
        result = call->number == SYS_writev ? whole_vector(call) : until_ready(call, call, POLLOUT);
    if (result >= 0)
        note_passed_fds(call, result);
    /* Ending the timeslice keeps the two streams in the order in which they were written. */
    if (fd == STDOUT_FILENO || fd == STDERR_FILENO)
        shared->deadline_ns = 0;
    return result;
}

long on_accept(struct trapped_call *call)
{
    return fd_is_virtual(call->args[0]) ? forward(call) : until_ready(call, call, POLLIN);
}

/* These daemons would resolve names outside the run, over the real network. */
static bool is_name_service(const struct trapped_call *call)
{
    const struct sockaddr_un *address = (const struct sockaddr_un *)call->args[1];
    size_t length = MIN((socklen_t)call->args[2], sizeof(*address));
    static const char *const paths[] = {"/run/nscd/", "/run/systemd/resolve/"};

    for (size_t i = 0; address && i < COUNT(paths); i++)
        if (memmem(address, length, paths[i], strlen(paths[i])))
            return true;
    return false;
}

long on_connect(struct trapped_call *call)
{
    int fd = (int)call->args[0];

    if (fd_is_virtual(fd))
        return forward(call);
    if (is_name_service(call))
        return -ENOENT;
    for (long flags; (flags = blocking_flags(call, fd)) >= 0;) {
        long result = try_once(call, fd, flags);

        if (result != -EAGAIN)
            return result;
        if (wait_until(call, WAIT_SLEEP, shared->now_ns + BACKLOG_RETRY_NS) == -EINTR)
            return check_interrupted(call, true);
    }
    return run_native(call);
}
