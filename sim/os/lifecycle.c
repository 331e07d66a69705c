#include "sim/os/lifecycle.h"

#include <poll.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sim/core/journal.h"
#include "sim/os/code_map.h"
#include "sim/os/handoff.h"
#include "sim/os/memory.h"
#include "sim/os/real_fds.h"

struct process *process_create(struct host *host, pid_t pid, const struct process *parent)
{
    struct run *run = host->run;
    struct process *process = process_add(host, pid, parent ? parent->pid : 0);

    process->os = NEW(struct os_process);
    process->os->execution = parent ? parent->os->execution : NULL;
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
    code_map_clear(process);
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

/* As wait(2) would give it, for a zombie that is another process's child. 0 if it has gone. */
static int zombie_status(pid_t pid)
{
    char *path = xasprintf("/proc/%d/stat", pid), *line = NULL;
    FILE *file = fopen(path, "re");
    size_t size = 0;
    /* exit_code is the last field; see proc(5). The name before it may hold a newline. */
    const char *field = file && getdelim(&line, &size, '\0', file) > 0 ? strrchr(line, ' ') : NULL;
    int status = field ? (int)strtol(field, NULL, 10) : 0;

    if (file)
        fclose(file);
    free(line);
    free(path);
    return status;
}

static void collect_status(struct process *process)
{
    struct execution *execution = process->os->execution;
    bool is_first = process->pid == execution->pid && !execution->ended;
    int wait_status;

    /* This fails unless it is the supervisor's own child, or an orphan. A debugger hears first. */
    if (waitpid(process->pid, &wait_status, __WALL | (is_first ? 0 : WNOHANG)) != process->pid)
        wait_status = zombie_status(process->pid);

    int status = WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : -1;
    int signal = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0;

    if (signal && !is_first)
        execution_child_killed(execution, process->host,
                               journal_pid(process->host->run, process->pid), signal);
    journal_exit(process, MAX(status, 0), signal);
    if (is_first)
        execution_ended(execution, status, signal);
}

static void process_free(struct process *process)
{
    handoff_remove_process(process);
    close(process->os->pidfd);
    journal_forget_pid(process->host->run, process->pid);
    map_clear(&process->os->stacks);
    code_map_clear(process);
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
