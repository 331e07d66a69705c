/* The supervisor's picture of hosts, processes and threads. */
#ifndef SIM_SCHED_TASK_H
#define SIM_SCHED_TASK_H

#include "shim/abi/protocol.h"
#include "sim/core/config.h"
#include "sim/core/timeline.h"

TAILQ_HEAD(thread_list, thread);

enum thread_state {
    THREAD_RUNNING,
    THREAD_READY,
    THREAD_PAUSED,  /* by the schedule, until its timer */
    THREAD_BLOCKED, /* in a call */
    THREAD_NAPPING, /* it only looks and waits */
    THREAD_STOPPED, /* it was proved to spin on memory */
};

/* What a blocked call keeps between its tries. */
struct wait {
    bool again;
    uint64_t deadline_ns, bytes_done;
    struct file *file;
    uint64_t futex_address;
    uint32_t futex_value, futex_bits;
    int *watched; /* the supervisor's copies of real descriptors */
    size_t watched_count;
};

struct thread {
    TAILQ_ENTRY(thread) in_process, in_queue;
    struct thread_list *queue; /* the one that it is in, or NULL */
    struct process *process;
    pid_t tid;
    uint32_t number, slot;
    uint32_t ordinal;            /* on its host, from 1; an exec gives it a new one */
    uint64_t ready_ns, demotion; /* when it became ready, and when it was last held up */
    enum thread_state state;
    struct request request;
    struct reply reply;
    int gift_fd;      /* sent with the reply; -1: none */
    bool owns_gift;   /* the supervisor's copy is then closed */
    bool retry;       /* its call is tried again before it runs */
    bool interrupted; /* a signal came since it last heard */
    bool behind;      /* its host was stirred by what it left in the outbox, or while it ran */
    struct timer timer;
    struct wait wait;
    struct cycle *cycle; /* while stopped */
};

struct process {
    TAILQ_ENTRY(process) link;
    struct host *host, *next_child_host; /* the second is NULL for its own */
    uint64_t output_inode;               /* of the pipe that its first ancestor was given */
    pid_t pid, parent_pid;
    int pidfd;
    bool loading; /* between an exec and the preload's first word */
    uint32_t images;
    struct thread_list threads;
    struct thread_list futex_waiters, child_waiters;
    struct thread *vfork_parent;
    struct mapping *code; /* where its modules lie, as last seen */
    size_t code_count;
    struct map stacks;             /* the journal's numbers, by its own */
    struct placements *placements; /* see pins.c */
    uint64_t placed;
    uint64_t held_ns; /* for how long one of its threads was last held up */
    uint32_t timeouts_seen;
    struct file **files;
    size_t file_slots;
    TAILQ_HEAD(, signal_timer) timers;
    int next_timer_id;
    TAILQ_HEAD(, pin) pins;
    uint64_t pinned_start, pinned_end, pinned_bytes;
    uint64_t memlock_bytes, memlock_ceiling;
};

struct host {
    uint32_t number;
    struct node *node;
    pid_t main_pid;
    bool described, ended;
    bool lost, doomed;            /* by injected faults */
    uint64_t paused_until_ns;     /* likewise */
    int exit_status, exit_signal; /* -1 and 0 where there is none */
    struct thread_list idlers;    /* napping or stopped */
    uint32_t stopped_count, threads_created;
    bool stirred; /* its memory may have changed since the stopped ones were last looked at */
    struct timer stir;
    uint64_t random_counter;
    uint64_t output_inode;
};

TAILQ_HEAD(process_list, process);

extern struct timeline timeline;
extern struct shared *shared;
extern struct host *hosts;
extern struct process_list processes;

static inline uint64_t now(void)
{
    return timeline.now_ns;
}

static inline struct host *host_of(const struct thread *thread)
{
    return thread->process->host;
}

/* tasks.c */
struct process *process_create(struct host *host, pid_t pid, const struct process *parent);
struct process *process_with_pid(pid_t pid);
struct thread *thread_create(struct process *process, pid_t tid);
uint32_t next_free_slot(void); /* 0: there are too many threads */
void thread_destroy(struct thread *thread);
void thread_exited(struct thread *thread); /* both wait until the kernel is done with it */
void process_exited(struct process *process);
void process_kill(struct process *process);
void process_release_parent(struct process *process);

/* scheduler.c */
void scheduler_run(void);
void thread_continue(struct thread *thread); /* next, with no choice in the matter */
void thread_queue(struct thread *thread);    /* after those that are ready */
void thread_ready(struct thread *thread);    /* the same, but the schedule may pause it first */
void thread_finish(struct thread *thread, int64_t value);
void thread_park(struct thread *thread, enum thread_state state, struct thread_list *queue,
                 uint64_t deadline_ns);
void thread_unpark(struct thread *thread);
void thread_wake(struct thread *thread);
void thread_interrupt(struct thread *thread);
void process_interrupt(struct process *process);
void wake_all(struct thread_list *queue);
void host_pause(struct host *host, uint64_t until_ns);
void host_stir(struct host *host); /* something happened that an idle thread may be looking for */
void host_stir_at(struct host *host, uint64_t due_ns); /* or at any stir before that */

bool scheduler_is_idle(void); /* nothing but the running thread has anything to do */

/* holdups.c */
bool holdup_is_due(const struct thread *thread); /* at the point that the mailbox names */
void holdup_begin(struct thread *thread);

/* requests.c */
void serve(struct thread *thread);       /* its new request */
void serve_again(struct thread *thread); /* the call that it was blocked in */
void drain_outbox(struct thread *thread);

/* turns.c: the real side of a turn. */
void turns_open(void);
void turns_start_clock(void); /* the part of that which a run in real time needs too */
void turns_check_signals(void);
void turns_watch_process(struct process *process);
void turns_forget_process(struct process *process);
void turn_give(struct thread *thread);
bool turn_errand(struct thread *thread, enum reply_kind errand); /* false if it was not run */
bool turn_await(struct thread *thread); /* false: its process died, or the run must stop */
void turns_check_now(void);             /* for Ctrl-C and the wall limit */
void turns_check_limits(void);          /* the same, but cheap enough for every step of the clock */
int stop_signal_fd(void);
int courier_fd(void);
void turns_inherit(void); /* in a child that is about to exec */
uint64_t wall_ns(void);

/* launch.c */
void launch(struct host *host); /* its process runs nothing before its first turn */
void launch_check(const struct process *process);
uint64_t environment_hash(void);

/* supervisor.c */
void stop_signals(sigset_t *set); /* those that end a run early */
void kill_descendants(void);
bool write_file(const char *path, char *text); /* frees the text */

/* Carries out a run in a new process, with the first set of clone flags that the kernel allows. */
int supervise(const struct run_config *wanted, void (*carry_out)(int flags), const int *attempts,
              size_t count);

#endif
