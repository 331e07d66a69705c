/* The many forms of read and write, each turned into one struct io. */
#include <limits.h>
#include <sys/syscall.h>

#include "shim/abi/clocks.h"
#include "sim/kernel/socket.h"

static int io_copy(const struct io *io, size_t offset, char *bytes, size_t length, bool giving)
{
    const struct process *process = io->thread->process;

    for (const struct iovec *part = io->vector; length && part < io->vector + io->count; part++) {
        size_t skip = MIN(offset, part->iov_len), span = MIN(length, part->iov_len - skip);
        uint64_t address = (uintptr_t)part->iov_base + skip;

        if (giving ? poke(process, address, bytes, span) : peek(process, address, bytes, span))
            return -EFAULT;
        offset -= skip;
        bytes += span;
        length -= span;
    }
    return 0;
}

int io_take(const struct io *io, size_t offset, void *bytes, size_t length)
{
    return io_copy(io, offset, bytes, length, false);
}

int io_give(const struct io *io, size_t offset, const void *bytes, size_t length)
{
    return io_copy(io, offset, (char *)bytes, length, true);
}

static long read_or_write(struct file *file, struct io *io, bool writing)
{
    long (*operation)(struct file *, struct io *) = writing ? file->ops->write : file->ops->read;

    for (size_t i = 0; i < io->count; i++) {
        if (io->vector[i].iov_len > SSIZE_MAX - io->bytes)
            return -EINVAL;
        io->bytes += io->vector[i].iov_len;
    }
    if (!operation)
        return S_ISDIR(file->mode) ? -EISDIR : -EINVAL;
    return operation(file, io);
}

static long with_vector(struct file *file, struct io *io, uint64_t vector, size_t count,
                        bool writing)
{
    struct iovec parts[IOV_MAX];

    if (count > IOV_MAX)
        return -EINVAL;
    if (peek(io->thread->process, vector, parts, count * sizeof(parts[0])))
        return -EFAULT;
    io->vector = parts;
    io->count = count;

    long result = read_or_write(file, io, writing);

    io->vector = NULL;
    return result;
}

static int take_address(struct io *io, uint64_t address, socklen_t bytes)
{
    io->address_bytes = address ? bytes : 0;
    if (io->address_bytes > sizeof(io->address))
        return -EINVAL;
    return peek(io->thread->process, address, &io->address, io->address_bytes);
}

static long take_control(struct io *io, const struct msghdr *message)
{
    if (message->msg_controllen > sizeof(io->control))
        return unsupported(io->thread, ENOBUFS, "more than %d bytes of ancillary data",
                           MAX_CONTROL_BYTES);
    io->control_bytes = message->msg_controllen;
    return peek(io->thread->process, (uintptr_t)message->msg_control, io->control,
                io->control_bytes);
}

static long with_message(struct file *file, struct thread *thread, uint64_t address, int flags,
                         bool writing)
{
    struct io io = {.thread = thread, .flags = flags};
    struct msghdr message;
    long result = PEEK(thread, address, message);

    if (result ||
        (writing && (result = take_address(&io, (uintptr_t)message.msg_name, message.msg_namelen))))
        return result;
    io.control_room = message.msg_control ? MIN(message.msg_controllen, sizeof(io.control)) : 0;
    if (writing && (result = take_control(&io, &message)))
        return result;
    result = with_vector(file, &io, (uintptr_t)message.msg_iov, message.msg_iovlen, writing);
    if (writing || result < 0)
        return result;
    if (message.msg_name) {
        poke(thread->process, (uintptr_t)message.msg_name, &io.address,
             MIN(message.msg_namelen, io.address_bytes));
        message.msg_namelen = io.address_bytes;
    }
    message.msg_flags = io.result_flags;
    message.msg_controllen = io.control_bytes;
    if (poke(thread->process, (uintptr_t)message.msg_control, io.control, io.control_bytes))
        return -EFAULT;
    return POKE(thread, address, message) ?: result;
}

long sys_transfer(struct thread *thread, const uint64_t *args)
{
    uint64_t number = thread->request.syscall;
    bool plain = number == SYS_read || number == SYS_write;
    bool vectored = number == SYS_readv || number == SYS_writev;
    bool writing = number == SYS_write || number == SYS_writev || number == SYS_sendto ||
                   number == SYS_sendmsg;
    struct file *file = call_file(thread);
    struct iovec buffer = {(void *)args[1], args[2]};
    struct io io = {.thread = thread, .vector = &buffer, .count = 1};

    if (!file)
        return -EBADF;
    if (plain || vectored)
        return plain ? read_or_write(file, &io, writing)
                     : with_vector(file, &io, args[1], args[2], writing);
    if (!file->ops->is_socket)
        return -ENOTSOCK;
    if (number == SYS_recvmsg || number == SYS_sendmsg)
        return with_message(file, thread, args[1], (int)args[2], writing);
    io.flags = (int)args[3];

    long result = writing ? take_address(&io, args[4], (socklen_t)args[5]) : 0;

    if (result || (result = read_or_write(file, &io, writing)) < 0 || writing)
        return result;
    return give_address(thread, args[4], args[5], &io.address, io.address_bytes) ?: result;
}

/* recvmmsg() looks at its timeout only after each datagram, as its manual page warns. */
static bool is_past_timeout(struct thread *thread, uint64_t address)
{
    struct timespec timeout;

    return address && !PEEK(thread, address, timeout) &&
           now(run_of(thread)) - thread->kernel->began_ns >= timespec_ns(&timeout);
}

/* sendmmsg() waits only for its first message, and may then send fewer than it was given. */
long sys_transfer_many(struct thread *thread, const uint64_t *args)
{
    struct file *file = call_file(thread);
    bool writing = thread->request.syscall == SYS_sendmmsg;
    int flags = (int)args[3];
    unsigned *done = &thread->kernel->messages_done;

    if (!file || !file->ops->is_socket)
        return -ENOTSOCK;
    while (*done < MIN((unsigned)args[2], IOV_MAX)) {
        uint64_t entry = args[1] + *done * sizeof(struct mmsghdr);
        bool waits = !*done || !(writing || flags & MSG_WAITFORONE);
        long result =
            with_message(file, thread, entry, flags | (waits ? 0 : MSG_DONTWAIT), writing);
        unsigned length = (unsigned)result;

        if (result == CALL_WAITS && thread->reply.kind == REPLY_INTERRUPTED)
            thread->reply.interrupted.bytes_done = *done;
        if (result < 0)
            return *done && result != CALL_WAITS ? *done : result;
        POKE(thread, entry + offsetof(struct mmsghdr, msg_len), length);
        thread->kernel->bytes_done = 0;
        ++*done;
        if (!writing && is_past_timeout(thread, args[4]))
            break;
    }
    return *done;
}
