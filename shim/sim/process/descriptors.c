/*
 * Descriptors and paths. A virtual file (a device, an IP socket) is a real descriptor that only
 * shows readiness; the supervisor does its work, and hears when it is copied or closed.
 */
#include <fcntl.h>
#include <linux/close_range.h>
#include <linux/sockios.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "shim/sim/process/process.h"

#define LOCK_RETRY_NS MILLISECOND

static bool is_reserved(long fd)
{
    return (int)fd >= FD_SHARED && (int)fd <= FD_PASSING;
}

long on_fd(struct call *call)
{
    return fd_is_virtual(call->args[0]) ? forward(call) : pass(call);
}

static void forget(int fd)
{
    if (!fd_is_virtual(fd))
        return;
    fd_mark(fd, false);
    notify(&(struct call){.number = SYS_close, .args = {fd}});
}

long on_close(struct call *call)
{
    long result = is_reserved(call->args[0]) ? -EBADF : pass(call);

    forget((int)call->args[0]);
    return result;
}

long on_close_range(struct call *call)
{
    unsigned first = (unsigned)call->args[0], last = (unsigned)call->args[1];
    long flags = call->args[2], error = first > last ? -EINVAL : 0;

    if (flags & CLOSE_RANGE_UNSHARE)
        return forward(call);
    if (!error && first < FD_SHARED)
        error = RAW(SYS_close_range, first, MIN(last, FD_SHARED - 1), flags);
    if (!error && last > FD_PASSING)
        error = RAW(SYS_close_range, MAX(first, FD_PASSING + 1), last, flags);
    for (unsigned fd = first; !error && !flags && fd <= MIN(last, MAX_VIRTUAL_FD - 1); fd++)
        forget((int)fd);
    return error;
}

long on_dup(struct call *call)
{
    int old = (int)call->args[0];
    bool chosen = call->number == SYS_dup2 || call->number == SYS_dup3;
    long new = is_reserved(old) || (chosen && is_reserved(call->args[1])) ? -EBADF : pass(call);

    if (new < 0 || new == old)
        return new;
    forget((int)new);
    if (!fd_is_virtual(old))
        return new;
    if (new >= MAX_VIRTUAL_FD) {
        RAW(SYS_close, new);
        return -EMFILE;
    }
    fd_mark(new, true);
    notify(&(struct call){.number = SYS_dup2, .args = {old, new}});
    return new;
}

/* Nothing tells when a lock comes free, so the attempt is repeated. */
static long keep_locking(struct call *call, struct call attempt)
{
    for (;;) {
        long result = pass(&attempt);

        if (result != -EAGAIN && result != -EACCES)
            return result;
        if (wait_until(call, WAIT_SLEEP, shared->now_ns + LOCK_RETRY_NS) == -EINTR)
            return interruption(call, true);
    }
}

long on_flock(struct call *call)
{
    struct call attempt = *call;

    attempt.args[1] |= LOCK_NB;
    return call->args[1] & LOCK_NB ? pass(call) : keep_locking(call, attempt);
}

long on_fcntl(struct call *call)
{
    struct call attempt = *call;

    if (is_reserved(call->args[0]))
        return -EBADF;
    switch (call->args[1]) {
    case F_DUPFD:
    case F_DUPFD_CLOEXEC:
        return on_dup(call);
    case F_SETLKW:
    case F_OFD_SETLKW:
        attempt.args[1] = call->args[1] == F_SETLKW ? F_SETLK : F_OFD_SETLK;
        return keep_locking(call, attempt);
    default:
        return pass(call);
    }
}

/* Questions about interfaces may come on a socket of any family. */
long on_ioctl(struct call *call)
{
    unsigned request = (unsigned)call->args[1];

    if (is_reserved(call->args[0]))
        return -EBADF;
    if (request == FIONBIO || request == FIOCLEX || request == FIONCLEX)
        return pass(call);
    return _IOC_TYPE(request) == SOCK_IOC_TYPE ? forward(call) : on_fd(call);
}

/* Files for the machine's monitoring tools, by pid. Runtimes do without them where they must. */
static bool is_process_registry(const char *path)
{
    return path && starts_with(path, "/tmp/hsperfdata_");
}

long on_mkdir(struct call *call)
{
    return is_process_registry((const char *)call->args[0]) ? -EACCES : pass(call);
}

static long on_absolute(struct call *call, const char *path)
{
    if (is_process_registry(path))
        return -EACCES;
    return path && path_may_be_virtual(path) ? forward(call) : pass(call);
}

long on_path(struct call *call)
{
    return on_absolute(call, (const char *)call->args[0]);
}

long on_path_at(struct call *call)
{
    const char *path = (const char *)call->args[1];

    return path && path[0] == '/' ? on_absolute(call, path) : on_fd(call);
}

long on_socket(struct call *call)
{
    return (int)call->args[0] == AF_UNIX ? pass(call) : forward(call);
}
