/*
 * Virtual files on their way over a Unix socket. The real descriptor travels in the real message,
 * and is known again by its inode. Each copy on its way holds a reference.
 *
 * A message may be discarded unread, and its file must then be closed. So while nothing else refers
 * to a file, the supervisor closes its own copy of the descriptor. The control end then hangs up if
 * the real kernel drops the last one. A device or a new TCP socket has no control end, and stays
 * open in that case.
 */
#include <unistd.h>

#include "shim/abi/fd_passing.h"
#include "sim/kernel/readiness.h"
#include "sim/os/handoff.h"

struct passed_file {
    TAILQ_ENTRY(passed_file) link;
    struct file *file;
    struct stat status;
    unsigned copies;
};

static struct passed_file *passed_as(const struct run *run, const struct stat *status)
{
    struct passed_file *passed;

    TAILQ_FOREACH (passed, &run->kernel->passed_files, link)
        if (passed->status.st_ino == status->st_ino && passed->status.st_dev == status->st_dev)
            break;
    return passed;
}

static void drop_copies(struct passed_file *passed, unsigned count)
{
    struct file *file = passed->file;

    assert(count <= passed->copies);
    if (!(passed->copies -= count)) {
        TAILQ_REMOVE(&file->run->kernel->passed_files, passed, link);
        free(passed);
    }
    while (count--)
        file_put(file);
}

long sys_fd_sent(struct thread *thread, const uint64_t *args)
{
    struct file *file = call_file(thread);
    struct stat status;

    if (!file || fstat(file->fd, &status))
        return -EBADF;

    struct passed_file *passed = passed_as(file->run, &status);

    if (!passed) {
        passed = NEW(struct passed_file);
        *passed = (struct passed_file){.file = file, .status = status};
        TAILQ_INSERT_TAIL(&file->run->kernel->passed_files, passed, link);
    }
    passed->copies++;
    file_hold(file);
    return 0;
}

long sys_fd_received(struct thread *thread, const uint64_t *args)
{
    struct run *run = run_of(thread);
    struct fd_message message;
    struct stat status;
    int copy = -1;

    if (recvmsg(handoff_fd_socket(run), fd_message_init(&message, NULL, 1),
                MSG_DONTWAIT | MSG_CMSG_CLOEXEC) > 0)
        fd_message_fds(&message, &copy);

    struct passed_file *passed = fstat(copy, &status) ? NULL : passed_as(run, &status);

    if (passed && passed->file->fd < 0) {
        passed->file->fd = copy;
        file_changed(passed->file, false);
    } else {
        close(copy);
    }
    if (!passed)
        return 0;
    if (args[0] >= MAX_VIRTUAL_FD)
        return unsupported(thread, 0, "a socket or device as descriptor %d or above",
                           MAX_VIRTUAL_FD);
    file_install(thread->process, (int)args[0], passed->file);
    if (!args[1])
        drop_copies(passed, 1);
    return 1;
}

void passed_files_collect(struct run *run)
{
    TAILQ_FOREACH_SAFE (passed, &run->kernel->passed_files, link) {
        struct file *file = passed->file;

        /* A file that shows a hang-up has no connection left that anyone could wait for. */
        if (file->references > passed->copies || file->control_fd < 0 ||
            file->shown_events & POLLHUP)
            continue;
        if (file->fd >= 0)
            close(file->fd);
        file->fd = -1;
        if (file_end_is_closed(file))
            drop_copies(passed, passed->copies);
    }
}
