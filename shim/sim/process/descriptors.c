/*
 * Descriptors and paths. A virtual file (a device, an IP socket) is a real descriptor that only
 * shows readiness. The supervisor carries out its calls, and is told when it is copied or closed.
 */
#include <fcntl.h>
#include <linux/close_range.h>
#include <linux/sockios.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "shim/abi/virtual_files.h"
#include "shim/sim/process/files.h"
#include "shim/sim/process/signals.h"

#define LOCK_RETRY_NS MILLISECOND /* short for a program, yet few hand-offs in a long wait */

_Static_assert(FD_REQUEST == FD_SHARED + 1 && FD_PASSING == FD_REQUEST + 1,
               "the reserved descriptors form one range");

/* The preload's own descriptors. To the program they appear to be closed. */
static bool is_reserved(long fd)
{
    return (int)fd >= FD_SHARED && (int)fd <= FD_PASSING;
}

/*
 * In a virtual directory, the real working directory is one where nothing can be made or removed.
 * So a call that is not simulated cannot touch a file of the same name in the previous directory.
 */
static long note_directory(const struct trapped_call *call, long result)
{
    if (result < 0 || (call->number != SYS_chdir && call->number != SYS_fchdir))
        return result;
    if (!result && fd_is_virtual(WORKING_DIRECTORY_BIT))
        notify_supervisor(&(struct trapped_call){.number = SYSCALL_LEFT_DIRECTORY});
    fd_set_virtual(WORKING_DIRECTORY_BIT, result == ENTERED_VIRTUAL_DIRECTORY);
    return result == ENTERED_VIRTUAL_DIRECTORY ? RAW(SYS_chdir, "/proc") : 0;
}

long on_getcwd(struct trapped_call *call)
{
    return fd_is_virtual(WORKING_DIRECTORY_BIT) ? forward(call) : run_native(call);
}

long on_fd(struct trapped_call *call)
{
    return note_directory(call, fd_is_virtual(call->args[0]) ? forward(call) : run_native(call));
}

static void forget_virtual_fd(int fd)
{
    if (!fd_is_virtual(fd) || is_reserved(fd))
        return;
    fd_set_virtual(fd, false);
    notify_supervisor(&(struct trapped_call){.number = SYS_close, .args = {fd}});
}

long on_close(struct trapped_call *call)
{
    long result = is_reserved(call->args[0]) ? -EBADF : run_native(call);

    forget_virtual_fd((int)call->args[0]);
    return result;
}

long on_close_range(struct trapped_call *call)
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
        forget_virtual_fd((int)fd);
    return error;
}

long on_dup(struct trapped_call *call)
{
    int old = (int)call->args[0];
    bool has_target = call->number == SYS_dup2 || call->number == SYS_dup3;
    long new =
        is_reserved(old) || (has_target && is_reserved(call->args[1])) ? -EBADF : run_native(call);

    if (new < 0 || new == old)
        return new;
    forget_virtual_fd((int)new);
    if (!fd_is_virtual(old))
        return new;
    if (new >= MAX_VIRTUAL_FD) {
        RAW(SYS_close, new);
        return -EMFILE;
    }
    fd_set_virtual(new, true);
    notify_supervisor(&(struct trapped_call){.number = SYS_dup2, .args = {old, new}});
    return new;
}

/* Nothing signals that a file lock has become free, so the call is repeated. */
static long retry_lock(struct trapped_call *call, struct trapped_call nonblocking)
{
    for (;;) {
        long result = run_native(&nonblocking);

        if (result != -EAGAIN && result != -EACCES)
            return result;
        if (wait_until(call, WAIT_SLEEP, shared->now_ns + LOCK_RETRY_NS) == -EINTR)
            return check_interrupted(call, true);
    }
}

long on_flock(struct trapped_call *call)
{
    struct trapped_call nonblocking = *call;

    nonblocking.args[1] |= LOCK_NB;
    return call->args[1] & LOCK_NB ? run_native(call) : retry_lock(call, nonblocking);
}

long on_fcntl(struct trapped_call *call)
{
    struct trapped_call nonblocking = *call;

    if (is_reserved(call->args[0]))
        return -EBADF;
    switch (call->args[1]) {
    case F_DUPFD:
    case F_DUPFD_CLOEXEC:
        return on_dup(call);
    case F_SETFL:
        return call->args[2] & O_ASYNC ? on_fd(call) : run_native(call);
    case F_SETLKW:
    case F_OFD_SETLKW:
        nonblocking.args[1] = call->args[1] == F_SETLKW ? F_SETLK : F_OFD_SETLK;
        return retry_lock(call, nonblocking);
    default:
        return run_native(call);
    }
}

/* The ioctls of netdevice(7) may come on a socket of any family. */
long on_ioctl(struct trapped_call *call)
{
    unsigned request = (unsigned)call->args[1];

    if (is_reserved(call->args[0]))
        return -EBADF;
    if (request == FIONBIO || request == FIOCLEX || request == FIONCLEX)
        return run_native(call);
    return _IOC_TYPE(request) == SOCK_IOC_TYPE ? forward(call) : on_fd(call);
}

/* The JVM's files for the real machine's monitoring tools, named by pid. It does without them. */
static bool is_process_registry(const char *path)
{
    return path && starts_with(path, "/tmp/hsperfdata_");
}

long on_mkdir(struct trapped_call *call)
{
    return is_process_registry((const char *)call->args[0]) ? -EACCES : run_native(call);
}

static long on_name(struct trapped_call *call, const char *path)
{
    if (is_process_registry(path))
        return -EACCES;

    bool may_be_virtual =
        path && (path[0] == '/' ? path_may_be_virtual(path) : fd_is_virtual(WORKING_DIRECTORY_BIT));

    return note_directory(call, may_be_virtual ? forward(call) : run_native(call));
}

long on_path(struct trapped_call *call)
{
    return on_name(call, (const char *)call->args[0]);
}

long on_path_at(struct trapped_call *call)
{
    const char *path = (const char *)call->args[1];

    return path && (path[0] == '/' || (int)call->args[0] == AT_FDCWD) ? on_name(call, path)
                                                                      : on_fd(call);
}

long on_socket(struct trapped_call *call)
{
    return (int)call->args[0] == AF_UNIX ? run_native(call) : forward(call);
}
