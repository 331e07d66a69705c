/* Virtual files' lives, and each process's table of them. */
#include "sim/kernel/file.h"

#include <fcntl.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "shim/abi/clocks.h"
#include "sim/kernel/interfaces.h"

static TAILQ_HEAD(, file) changed = TAILQ_HEAD_INITIALIZER(changed);
static struct map in_transit;

void file_init(struct file *file, const struct file_ops *ops, int backing_fd)
{
    static uint32_t last_id;
    int ends[2] = {backing_fd, -1};

    if (backing_fd < 0 && socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        die("cannot make a descriptor for a program: %s", strerror(errno));
    *file = (struct file){.ops = ops,
                          .id = ++last_id,
                          .references = 1,
                          .fd = ends[0],
                          .lamp_fd = ends[1],
                          .lit = POLLOUT,
                          .mode = (ops->is_socket ? S_IFSOCK : 0) | 0666};
    TAILQ_INIT(&file->waiters);
    file_changed(file, false);
}

void file_hold(struct file *file)
{
    file->references++;
}

void file_put(struct file *file)
{
    if (file->references > 1) {
        file->references--;
        return;
    }
    file->references = 0;
    if (file->changed)
        TAILQ_REMOVE(&changed, file, in_changed);
    close(file->fd);
    if (file->lamp_fd >= 0)
        close(file->lamp_fd);
    file->ops->release(file);
}

void file_changed(struct file *file, bool news)
{
    if (!file->references)
        return;
    wake_all(&file->waiters);
    file->has_news |= news;
    if (file->ops->readiness && !file->changed)
        TAILQ_INSERT_TAIL(&changed, file, in_changed);
    file->changed = file->ops->readiness;
}

/* Put off until some thread could look: a reader that was waiting often takes the news first. */
void files_show_readiness(void)
{
    TAILQ_DRAIN (file, &changed, in_changed) {
        lamp_show(file);
        file->changed = file->has_news = false;
    }
}

static void set_slot(struct process *process, size_t fd, struct file *file)
{
    if (fd >= process->file_slots) {
        size_t slots = 2 * fd + 16;

        process->files = xrealloc(process->files, slots * sizeof(struct file *));
        while (process->file_slots < slots)
            process->files[process->file_slots++] = NULL;
    }

    struct file *old = process->files[fd];

    process->files[fd] = file;
    if (old)
        file_put(old);
}

struct file *file_at(const struct process *process, int fd)
{
    return (size_t)fd < process->file_slots ? process->files[fd] : NULL;
}

struct file *call_file(struct thread *thread)
{
    if (!thread->wait.file &&
        (thread->wait.file = file_at(thread->process, (int)thread->request.args[0])))
        file_hold(thread->wait.file);
    return thread->wait.file;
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
    map_put(&in_transit, file->id, file);
    return 0;
}

bool file_arrived(struct thread *thread, int fd, uint32_t id)
{
    struct file *file = map_get(&in_transit, id);

    if (!file || fd >= MAX_VIRTUAL_FD)
        return false;
    map_remove(&in_transit, id);
    if (fd < 0)
        file_put(file);
    else
        set_slot(thread->process, (size_t)fd, file);
    return true;
}

long file_wait(struct file *file, struct thread *thread, int message_flags)
{
    if (message_flags & MSG_DONTWAIT || call_timed_out(thread) ||
        fcntl(file->fd, F_GETFL) & O_NONBLOCK)
        return -EAGAIN;
    return call_wait(thread, &file->waiters,
                     thread->wait.deadline_ns == NEVER ? RESTARTED : NOT_RESTARTED);
}

void files_inherit(struct process *process, const struct process *parent)
{
    for (size_t fd = 0; fd < parent->file_slots; fd++) {
        if (parent->files[fd]) {
            file_hold(parent->files[fd]);
            set_slot(process, fd, parent->files[fd]);
        }
    }
}

/* The new image then reports those that the exec closed. */
void files_publish(struct process *process, uint64_t fd_map_address)
{
    uint8_t map[MAX_VIRTUAL_FD / 8] = {0};

    for (size_t fd = 0; fd < process->file_slots; fd++)
        if (process->files[fd])
            map[fd / 8] |= (uint8_t)(1 << fd % 8);
    if (process->file_slots)
        poke(process, fd_map_address, map, sizeof(map));
}

void files_close_all(struct process *process)
{
    for (size_t fd = 0; fd < process->file_slots; fd++)
        set_slot(process, fd, NULL);
    free(process->files);
}

long sys_close(struct thread *thread, const uint64_t *args)
{
    if (file_at(thread->process, (int)args[0]))
        set_slot(thread->process, (unsigned)args[0], NULL);
    return 0;
}

long sys_dup2(struct thread *thread, const uint64_t *args)
{
    struct file *file = call_file(thread);

    if (!file || args[1] >= MAX_VIRTUAL_FD)
        return -EBADF;
    file_hold(file);
    set_slot(thread->process, args[1], file);
    return 0;
}

long sys_ioctl(struct thread *thread, const uint64_t *args)
{
    struct file *file = call_file(thread);
    unsigned request = (unsigned)args[1];

    if (_IOC_TYPE(request) == SOCK_IOC_TYPE && request >= SIOCGIFNAME)
        return interface_ioctl(thread, request, args[2]);
    if (!file)
        return CALL_PASS;
    return file->ops->ioctl ? file->ops->ioctl(file, thread, request, args[2]) : -ENOTTY;
}

struct stat stat_for(mode_t mode, dev_t device, uint64_t inode)
{
    const struct timespec boot = timespec_of(REALTIME_BASE_NS - UPTIME_BASE_NS);

    return (struct stat){.st_dev = 0x5a,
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

long sys_fstat(struct thread *thread, const uint64_t *args)
{
    const struct file *file = call_file(thread);

    if (!file)
        return -EBADF;

    struct stat status = stat_for(file->mode, file->device, file->id);

    return POKE(thread, args[1], status);
}
