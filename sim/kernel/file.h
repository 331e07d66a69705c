/*
 * Virtual files: sockets, timers, devices and event channels.
 *
 * The program holds a real descriptor for each, so that dup, fork, poll and epoll need no
 * simulation. That descriptor is one end of a socket pair. The supervisor holds the other, the
 * control end, and uses it to make the descriptor readable, writable or hung up (readiness.c). The
 * file's data never passes through the pair.
 *
 * - Each descriptor of each process holds one reference, and so does each call in progress.
 * - Whoever changes what `readiness` would return must call file_changed().
 */
#ifndef SIM_KERNEL_FILE_H
#define SIM_KERNEL_FILE_H

#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "sim/kernel/call.h"

struct file;

enum { MAX_CONTROL_BYTES = 256 }; /* room for one of each kind that is simulated */

/* A read or a write, in whichever form it was asked for. */
struct io {
    struct thread *thread;
    struct iovec *vector;
    size_t count, bytes;
    int flags, result_flags;
    struct sockaddr_storage address;
    socklen_t address_bytes;
    _Alignas(struct cmsghdr) char control[MAX_CONTROL_BYTES]; /* ancillary data; see cmsg(3) */
    size_t control_bytes, control_room;
};

/* Copy from and to the caller's buffers. They return 0 or -EFAULT. */
int io_take(const struct io *io, size_t offset, void *bytes, size_t length);
int io_give(const struct io *io, size_t offset, const void *bytes, size_t length);

/* Any but `name` may be NULL. */
struct file_ops {
    const char *name; /* as in "waits on ..." */
    long (*read)(struct file *, struct io *);
    long (*write)(struct file *, struct io *);
    long (*ioctl)(struct file *, struct thread *, unsigned request, uint64_t argument);
    unsigned (*readiness)(const struct file *); /* as poll's bits; NULL: it has a backing_fd */
    void (*release)(struct file *);             /* frees what contains the file */
    bool is_socket;
    long (*linger)(struct file *, struct thread *); /* in the close() of its last descriptor */
    long (*seek)(const struct file *, uint64_t offset, int whence);
};

struct file {
    const struct file_ops *ops;
    struct run *run;
    uint32_t id, references;
    int fd;         /* the supervisor's copy of what the program holds; see passed_files.c for -1 */
    int control_fd; /* the other end of the pair, or -1 */
    unsigned shown_events; /* what polling `fd` gives now */
    bool changed;          /* it is in changed_files */
    bool has_new_input;    /* since its readiness was last shown */
    mode_t mode;
    dev_t device;
    uint64_t size; /* for stat(); 0: the usual one for its mode */
    struct thread_list waiters;
    TAILQ_ENTRY(file) in_changed;
};

/* The caller holds the first reference. With `backing_fd` -1 the file gets a socket pair. */
void file_init(struct file *file, struct run *run, const struct file_ops *ops, int backing_fd);
void file_hold(struct file *file);
void file_put(struct file *file);
void file_changed(struct file *file, bool new_input); /* also wakes its waiters */

/*
 * Gives the file, with the caller's reference, to the thread. The new descriptor is the call's
 * result, or is stored at `fd_address`. `flags` may hold O_CLOEXEC and O_NONBLOCK.
 */
long file_give(struct thread *thread, struct file *file, int flags, uint64_t fd_address);
long fd_give(struct thread *thread, int fd, int flags); /* a plain one, which it takes over */

void file_install(struct process *process, int fd, struct file *file); /* with a new reference */
struct file *file_at(const struct process *process, int fd);
struct file *call_file(struct thread *thread); /* that of the call's first argument, or NULL */

bool file_would_block(const struct file *file, int message_flags);

/* -EAGAIN where the file or the call says not to block, or at the deadline; else call_wait(). */
long file_wait(struct file *file, struct thread *thread, int message_flags);

void files_inherit(struct process *process, const struct process *parent);
void files_publish(struct process *process, uint64_t fd_map_address);
void files_close_all(struct process *process);

void file_show_readiness(struct file *file); /* readiness.c */

/* passed_files.c. The first closes the files whose messages have been discarded. */
void passed_files_collect(struct run *run);
syscall_handler sys_fd_sent, sys_fd_received;

struct stat stat_for(mode_t mode, dev_t device, uint64_t inode);
struct stat file_stat(const struct file *file);

syscall_handler sys_close, sys_dup2, sys_ioctl, sys_fcntl, sys_on_disk, sys_fstat, sys_transfer,
    sys_transfer_many;

#endif
