#include "sim/sched/task.h"

#include "sim/core/journal.h"
#include "sim/sched/state.h"

struct process_list *processes_of(const struct run *run)
{
    return &run->sched->processes;
}

struct process *process_with_pid(const struct run *run, pid_t pid)
{
    return map_get(&run->sched->by_pid, (uint64_t)pid);
}

struct process *process_add(struct host *host, pid_t pid, pid_t parent_pid)
{
    struct sched *sched = host->run->sched;
    struct process *process = NEW(struct process);

    *process = (struct process){.host = host, .pid = pid, .parent_pid = parent_pid};
    TAILQ_INIT(&process->threads);
    TAILQ_INIT(&process->child_waiters);
    TAILQ_INSERT_TAIL(&sched->processes, process, link);
    map_put(&sched->by_pid, (uint64_t)pid, process);
    return process;
}

void process_unlink(struct process *process)
{
    struct sched *sched = process->host->run->sched;

    assert(TAILQ_EMPTY(&process->threads) && TAILQ_EMPTY(&process->child_waiters));
    TAILQ_REMOVE(&sched->processes, process, link);
    map_remove(&sched->by_pid, (uint64_t)process->pid);
}

void thread_renumber(struct thread *thread)
{
    thread->ordinal = ++host_of(thread)->sched->threads_created;
}

struct thread *thread_add(struct process *process, pid_t tid)
{
    struct thread *thread = NEW(struct thread);

    *thread = (struct thread){.process = process,
                              .tid = tid,
                              .number = ++process->host->run->sched->threads_created,
                              .timer.fire = on_thread_timer};
    thread_renumber(thread);
    TAILQ_INSERT_TAIL(&process->threads, thread, in_process);
    return thread;
}

void thread_remove(struct thread *thread)
{
    struct process *child;

    assert(thread->state == THREAD_RUNNING && !thread->queue && !timer_armed(&thread->timer));
    TAILQ_FOREACH (child, processes_of(run_of(thread)), link)
        if (child->vfork_parent == thread)
            child->vfork_parent = NULL;
    TAILQ_REMOVE(&thread->process->threads, thread, in_process);
    free(thread);
}

void journal_by(const struct thread *thread, struct event *event)
{
    event->process = (uint32_t)journal_pid(run_of(thread), thread->process->pid);
    event->thread = thread->ordinal;
    journal_at(host_of(thread), event);
}
