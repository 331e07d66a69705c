/*
 * sendfile(), splice(), tee() and vmsplice(). A virtual socket's data is in the supervisor, so it
 * goes through a buffer here. Data leaves its source only once it has been written.
 */
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "shim/sim/process/files.h"
#include "shim/sim/process/signals.h"

enum { CHUNK_BYTES = 64 << 10 }; /* what a pipe holds; it is on the handler's stack */

static unsigned type_of(long fd)
{
    struct stat status = {0};

    RAW(SYS_fstat, fd, &status);
    return status.st_mode & S_IFMT;
}

static bool blocks(long fd)
{
    return !(RAW(SYS_fcntl, fd, F_GETFL) & O_NONBLOCK);
}

static long copy_out(struct trapped_call *call, long *offset)
{
    char chunk[CHUNK_BYTES];
    size_t count = (size_t)call->args[3], done = 0;

    while (done < count) {
        long got =
            RAW(SYS_pread64, call->args[1], chunk, MIN(sizeof(chunk), count - done), *offset);
        long sent =
            got > 0 ? CALL_INSTEAD(call, on_write, write, call->args[0], (long)chunk, got) : got;

        call->restart &= !done;
        if (sent <= 0)
            return done ? (long)done : sent;
        shared->did_io = true;
        *offset += sent;
        done += (size_t)sent;
        if (sent < got)
            break;
    }
    return (long)done;
}

static long send_file(struct trapped_call *call)
{
    long out = call->args[0], in = call->args[1], *given = (long *)call->args[2];
    unsigned source = type_of(in);

    if (source && source != S_IFREG && source != S_IFBLK && type_of(out) == S_IFIFO)
        return forward(call);
    if (!fd_is_virtual(out) && type_of(out) != S_IFIFO && type_of(out) != S_IFSOCK)
        return run_native(call);

    /* With a count of 0, the kernel only checks the arguments. */
    long result = RAW(SYS_sendfile, out, in, given, 0);

    if (result || source == S_IFSOCK || source == S_IFIFO)
        return result ?: -EINVAL;

    long offset = given ? *given : RAW(SYS_lseek, in, 0, SEEK_CUR);

    result = copy_out(call, &offset);
    if (given)
        *given = offset;
    else
        RAW(SYS_lseek, in, offset, SEEK_SET);
    return result;
}

/* Returns 0 once it is worth trying again. */
static long await(struct trapped_call *call, struct pollfd side, long flags)
{
    if (!blocks(side.fd) || (flags & SPLICE_F_NONBLOCK && type_of(side.fd) == S_IFIFO))
        return -EAGAIN;
    return wait_for_fds(call, &side, 1, NEVER) ? check_interrupted(call, true) : 0;
}

static bool is_ready(struct pollfd side)
{
    return RAW(SYS_poll, &side, 1, 0);
}

/* A pipe cannot be peeked at, but it can be copied into another. */
static long peek_pipe(long pipe, char *chunk, size_t bytes)
{
    int spare[2] = {0};
    long result = RAW(SYS_pipe2, spare, O_CLOEXEC);

    if (result)
        return result;
    if ((result = RAW(SYS_tee, pipe, spare[1], bytes, SPLICE_F_NONBLOCK)) > 0)
        result = RAW(SYS_read, spare[0], chunk, result);
    RAW(SYS_close, spare[0]);
    RAW(SYS_close, spare[1]);
    return result;
}

/* Makes a real call in which a descriptor that would block gives EAGAIN. */
static long without_blocking(long fd, syscall_handler *handler, struct trapped_call *call)
{
    long flags = RAW(SYS_fcntl, fd, F_GETFL);

    RAW(SYS_fcntl, fd, F_SETFL, flags | O_NONBLOCK);

    long result = handler(call);

    RAW(SYS_fcntl, fd, F_SETFL, flags);
    return result;
}

static long pipe_to_socket(struct trapped_call *call, long in, long out, size_t bytes)
{
    char chunk[CHUNK_BYTES];
    long result = peek_pipe(in, chunk, MIN(bytes, sizeof(chunk)));

    if (result > 0)
        result = CALL_INSTEAD(call, forward, sendto, out, (long)chunk, result, MSG_DONTWAIT);
    if (result > 0)
        without_blocking(in, run_native,
                         &(struct trapped_call){SYS_read, {in, (long)chunk, result}});
    return result;
}

static long socket_to_pipe(struct trapped_call *call, long in, long out, size_t bytes)
{
    char chunk[CHUNK_BYTES];
    long result = CALL_INSTEAD(call, forward, recvfrom, in, (long)chunk,
                               (long)MIN(bytes, sizeof(chunk)), MSG_PEEK | MSG_DONTWAIT);

    if (result > 0)
        result = without_blocking(out, run_native,
                                  &(struct trapped_call){SYS_write, {out, (long)chunk, result}});
    if (result > 0)
        CALL_INSTEAD(call, forward, recvfrom, in, (long)chunk, result, MSG_DONTWAIT);
    return result;
}

static long try_splice(struct trapped_call *call, long in, long out, size_t flags_index)
{
    struct trapped_call real = *call;

    if (!fd_is_virtual(in) && !fd_is_virtual(out)) {
        real.args[flags_index] |= SPLICE_F_NONBLOCK;
        return without_blocking(type_of(in) == S_IFSOCK ? in : out, run_native, &real);
    }
    if (call->number != SYS_splice || type_of(fd_is_virtual(in) ? out : in) != S_IFIFO)
        return -EINVAL;
    if (call->args[1] || call->args[3])
        return call->args[fd_is_virtual(in) ? 3 : 1] ? -ESPIPE : -EINVAL;
    return (fd_is_virtual(in) ? socket_to_pipe : pipe_to_socket)(call, in, out,
                                                                 (size_t)call->args[4]);
}

static long splice_between(struct trapped_call *call, long in, long out, size_t flags_index)
{
    const struct pollfd input = {(int)in, POLLIN}, output = {(int)out, POLLOUT};

    for (;;) {
        long result = try_splice(call, in, out, flags_index);

        if (result != -EAGAIN)
            return result;
        if ((result = await(call, in < 0 || (out >= 0 && is_ready(input)) ? output : input,
                            call->args[flags_index])))
            return result;
    }
}

long on_splice(struct trapped_call *call)
{
    const long *args = call->args;

    switch (call->number) {
    case SYS_sendfile:
        return send_file(call);
    case SYS_splice:
        return splice_between(call, (int)args[0], (int)args[2], 5);
    case SYS_tee:
        return splice_between(call, (int)args[0], (int)args[1], 3);
    case SYS_vmsplice: /* its one pipe is read or written, by the end that it is given */
        return (RAW(SYS_fcntl, args[0], F_GETFL) & O_ACCMODE) == O_RDONLY
                   ? splice_between(call, (int)args[0], -1, 3)
                   : splice_between(call, -1, (int)args[0], 3);
    default:
        return run_native(call);
    }
}
