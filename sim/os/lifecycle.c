#include "sim/os/lifecycle.h"

#include <poll.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sim/core/journal.h"
#include "sim/os/handoff.h"
#include "sim/os/memory.h"
#include "sim/os/real_fds.h"
#include "sim/os/streams.h"

struct process *process_create(struct host *host, pid_t pid, const struct process *parent)
{
    struct run *run = host->run;
    struct process *process = process_add(host, pid, parent ? parent->pid : 0);

    process->os = NEW(struct os_process);
    process->os->output_inode = parent ? parent->os->output_inode : output_inode(host);
    if ((process->os->pidfd = (int)syscall(SYS_pidfd_open, pid, 0)) < 0)
        die("cannot watch process %d: pidfd_open: %s", pid, strerror(errno));
    run->os->hooks->process_started(process, parent);
    handoff_add_process(process);

    uint64_t number = journal_pid(run, pid);

    journal_at(host, EVENT(process_start, NULL, .pid = number,
                           .parent = journal_pid(run, process->parent_pid)));
    return process;
}

struct thread *thread_create(struct process *process, pid_t tid)
{
    struct thread *thread = thread_add(process, tid);

    thread->os = NEW(struct os_thread);
    *thread->os = (struct os_thread){.slot = handoff_take_slot(run_of(thread)), .reply_fd = -1};
    return thread;
}

static void thread_destroy(struct thread *thread)
{
    struct run *run = run_of(thread);

    thread_dequeue(thread);
    run->os->hooks->thread_ended(thread);
    handoff_free_slot(run, thread->os->slot);
    free(thread->os);
    thread_remove(thread);
}

void process_execed(struct thread *thread)
{
    struct process *process = thread->process;

    TAILQ_FOREACH_SAFE (other, &process->threads, in_process)
        if (other != thread)
            thread_destroy(other);
    thread->tid = process->pid;
    /* A host's own command has run nothing before its first image, so it keeps the ordinal 1. */
    if (process->images++ || process->parent_pid)
        thread_renumber(thread);
    process->loading = false;
    process->os->code_count = 0;
    map_clear(&process->os->stacks);
}

/* The main thread stays as a zombie for as long as any other lives. */
static bool is_gone(const struct thread *thread)
{
    if (thread->tid != thread->process->pid)
        return tgkill(thread->process->pid, thread->tid, 0) != 0;
    return strchr("ZX", thread_kernel_state(thread));
}

void thread_exited(struct thread *thread)
{
    struct host *host = host_of(thread);

    /* Not sched_yield(), which does not give the CPU to a process of another session. */
    while (!is_gone(thread))
        usleep(1);
    journal_by(thread, EVENT(thread_exit, NULL));
    thread_destroy(thread);
    host->run->os->hooks->futexes_changed(host->run);
    host_wake_pollers(host);
}

void process_release_vfork_parent(struct process *process)
{
    if (process->vfork_parent)
        thread_finish(process->vfork_parent, 0);
    process->vfork_parent = NULL;
}

static void journal_exit(const struct process *process, int status, int signal)
{
    uint64_t number = journal_pid(process->host->run, process->pid);
    struct event *event = EVENT(process_exit, NULL, .pid = number, .exit = (uint64_t)status,
                                .signal = (uint64_t)signal);

    event->process = (uint32_t)number;
    journal_at(process->host, event);
}

static void collect_status(struct process *process)
{
    struct host *host = process->host;
    bool is_command = process->pid == host->main_pid;
    siginfo_t info = {0};

    /* This fails unless it is the supervisor's own child, or an orphan. A debugger hears first. */
    if (waitid(P_PID, (id_t)process->pid, &info, WEXITED | __WALL | (is_command ? 0 : WNOHANG)) ||
        !info.si_pid) {
        journal_exit(process, 0, 0);
        return;
    }

    int status = info.si_code == CLD_EXITED ? info.si_status : -1;
    int signal = info.si_code == CLD_EXITED ? 0 : info.si_status;

    journal_exit(process, MAX(status, 0), signal);
    if (is_command && !host->ended)
        result_host_ended(host, status, signal);
}

static void process_free(struct process *process)
{
    handoff_remove_process(process);
    close(process->os->pidfd);
    journal_forget_pid(process->host->run, process->pid);
    map_clear(&process->os->stacks);
    free(process->os->code);
    free(process->os);
    free(process);
}

void process_exited(struct process *process)
{
    struct run *run = process->host->run;
    struct process *parent = process_with_pid(run, process->parent_pid);

    while (poll(&(struct pollfd){.fd = process->os->pidfd, .events = POLLIN}, 1, -1) != 1)
        continue;
    TAILQ_FOREACH_SAFE (thread, &process->threads, in_process)
        thread_destroy(thread);
    /* Its last output comes before its exit. */
    real_fds_changed(run);
    real_fds_poll(run);
    collect_status(process);
    run->os->hooks->process_ended(process);
    process_release_vfork_parent(process);
    process_unlink(process);
    run->os->hooks->futexes_changed(run);
    host_wake_pollers(process->host);
    if (parent) {
        wake_all(&parent->child_waiters);
        process_interrupt(parent); /* for SIGCHLD */
    }
    process_free(process);
}

void process_kill(struct process *process)
{
    kill(process->pid, SIGKILL);
    process_exited(process);
}
