/*
 * Virtual files. The program holds a real descriptor for each, so that dup, fork, poll and epoll
 * work by themselves. It is one end of a socket pair, which the supervisor makes readable, writable
 * or hung up like a lamp; the data goes another way.
 */
#ifndef SIM_KERNEL_FILE_H
#define SIM_KERNEL_FILE_H

#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "sim/kernel/call.h"

struct file;

/* A read or a write, in whichever form it was asked for. */
struct io {
    struct thread *thread;
    struct iovec *vector;
    size_t count, bytes;
    int flags, result_flags;
    struct sockaddr_storage address;
    socklen_t address_bytes;
};

int io_take(const struct io *io, size_t offset, void *bytes, size_t length);
int io_give(const struct io *io, size_t offset, const void *bytes, size_t length);

/* Any but `name` may be NULL. */
struct file_ops {
    const char *name; /* as in "waits on ..." */
    long (*read)(struct file *, struct io *);
    long (*write)(struct file *, struct io *);
    long (*ioctl)(struct file *, struct thread *, unsigned request, uint64_t argument);
    unsigned (*readiness)(const struct file *); /* as poll's bits; NULL: it has no lamp */
    void (*release)(struct file *);             /* frees what contains the file */
    bool is_socket;
};

struct file {
    const struct file_ops *ops;
    uint32_t id, references;
    int fd, lamp_fd;
    unsigned lit;
    bool changed, has_news;
    mode_t mode;
    dev_t device;
    struct thread_list waiters;
    TAILQ_ENTRY(file) in_changed;
};

/* The caller holds the first reference. With `backing_fd` -1 the file gets a lamp. */
void file_init(struct file *file, const struct file_ops *ops, int backing_fd);
void file_hold(struct file *file);
void file_put(struct file *file);
void file_changed(struct file *file, bool news); /* news: there is more to read than there was */

/*
 * Gives the file, with the caller's reference, to the thread. The new descriptor is the call's
 * result, or is stored at `fd_address`. `flags` may hold O_CLOEXEC and O_NONBLOCK.
 */
long file_give(struct thread *thread, struct file *file, int flags, uint64_t fd_address);
long fd_give(struct thread *thread, int fd, int flags); /* a plain one, which it takes over */

struct file *file_at(const struct process *process, int fd);
struct file *call_file(struct thread *thread); /* that of the call's first argument, or NULL */

/* -EAGAIN where the file or the call says not to block, or at the deadline; else call_wait(). */
long file_wait(struct file *file, struct thread *thread, int message_flags);

void files_inherit(struct process *process, const struct process *parent);
void files_publish(struct process *process, uint64_t fd_map_address);
void files_close_all(struct process *process);

void lamp_show(struct file *file); /* lamp.c */
struct stat stat_for(mode_t mode, dev_t device, uint64_t inode);

syscall_handler sys_close, sys_dup2, sys_ioctl, sys_fstat, sys_transfer, sys_transfer_many;

#endif
