/* The table of system calls that the supervisor carries out, and their common frame. */
#include <stdarg.h>
#include <sys/syscall.h>

#include "sim/core/journal.h"
#include "sim/core/result.h"
#include "sim/kernel/socket.h"
#include "sim/kernel/vfs.h"
#include "sim/rdma/device.h"
#include "sim/rdma/faults.h"

/* clang-format off */
#define CALL(name) [SYS_##name] = sys_##name
#define VIA(name, handler) [SYS_##name] = sys_##handler

static syscall_handler *const handlers[] = {
    CALL(futex), CALL(uname), CALL(sysinfo), CALL(getrandom),
    VIA(getrlimit, rlimit), VIA(setrlimit, rlimit), VIA(prlimit64, rlimit),
    CALL(kill), VIA(rt_sigqueueinfo, kill), CALL(tkill), VIA(tgkill, tkill),
    VIA(rt_tgsigqueueinfo, tkill),
    CALL(alarm), CALL(setitimer), CALL(getitimer), CALL(timer_create), VIA(timer_settime, timer),
    VIA(timer_gettime, timer), VIA(timer_getoverrun, timer), VIA(timer_delete, timer),
    CALL(timerfd_create), VIA(timerfd_settime, timerfd), VIA(timerfd_gettime, timerfd),

    CALL(close), CALL(dup2), CALL(ioctl), CALL(fstat), CALL(lseek), CALL(getdents64),
    VIA(read, transfer), VIA(readv, transfer), VIA(write, transfer), VIA(writev, transfer),
    VIA(recvfrom, transfer), VIA(recvmsg, transfer), VIA(sendto, transfer), VIA(sendmsg, transfer),
    VIA(recvmmsg, transfer_many), VIA(sendmmsg, transfer_many),

    CALL(socket), CALL(bind), CALL(listen), CALL(connect), CALL(accept), VIA(accept4, accept),
    CALL(shutdown), VIA(getsockname, name), VIA(getpeername, name), CALL(getsockopt), CALL(setsockopt),

    VIA(open, path), VIA(openat, path), VIA(stat, path), VIA(lstat, path), VIA(newfstatat, path),
    VIA(statx, path), VIA(access, path), VIA(faccessat, path), VIA(faccessat2, path),
    VIA(readlink, path), VIA(readlinkat, path), VIA(getxattr, path), VIA(lgetxattr, path),
    VIA(listxattr, path), VIA(llistxattr, path), VIA(chdir, path),
};
/* clang-format on */

long unsupported(struct thread *thread, int error, const char *format, ...)
{
    static char **told;
    static size_t told_count;
    char what[200];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(what, sizeof(what), format, arguments);
    va_end(arguments);
    for (size_t i = 0; i < told_count; i++)
        if (strcmp(told[i], what) == 0)
            return -error;
    APPEND(told, told_count, xasprintf("%s", what));

    struct event *event = EVENT(unsupported, what, .error = (uint64_t)error);

    event->stack = stack_of_thread(thread);
    journal_by(thread, event);
    return -error;
}

long call_wait(struct thread *thread, struct thread_list *queue, enum restart restart)
{
    if (thread->interrupted)
        thread->reply = (struct reply){.kind = REPLY_INTERRUPTED,
                                       .interrupted = {restart, thread->wait.bytes_done}};
    else
        thread_block(thread, queue, thread->wait.deadline_ns);
    thread->interrupted = false;
    return CALL_WAITS;
}

void kernel_thread_ended(struct thread *thread)
{
    if (thread->wait.file)
        file_put(thread->wait.file);
    thread->wait.file = NULL;
}

void kernel_call(struct thread *thread, bool again)
{
    uint64_t number = thread->request.syscall;
    syscall_handler *handler = number < COUNT(handlers) ? handlers[number] : NULL;

    if (number == SYSCALL_NEXT_CHILD_ON)
        handler = sys_next_child_on;
    if (!again) {
        kernel_thread_ended(thread);
        thread->wait = (struct wait){.deadline_ns = NEVER};
    }
    thread->wait.again = again;

    long result =
        handler
            ? handler(thread, thread->request.args)
            : unsupported(thread, ENOSYS, "the system call %s%s", syscall_name(number),
                          number == SYS_clone || number == SYS_prctl ? " with these flags" : "");

    if (result == CALL_PASS)
        thread->reply.kind = REPLY_PASS;
    else if (result != CALL_WAITS)
        thread->reply.value = result;
    /* A blocked call keeps its file open, as in Linux. */
    if (thread->state == THREAD_RUNNING)
        kernel_thread_ended(thread);
}

void kernel_start(void)
{
    devices_start();
    faults_start();
}

void kernel_process_started(struct process *process, const struct process *parent)
{
    uint64_t memlock = process->host->node->setup.memlock_bytes;
    bool inherits = parent && parent->host == process->host;

    TAILQ_INIT(&process->futex_waiters);
    TAILQ_INIT(&process->timers);
    TAILQ_INIT(&process->pins);
    process->memlock_bytes = inherits ? parent->memlock_bytes : memlock;
    process->memlock_ceiling = inherits ? parent->memlock_ceiling : memlock;
    if (parent)
        files_inherit(process, parent);
}

void kernel_process_execed(struct process *process, uint64_t fd_map_address)
{
    timers_drop(process, true);
    pins_orphan(process);
    files_publish(process, fd_map_address);
}

void kernel_process_ended(struct process *process)
{
    timers_drop(process, false);
    files_close_all(process);
    pins_orphan(process);
    free(process->placements);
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
    else if (thread->wait.file)
        fprintf(out, "waits on %s (%s)", thread->wait.file->ops->name,
                syscall_name(request->syscall));
    else
        fprintf(out, "waits for another thread (futex at 0x%lx)", request->args[0]);
    if (request->kind == REQUEST_WAIT && request->wait.reason == WAIT_FDS)
        return WAITING_DESCRIPTORS;
    return request->kind == REQUEST_SYSCALL && request->syscall == SYS_futex ? WAITING_FUTEX
                                                                             : WAITING_OTHERWISE;
}
