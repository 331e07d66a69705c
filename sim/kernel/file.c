/* The reference counts of virtual files, and each process's table of descriptors for them. */
#include "sim/kernel/file.h"

#include <fcntl.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "shim/abi/clocks.h"
#include "shim/abi/virtual_files.h"
#include "sim/kernel/interfaces.h"
#include "sim/kernel/vfs.h"

enum { VIRTUAL_FILE_SYSTEM = 0x5a }; /* st_dev of every virtual file; arbitrary */

void file_init(struct file *file, struct run *run, const struct file_ops *ops, int backing_fd)
{
    int ends[2] = {backing_fd, -1};

    if (backing_fd < 0 && socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        die("cannot make a descriptor for a program: %s", strerror(errno));
    *file = (struct file){.ops = ops,
                          .id = ++run->kernel->last_file_id,
                          .run = run,
                          .references = 1,
                          .fd = ends[0],
                          .control_fd = ends[1],
                          .shown_events = POLLOUT,
                          .mode = (ops->is_socket ? S_IFSOCK : 0) | 0666};
    TAILQ_INIT(&file->waiters);
    file_changed(file, false);
}

void file_hold(struct file *file)
{
    assert(file->references);
    file->references++;
}

void file_put(struct file *file)
{
    assert(file->references);
    if (file->references > 1) {
        file->references--;
        return;
    }
    file->references = 0;
    if (file->changed)
        TAILQ_REMOVE(&file->run->kernel->changed_files, file, in_changed);
    close(file->fd);
    if (file->control_fd >= 0)
        close(file->control_fd);
    file->ops->release(file);
}

void file_changed(struct file *file, bool new_input)
{
    if (!file->references) /* it is being released */
        return;
    wake_all(&file->waiters);
    file->has_new_input |= new_input;
    if (file->ops->readiness && !file->changed)
        TAILQ_INSERT_TAIL(&file->run->kernel->changed_files, file, in_changed);
    file->changed = file->ops->readiness;
}

/* This costs system calls, so it is done late: a blocked reader often takes the data first. */
void files_show_readiness(struct run *run)
{
    passed_files_collect(run);
    TAILQ_DRAIN (file, &run->kernel->changed_files, in_changed) {
        if (file->fd >= 0)
            file_show_readiness(file);
        file->changed = file->has_new_input = false;
    }
}

static void set_slot(struct process *process, size_t fd, struct file *file)
{
    if (fd >= process->kernel->file_slots) {
        size_t slots = 2 * fd + 16;

        process->kernel->files = xrealloc(process->kernel->files, slots * sizeof(struct file *));
        while (process->kernel->file_slots < slots)
            process->kernel->files[process->kernel->file_slots++] = NULL;
    }

    struct file *old = process->kernel->files[fd];

    process->kernel->files[fd] = file;
    if (old)
        file_put(old);
}

void file_install(struct process *process, int fd, struct file *file)
{
    assert(fd >= 0 && fd < MAX_VIRTUAL_FD);
    file_hold(file);
    set_slot(process, (size_t)fd, file);
}

struct file *file_at(const struct process *process, int fd)
{
    return (size_t)fd < process->kernel->file_slots ? process->kernel->files[fd] : NULL;
}

struct file *call_file(struct thread *thread)
{
    if (!thread->kernel->file &&
        (thread->kernel->file = file_at(thread->process, (int)thread->request.args[0])))
        file_hold(thread->kernel->file);
    return thread->kernel->file;
}

long fd_give(struct thread *thread, int fd, int flags)
{
    thread->os->reply_fd = fd;
    thread->os->owns_reply_fd = true;
    thread->reply = (struct reply){.kind = REPLY_NEW_FD, .new_fd.close_on_exec = flags & O_CLOEXEC};
    return 0;
}

long file_give(struct thread *thread, struct file *file, int flags, uint64_t fd_address)
{
    if (flags & O_NONBLOCK)
        fcntl(file->fd, F_SETFL, O_NONBLOCK);
    fd_give(thread, file->fd, flags);
    thread->os->owns_reply_fd = false;
    thread->reply.new_fd.file = file->id;
    thread->reply.new_fd.address = fd_address;
    map_put(&run_of(thread)->kernel->files_in_transit, file->id, file);
    return 0;
}

bool file_arrived(struct thread *thread, int fd, uint32_t id)
{
    struct file *file = map_get(&run_of(thread)->kernel->files_in_transit, id);

    if (!file || fd >= MAX_VIRTUAL_FD)
        return false;
    map_remove(&run_of(thread)->kernel->files_in_transit, id);
    if (fd < 0)
        file_put(file);
    else
        set_slot(thread->process, (size_t)fd, file);
    return true;
}

bool file_would_block(const struct file *file, int message_flags)
{
    return !(message_flags & MSG_DONTWAIT) && !(fcntl(file->fd, F_GETFL) & O_NONBLOCK);
}

long file_wait(struct file *file, struct thread *thread, int message_flags)
{
    if (call_timed_out(thread) || !file_would_block(file, message_flags))
        return -EAGAIN;
    return call_wait(thread, &file->waiters,
                     thread->kernel->deadline_ns == NEVER ? RESTARTED : NOT_RESTARTED);
}

void files_inherit(struct process *process, const struct process *parent)
{
    for (size_t fd = 0; fd < parent->kernel->file_slots; fd++) {
        if (parent->kernel->files[fd]) {
            file_hold(parent->kernel->files[fd]);
            set_slot(process, fd, parent->kernel->files[fd]);
        }
    }
}

/*
 * Tells a new program image which descriptors are virtual. It reports those that the exec closed.
 */
void files_publish(struct process *process, uint64_t fd_map_address)
{
    uint8_t map[MAX_VIRTUAL_FD / 8] = {0};

    for (size_t fd = 0; fd < process->kernel->file_slots; fd++)
        if (process->kernel->files[fd])
            map[fd / 8] |= (uint8_t)(1 << fd % 8);
    if (process->kernel->directory)
        map[WORKING_DIRECTORY_BIT / 8] |= 1 << WORKING_DIRECTORY_BIT % 8;
    if (process->kernel->file_slots || process->kernel->directory)
        poke(process, fd_map_address, map, sizeof(map));
}

void files_close_all(struct process *process)
{
    for (size_t fd = 0; fd < process->kernel->file_slots; fd++)
        set_slot(process, fd, NULL);
    free(process->kernel->files);
}

long sys_close(struct thread *thread, const uint64_t *args)
{
    struct file *file = call_file(thread);

    if (!file)
        return 0;
    if (!thread->kernel->again)
        set_slot(thread->process, (unsigned)args[0], NULL);
    return file->references == 1 && file->ops->linger ? file->ops->linger(file, thread) : 0;
}

/* Calls that only make sense on a regular file. */
long sys_on_disk(struct thread *thread, const uint64_t *args)
{
    struct file *file = call_file(thread);
    uint64_t number = thread->request.syscall;

    if (!file)
        return -EBADF;
    if (number == SYS_fsync || number == SYS_fdatasync || number == SYS_ftruncate)
        return -EINVAL;
    if (S_ISREG(file->mode))
        return number == SYS_pread64 || number == SYS_preadv ? text_file_read_at(file, args[3])
                                                             : -EBADF;
    return S_ISDIR(file->mode) ? -EISDIR : -ESPIPE;
}

/* The preload forwards only this use of it. */
long sys_fcntl(struct thread *thread, const uint64_t *args)
{
    return unsupported(thread, EINVAL, "O_ASYNC on a socket or a device");
}

long sys_dup2(struct thread *thread, const uint64_t *args)
{
    struct file *file = call_file(thread);

    if (!file || args[1] >= MAX_VIRTUAL_FD)
        return -EBADF;
    file_install(thread->process, (int)args[1], file);
    return 0;
}

long sys_ioctl(struct thread *thread, const uint64_t *args)
{
    struct file *file = call_file(thread);
    unsigned request = (unsigned)args[1];

    if (_IOC_TYPE(request) == SOCK_IOC_TYPE && request >= SIOCGIFNAME && request != SIOCOUTQNSD)
        return interface_ioctl(thread, request, args[2]);
    if (!file)
        return CALL_PASS;
    return file->ops->ioctl ? file->ops->ioctl(file, thread, request, args[2]) : -ENOTTY;
}

struct stat stat_for(mode_t mode, dev_t device, uint64_t inode)
{
    const struct timespec boot = timespec_of(REALTIME_BASE_NS - UPTIME_BASE_NS);

    return (struct stat){.st_dev = VIRTUAL_FILE_SYSTEM,
                         .st_ino = inode,
                         .st_nlink = 1,
                         .st_mode = mode,
                         .st_rdev = device,
                         .st_size = S_ISREG(mode) ? PAGE_BYTES : 0,
                         .st_blksize = PAGE_BYTES,
                         .st_atim = boot,
                         .st_mtim = boot,
                         .st_ctim = boot};
}

struct stat file_stat(const struct file *file)
{
    struct stat status = stat_for(file->mode, file->device, file->id);

    status.st_size = (off_t)file->size ?: status.st_size;
    return status;
}

long sys_fstat(struct thread *thread, const uint64_t *args)
{
    const struct file *file = call_file(thread);

    if (!file)
        return -EBADF;

    struct stat status = file_stat(file);

    return POKE(thread, args[1], status);
}
