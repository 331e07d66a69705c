/* The table of system calls that the supervisor carries out, and their common frame. */
#include <stdarg.h>
#include <sys/syscall.h>

#include "shim/abi/virtual_files.h"
#include "sim/core/journal.h"
#include "sim/core/result.h"
#include "sim/kernel/socket.h"
#include "sim/kernel/vfs.h"

/* clang-format off */
#define CALL(name) [SYS_##name] = sys_##name
#define VIA(name, handler) [SYS_##name] = sys_##handler

static syscall_handler *const handlers[] = {
    CALL(futex), CALL(uname), CALL(sysinfo), CALL(getrandom),
    VIA(getrlimit, rlimit), VIA(setrlimit, rlimit), VIA(prlimit64, rlimit),
    CALL(semget), CALL(semctl), CALL(semop), VIA(semtimedop, semop),
    CALL(kill), VIA(rt_sigqueueinfo, kill), CALL(tkill), VIA(tgkill, tkill),
    VIA(rt_tgsigqueueinfo, tkill),
    CALL(alarm), CALL(setitimer), CALL(getitimer), CALL(timer_create), VIA(timer_settime, timer),
    VIA(timer_gettime, timer), VIA(timer_getoverrun, timer), VIA(timer_delete, timer),
    CALL(timerfd_create), VIA(timerfd_settime, timerfd), VIA(timerfd_gettime, timerfd),

    CALL(close), CALL(dup2), CALL(ioctl), CALL(fcntl),
    CALL(fstat), CALL(lseek), CALL(getdents64),
    VIA(pread64, on_disk), VIA(preadv, on_disk), VIA(pwrite64, on_disk), VIA(pwritev, on_disk),
    VIA(fsync, on_disk), VIA(fdatasync, on_disk), VIA(ftruncate, on_disk),
    VIA(read, transfer), VIA(readv, transfer), VIA(write, transfer), VIA(writev, transfer),
    VIA(recvfrom, transfer), VIA(recvmsg, transfer), VIA(sendto, transfer), VIA(sendmsg, transfer),
    VIA(recvmmsg, transfer_many), VIA(sendmmsg, transfer_many),

    CALL(socket), CALL(bind), CALL(listen), CALL(connect), CALL(accept), VIA(accept4, accept),
    CALL(shutdown), VIA(getsockname, name), VIA(getpeername, name), CALL(getsockopt), CALL(setsockopt),

    VIA(open, path), VIA(openat, path), VIA(stat, path), VIA(lstat, path), VIA(newfstatat, path),
    VIA(statx, path), VIA(access, path), VIA(faccessat, path), VIA(faccessat2, path),
    VIA(readlink, path), VIA(readlinkat, path), VIA(getxattr, path), VIA(lgetxattr, path),
    VIA(listxattr, path), VIA(llistxattr, path), VIA(chdir, path), CALL(fchdir), CALL(getcwd),
};
/* clang-format on */

long unsupported(struct thread *thread, int error, const char *format, ...)
{
    struct kernel *kernel = run_of(thread)->kernel;
    char what[200];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(what, sizeof(what), format, arguments);
    va_end(arguments);
    for (size_t i = 0; i < kernel->unsupported_count; i++)
        if (strcmp(kernel->unsupported[i], what) == 0)
            return -error;
    APPEND(kernel->unsupported, kernel->unsupported_count, xasprintf("%s", what));

    struct event *event = EVENT(unsupported, what, .error = (uint64_t)error);

    event->stack = stack_of_thread(thread);
    journal_by(thread, event);
    return -error;
}

long call_wait(struct thread *thread, struct thread_list *queue, enum restart restart)
{
    if (thread->interrupted)
        thread->reply = (struct reply){.kind = REPLY_INTERRUPTED,
                                       .interrupted = {restart, thread->kernel->bytes_done}};
    else
        thread_block(thread, queue, thread->kernel->deadline_ns);
    thread->interrupted = false;
    return CALL_WAITS;
}

static void release_call_file(struct thread *thread)
{
    if (thread->kernel->file)
        file_put(thread->kernel->file);
    thread->kernel->file = NULL;
}

void kernel_thread_ended(struct thread *thread)
{
    if (thread->kernel)
        release_call_file(thread);
    free(thread->kernel);
    thread->kernel = NULL;
}

static syscall_handler *handler_for(uint64_t number)
{
    switch (number) {
    case SYSCALL_NEXT_CHILD_ON:
        return sys_next_child_on;
    case SYSCALL_FD_SENT:
        return sys_fd_sent;
    case SYSCALL_FD_RECEIVED:
        return sys_fd_received;
    case SYSCALL_LEFT_DIRECTORY:
        return sys_left_directory;
    default:
        return number < COUNT(handlers) ? handlers[number] : NULL;
    }
}

/* The preload carries these out itself, and forwards only the uses that it cannot. */
static const char *unsupported_use(uint64_t number)
{
    if (number == SYS_clone || number == SYS_prctl)
        return " with these flags";
    if (number == SYS_io_submit)
        return " with IOCB_CMD_POLL";
    if (number == SYS_io_pgetevents)
        return " with a signal mask";
    return number == SYS_sendfile ? " from a socket or a device into a pipe" : "";
}

void kernel_call(struct thread *thread, bool again)
{
    uint64_t number = thread->request.syscall;
    syscall_handler *handler = handler_for(number);

    if (!thread->kernel)
        thread->kernel = NEW(struct kernel_thread);
    if (!again) {
        release_call_file(thread);
        *thread->kernel =
            (struct kernel_thread){.began_ns = now(run_of(thread)), .deadline_ns = NEVER};
    }
    thread->kernel->again = again;

    long result = handler ? handler(thread, thread->request.args)
                          : unsupported(thread, ENOSYS, "the system call %s%s",
                                        syscall_name(number), unsupported_use(number));

    if (result == CALL_PASS)
        thread->reply.kind = REPLY_PASS;
    else if (result != CALL_WAITS)
        thread->reply.value = result;
    if (thread->state != THREAD_RUNNING)
        return;

    bool on_socket = thread->kernel->file && thread->kernel->file->ops->is_socket;

    release_call_file(thread);
    /* What it has sent within the host arrives now. */
    if (on_socket)
        timeline_run(&run_of(thread)->timeline, now(run_of(thread)));
}

void kernel_new(struct run *run, const struct kernel_driver *driver)
{
    run->kernel = NEW(struct kernel);
    run->kernel->run = run;
    run->kernel->driver = driver;
    TAILQ_INIT(&run->kernel->changed_files);
    TAILQ_INIT(&run->kernel->shared_futex_waiters);
    TAILQ_INIT(&run->kernel->pi_futex_waiters);
    TAILQ_INIT(&run->kernel->passed_files);
    TAILQ_INIT(&run->kernel->cpu_timers);
    EACH_HOST (host, run) {
        host->kernel = NEW(struct kernel_host);
        host->kernel->tree = NEW(struct vfs_tree);
        TAILQ_INIT(&host->kernel->bound_sockets);
        TAILQ_INIT(&host->kernel->semaphore_sets);
        TAILQ_INIT(&host->kernel->time_waits);
        TAILQ_INIT(&host->kernel->held_segments);
    }
}

void kernel_sync(struct run *run)
{
    timers_follow_cpu(run);
    files_show_readiness(run);
}

void kernel_host_rebooted(struct host *host)
{
    semaphores_remove_all(host);
    time_wait_expire(host, NEVER);
    TAILQ_DRAIN (segment, &host->kernel->held_segments, link)
        free(segment);
    vfs_changed(host);
    ip_paths_changed(host->run);
}

void kernel_process_started(struct process *process, const struct process *parent)
{
    uint64_t memlock = process->host->node->setup.memlock_bytes;
    bool inherits = parent && parent->host == process->host;

    process->kernel = NEW(struct kernel_process);
    TAILQ_INIT(&process->kernel->futex_waiters);
    TAILQ_INIT(&process->kernel->timers);
    process->kernel->memlock_bytes = inherits ? parent->kernel->memlock_bytes : memlock;
    process->kernel->memlock_ceiling = inherits ? parent->kernel->memlock_ceiling : memlock;
    if (parent && parent->kernel->directory)
        process->kernel->directory = xasprintf("%s", parent->kernel->directory);
    if (parent)
        files_inherit(process, parent);
}

void kernel_process_execed(struct process *process, uint64_t fd_map_address)
{
    timers_drop(process, true);
    files_publish(process, fd_map_address);
}

void kernel_process_ended(struct process *process)
{
    timers_drop(process, false);
    files_close_all(process);
    semaphores_undo(process);
    free(process->kernel->directory);
    free(process->kernel);
    process->kernel = NULL;
}

enum waiting kernel_describe_wait(FILE *out, const struct thread *thread)
{
    static const char *const reasons[] = {[WAIT_SLEEP] = "sleeps",
                                          [WAIT_FDS] = "waits for a descriptor",
                                          [WAIT_CHILD] = "waits for a child process",
                                          [WAIT_SIGNAL] = "waits for a signal"};
    const struct request *request = &thread->request;

    if (request->kind == REQUEST_BORN)
        fputs("waits for its vfork child", out);
    else if (request->kind == REQUEST_WAIT)
        fprintf(out, "%s (%s)", reasons[request->wait.reason % COUNT(reasons)],
                syscall_name(request->syscall));
    else if (thread->kernel->file)
        fprintf(out, "waits on %s (%s)", thread->kernel->file->ops->name,
                syscall_name(request->syscall));
    else if (request->syscall != SYS_futex)
        fprintf(out, "waits on System V semaphore set %d (%s)", (int)request->args[0],
                syscall_name(request->syscall));
    else
        fprintf(out, "waits for another thread (futex at 0x%lx)", request->args[0]);
    if (request->kind == REQUEST_WAIT && request->wait.reason == WAIT_FDS)
        return WAITING_DESCRIPTORS;
    return request->kind == REQUEST_SYSCALL && request->syscall == SYS_futex ? WAITING_FUTEX
                                                                             : WAITING_OTHERWISE;
}
