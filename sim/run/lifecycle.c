/* Processes and threads coming and going. */
#include <poll.h>
#include <sched.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sim/core/journal.h"
#include "sim/core/result.h"
#include "sim/kernel/kernel.h"
#include "sim/os/memory.h"
#include "sim/os/real_fds.h"

struct process_list processes = TAILQ_HEAD_INITIALIZER(processes);

static struct map by_pid;
static uint32_t *spare_slots, spare_count, slots_used, threads_created;

struct process *process_with_pid(pid_t pid)
{
    return map_get(&by_pid, (uint64_t)pid);
}

struct process *process_create(struct host *host, pid_t pid, const struct process *parent)
{
    struct process *process = NEW(struct process);

    *process = (struct process){.host = host,
                                .output_inode = parent ? parent->output_inode : host->output_inode,
                                .pid = pid,
                                .parent_pid = parent ? parent->pid : 0,
                                .pidfd = (int)syscall(SYS_pidfd_open, pid, 0)};
    if (process->pidfd < 0)
        die("cannot watch process %d: pidfd_open: %s", pid, strerror(errno));
    if (!host->described)
        describe_devices(host);
    host->described = true;
    TAILQ_INIT(&process->threads);
    TAILQ_INIT(&process->futex_waiters);
    TAILQ_INIT(&process->child_waiters);
    TAILQ_INSERT_TAIL(&processes, process, link);
    map_put(&by_pid, (uint64_t)pid, process);
    kernel_process_started(process, parent);
    turns_watch_process(process);
    journal_at(host, EVENT(process_start, NULL, .pid = journal_pid(pid),
                           .parent = journal_pid(process->parent_pid)));
    return process;
}

uint32_t next_free_slot(void)
{
    return spare_count ? spare_slots[spare_count - 1] : (slots_used + 1) % MAX_THREADS;
}

static void timer_fired(struct timer *timer)
{
    struct thread *thread = CONTAINER_OF(timer, struct thread, timer);

    if (thread->state == THREAD_BLOCKED)
        thread_wake(thread);
    else
        thread_queue(thread);
}

struct thread *thread_create(struct process *process, pid_t tid)
{
    struct thread *thread = NEW(struct thread);

    *thread = (struct thread){.process = process,
                              .tid = tid,
                              .number = ++threads_created,
                              .ordinal = ++process->host->threads_created,
                              .slot = next_free_slot(),
                              .gift_fd = -1,
                              .timer.fire = timer_fired};
    if (spare_count)
        spare_count--;
    else
        slots_used++;
    shared->wake_words[thread->slot] = 0;
    TAILQ_INSERT_TAIL(&process->threads, thread, in_process);
    return thread;
}

void thread_destroy(struct thread *thread)
{
    struct process *child;

    thread_unpark(thread);
    kernel_thread_ended(thread);
    TAILQ_FOREACH (child, &processes, link)
        if (child->vfork_parent == thread)
            child->vfork_parent = NULL;
    TAILQ_REMOVE(&thread->process->threads, thread, in_process);
    if (!spare_slots)
        spare_slots = xzalloc(MAX_THREADS * sizeof(*spare_slots));
    spare_slots[spare_count++] = thread->slot;
    free(thread);
}

/* A first thread stays as a zombie for as long as any other lives. */
static bool is_gone(const struct thread *thread)
{
    if (thread->tid != thread->process->pid)
        return tgkill(thread->process->pid, thread->tid, 0) != 0;
    return strchr("ZX", thread_kernel_state(thread));
}

/* The kernel clears the word that pthread_join waits on only after the thread's last request. */
void thread_exited(struct thread *thread)
{
    struct process *process = thread->process;

    /* Not sched_yield(), which does not reach a process of another session. */
    while (!is_gone(thread))
        usleep(1);
    journal_by(thread, EVENT(thread_exit, NULL));
    thread_destroy(thread);
    futex_recheck();
    host_stir(process->host);
}

void process_release_parent(struct process *process)
{
    if (process->vfork_parent)
        thread_finish(process->vfork_parent, 0);
    process->vfork_parent = NULL;
}

static void note_exit(const struct process *process, int status, int signal)
{
    struct event *event = EVENT(process_exit, NULL, .pid = journal_pid(process->pid),
                                .exit = (uint64_t)status, .signal = (uint64_t)signal);

    event->process = (uint32_t)event->fields[0];
    journal_at(process->host, event);
}

static void collect_status(struct process *process)
{
    struct host *host = process->host;
    siginfo_t info = {0};

    /* This fails unless it is the supervisor's own child, or an orphan. A debugger hears first. */
    if (waitid(P_PID, (id_t)process->pid, &info,
               WEXITED | __WALL | (process->pid == host->main_pid ? 0 : WNOHANG)) ||
        !info.si_pid) {
        note_exit(process, 0, 0);
        return;
    }

    int status = info.si_code == CLD_EXITED ? info.si_status : -1;
    int signal = info.si_code == CLD_EXITED ? 0 : info.si_status;

    note_exit(process, MAX(status, 0), signal);
    if (process->pid == host->main_pid && !host->ended)
        result_host_ended(host, status, signal);
}

void process_exited(struct process *process)
{
    struct process *parent = process_with_pid(process->parent_pid);

    while (poll(&(struct pollfd){.fd = process->pidfd, .events = POLLIN}, 1, -1) != 1)
        continue;
    TAILQ_FOREACH_SAFE (thread, &process->threads, in_process)
        thread_destroy(thread);
    watch_stir();
    watch_settle();
    collect_status(process);
    kernel_process_ended(process);
    process_release_parent(process);
    TAILQ_REMOVE(&processes, process, link);
    map_remove(&by_pid, (uint64_t)process->pid);
    futex_recheck();
    host_stir(process->host);
    if (parent) {
        wake_all(&parent->child_waiters);
        process_interrupt(parent);
    }
    turns_forget_process(process);
    journal_forget_pid(process->pid);
    map_clear(&process->stacks);
    free(process->placements);
    free(process->code);
    free(process);
}

void process_kill(struct process *process)
{
    kill(process->pid, SIGKILL);
    process_exited(process);
}
