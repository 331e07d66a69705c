/* One function for each kind of request in the mailbox. */
#include "sim/run/requests.h"

#include <fcntl.h>
#include <limits.h>
#include <sched.h>

#include "sim/core/journal.h"
#include "sim/kernel/kernel.h"
#include "sim/os/debugger.h"
#include "sim/os/handoff.h"
#include "sim/os/launch.h"
#include "sim/os/lifecycle.h"
#include "sim/os/memory.h"
#include "sim/os/program.h"
#include "sim/os/real_fds.h"
#include "sim/os/stacks.h"
#include "sim/os/x86_64/spin.h"
#include "sim/rdma/rdma.h"

/*
 * The virtual cost of blocking. It keeps a loop of waits that end at once from stopping the clock.
 */
#define WAIT_NS UINT64_C(100)

static void on_hello(struct thread *thread)
{
    struct process *process = thread->process;

    launch_done(process->os->execution);
    process_execed(thread);
    rdma_process_execed(process);
    kernel_process_execed(process, thread->request.hello.fd_map);
    process_release_vfork_parent(process);
    debugger_attach(process);
    real_fds_changed(run_of(thread));
    thread->reply.output_inode = process->os->execution->output_inode;
    thread_continue(thread);
}

/* The request is the child's, though the timeslice was its parent's. */
static void on_born(struct thread *parent)
{
    const struct request *request = &parent->request;
    struct process *process = parent->process;

    if (!(request->born.clone_flags & CLONE_THREAD)) {
        process = process_create(process->next_child_host ?: process->host,
                                 (pid_t)request->born.pid, process);
        parent->process->next_child_host = NULL;
    }

    struct thread *child = thread_create(process, (pid_t)request->born.tid);

    if (request->born.clone_flags & CLONE_VFORK) {
        process->vfork_parent = parent;
        thread_block(parent, NULL, NEVER);
    } else {
        thread_ready(parent);
    }
    thread_ready(child);
}

/* The file that an exec names, as the supervisor can reach it. */
static char *exec_path(const struct thread *thread, const char *name)
{
    int directory = (int)thread->request.exec.directory_fd;

    if (name[0] == '/')
        return xasprintf("%s", name);
    if (directory == AT_FDCWD)
        return xasprintf("/proc/%d/cwd/%s", thread->tid, name);
    return xasprintf("/proc/%d/fd/%d%s%s", thread->tid, directory, name[0] ? "/" : "", name);
}

static void on_exec(struct thread *thread)
{
    struct process *process = thread->process;
    char name[PATH_MAX];
    struct errbuf err;

    thread_continue(thread);
    if ((thread->reply.value = peek_string(process, thread->request.exec.path, name, sizeof(name))))
        return;

    char *path = exec_path(thread, name);

    if (!program_check(path, name, &err))
        die("host%u: %s", host_of(thread)->number, err.text);
    free(path);
    process->loading = true;
    journal_by(thread, EVENT(process_exec, basename(name),
                             .pid = journal_pid(run_of(thread), process->pid)));
}

static void on_exec_failed(struct thread *thread)
{
    thread->process->loading = false;
    thread_continue(thread);
}

static void on_exit_request(struct thread *thread)
{
    handoff_release(thread);
    if (thread->request.exit.whole_process || thread_is_alone(thread))
        process_exited(thread->process);
    else
        thread_exited(thread);
}

static void on_idle(struct thread *thread)
{
    const struct run *run = run_of(thread);
    uint64_t sleep_ns = MAX(MIN(thread->request.idle.sleep_ns, run->config->time_limit_ns), 1);

    thread_idle(thread, (unsigned)thread->request.idle.idleness, time_after(now(run), sleep_ns));
}

/* The preload tries its real call again after any reply but an interruption. */
static void on_wait(struct thread *thread)
{
    struct run *run = run_of(thread);
    const struct request *request = &thread->request;

    timeline_run(&run->timeline, now(run) + WAIT_NS);
    thread_block(thread,
                 request->wait.reason == WAIT_CHILD ? &thread->process->child_waiters : NULL,
                 request->wait.deadline_ns);
    if (request->wait.reason == WAIT_FDS)
        real_fds_await(thread);
    if (thread->interrupted)
        thread_wake(thread);
}

static void end_wait(struct thread *thread)
{
    if (thread->interrupted)
        thread->reply.kind = REPLY_INTERRUPTED;
    else if (now(run_of(thread)) >= thread->request.wait.deadline_ns)
        thread->reply.value = -ETIMEDOUT;
    if (thread->reply.value && thread->request.wait.reason == WAIT_FDS)
        rdma_wait_timed_out(thread);
    thread->interrupted = false;
}

static void on_syscall(struct thread *thread)
{
    kernel_call(thread, thread->request.resumed);
    if (thread->state != THREAD_RUNNING)
        return;
    /* A call that changed nothing is no choice point, and a real call must follow at once. */
    if (thread->reply.kind == REPLY_PASS || thread->reply.value == -EAGAIN)
        thread_continue(thread);
    else
        thread_ready(thread);
}

static void journal_unmapping(struct thread *thread, uint64_t length)
{
    struct event *event =
        EVENT(unmapped, NULL, .addr = thread->request.range.start, .length = length);

    if (!length)
        return;
    event->stack = stack_of_thread(thread);
    journal_by(thread, event);
}

static void on_unmap(struct thread *thread)
{
    const struct request *request = &thread->request;

    journal_unmapping(thread,
                      pins_detach(thread->process, request->range.start, request->range.length));
    thread_continue(thread);
}

static void on_moved(struct thread *thread)
{
    const struct request *request = &thread->request;

    pins_move(thread->process, request->range.start, request->range.length,
              request->range.new_start);
    if (request->range.new_start != request->range.start) /* or only its protection has changed */
        journal_unmapping(thread, request->range.length);
    thread_continue(thread);
}

static void on_fault(struct thread *thread)
{
    thread->reply.value = faults_on_call(thread);
    thread_continue(thread);
}

static void on_point(struct thread *thread)
{
    thread->reply.value = thread->os->delay.point.forced;
    delay_inject(thread, thread->os->delay, stack_of_delayed_thread);
}

void request_serve(struct thread *thread)
{
    static void (*const handlers[REQUEST_KINDS])(struct thread *) = {
        [REQUEST_HELLO] = on_hello,       [REQUEST_BORN] = on_born,
        [REQUEST_EXEC] = on_exec,         [REQUEST_EXEC_FAILED] = on_exec_failed,
        [REQUEST_EXIT] = on_exit_request, [REQUEST_SYSCALL] = on_syscall,
        [REQUEST_YIELD] = thread_ready,   [REQUEST_IDLE] = on_idle,
        [REQUEST_WAIT] = on_wait,         [REQUEST_UNMAP] = on_unmap,
        [REQUEST_MOVED] = on_moved,       [REQUEST_SPIN_STEP] = spin_deschedule,
        [REQUEST_FAULT] = on_fault,       [REQUEST_POINT] = on_point,
    };
    uint32_t kind = thread->request.kind;

    thread->reply = (struct reply){0};
    if (kind < REQUEST_KINDS && handlers[kind])
        handlers[kind](thread);
    else
        report_stray_write(thread);
}

void request_retry(struct thread *thread)
{
    if (thread->request.kind == REQUEST_WAIT)
        end_wait(thread);
    else
        kernel_call(thread, true);
}
