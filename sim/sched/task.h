/*
 * The processes and threads of a simulated run, as the scheduler sees them.
 *
 * A thread is in at most one list at a time: the ready queue, its host's idle threads, or the
 * waiters for whatever blocks it. A thread in THREAD_RUNNING is in none.
 */
#ifndef SIM_SCHED_TASK_H
#define SIM_SCHED_TASK_H

#include "shim/abi/protocol.h"
#include "sim/core/run.h"

TAILQ_HEAD(thread_list, thread);
TAILQ_HEAD(process_list, process);

enum thread_state {
    THREAD_RUNNING,  /* or its request is being served */
    THREAD_READY,    /* in the ready queue */
    THREAD_DELAYED,  /* by a choice or a pause fault, until its timer */
    THREAD_BLOCKED,  /* in a call */
    THREAD_IDLE,     /* it only polls, and sleeps until its timer or some event on its host */
    THREAD_SPINNING, /* it was proved to spin, and sleeps until the memory that it reads changes */
};

struct thread {
    TAILQ_ENTRY(thread) in_process, in_queue;
    struct thread_list *queue; /* the one that it is in, or NULL */
    struct process *process;
    pid_t tid;
    uint32_t number;  /* in the run, from 1 */
    uint32_t ordinal; /* on its host, from 1; an exec gives it a new one */

    enum thread_state state;
    struct timer timer;
    uint64_t since_ns;        /* when it entered that state */
    uint64_t last_delayed_ns; /* when a delay was last injected at one of its points; or 0 */
    unsigned idleness;        /* enum idleness, while it is idle */
    bool retry;               /* its blocked call is tried again before it runs */
    bool interrupted;         /* a signal has come since it was last told of one */
    bool missed_activity;     /* something happened on its host while it ran ahead of the devices */

    struct request request; /* its latest, copied out of the shared memory */
    struct reply reply;

    struct os_thread *os;
    struct kernel_thread *kernel; /* NULL until its first simulated system call */
};

struct process {
    TAILQ_ENTRY(process) link;
    struct host *host;
    struct host *next_child_host; /* where its next child is born, as under ssh; NULL: its own */
    pid_t pid, parent_pid;
    struct thread_list threads, child_waiters;
    struct thread *vfork_parent; /* which waits until this process execs or ends */
    bool loading;                /* between an exec and the preload's first request */
    uint32_t images;             /* how many programs it has loaded */
    uint64_t delayed_until_ns;   /* when the last delay of its threads ends */

    struct os_process *os;
    struct kernel_process *kernel;
    struct rdma_process *rdma;
};

static inline struct host *host_of(const struct thread *thread)
{
    return thread->process->host;
}

static inline struct run *run_of(const struct thread *thread)
{
    return host_of(thread)->run;
}

/* These only keep the books. sim/os deals with the real process. A new thread is THREAD_RUNNING. */
struct process *process_add(struct host *host, pid_t pid, pid_t parent_pid);
void process_unlink(struct process *process); /* it has no thread left; the caller frees it */
struct thread *thread_add(struct process *process, pid_t tid);
void thread_remove(struct thread *thread);
void thread_renumber(struct thread *thread); /* at an exec */

struct process_list *processes_of(const struct run *run); /* in order of birth */
struct process *process_with_pid(const struct run *run, pid_t pid);

static inline bool thread_is_alone(const struct thread *thread)
{
    return TAILQ_FIRST(&thread->process->threads) == thread && !TAILQ_NEXT(thread, in_process);
}

/* It cannot be woken, since its child is running on its stack. */
static inline bool thread_in_vfork(const struct thread *thread)
{
    return thread->state == THREAD_BLOCKED && thread->request.kind == REQUEST_BORN;
}

/* Journals an event as the thread's. */
void journal_by(const struct thread *thread, struct event *event);

#endif
