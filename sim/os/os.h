/*
 * sim/os is the supervisor's side of real Linux processes: starting them, handing the CPU to one
 * thread at a time, reading their memory, their real descriptors and streams, and gdb. It uses
 * sim/core and sim/sched. It knows nothing of the simulated kernel or the devices, which hear of
 * processes through struct os_hooks. What depends on the CPU is in x86_64/.
 *
 * This is the only layer where real time passes, so its invariant is that real time never shapes a
 * run. Where that cannot hold, the result is marked as not replayable.
 */
#ifndef SIM_OS_OS_H
#define SIM_OS_OS_H

#include "sim/sched/delays.h"
#include "sim/sched/scheduler.h"

struct os_hooks {
    void (*process_started)(struct process *process, const struct process *parent /* or NULL */);
    void (*process_ended)(struct process *process);
    void (*thread_ended)(struct thread *thread);
    void (*futexes_changed)(struct run *run);    /* by the real kernel, as a thread ended */
    void (*died_running)(struct thread *thread); /* its outbox has yet to be emptied */
    void (*wall_limit)(struct run *run);         /* must stop the run */
};

/* Each module keeps its own state behind one of the pointers. */
struct os {
    int signal_fd; /* for the signals that end a run early */
    struct streams *streams;
    struct execution **executions;
    size_t execution_count;
    void (*execution_ended)(void *data, struct execution *execution); /* or NULL */
    void *execution_data;
    char **workdirs; /* by host; or NULL */

    /* Under simulation only. */
    const struct os_hooks *hooks;
    struct shared *shared;
    bool has_scratch; /* see scratch.h */
    struct handoff *handoff;
    struct real_fds *real_fds;
    struct spin_proof *spin_proof;
    struct debugger *debugger;
    struct restarts *restarts; /* on any backend */
};

struct os_process {
    int pidfd;
    struct execution *execution;
    struct mapping *code; /* see code_map.h; in order of address */
    size_t code_count;
    bool has_all_code;
    struct map stacks; /* the journal's numbers, by its own */

    /* sim/rdma keeps these, and each hand-off copies them to struct shared. */
    uint64_t pinned_start, pinned_end, dma_writes;
};

struct os_thread {
    uint32_t slot;      /* in `wake_words` */
    int reply_fd;       /* is sent with its reply; -1: none */
    bool owns_reply_fd; /* the supervisor's copy is then closed */
    int *awaited_fds;   /* the supervisor's copies of the real descriptors that it waits for */
    size_t awaited_count;
    struct cycle *cycle; /* while it is THREAD_SPINNING */
    struct delay delay;  /* what was decided for its REQUEST_POINT */
    char name[16];       /* as it was last recorded; the kernel allows no more */
};

/* Sets run->os, with the part that a run on any backend needs. It lasts as long as the process. */
void os_new(struct run *run);
void os_start_simulation(struct run *run, const struct os_hooks *hooks);

/* These stop the run if it is time: the first for Ctrl-C and the like, the second also for the wall
 * limit. */
void os_check_signals(struct run *run);
void os_check_limits(struct run *run);

const char *syscall_name(uint64_t number); /* an unknown one's lasts until the next call */

#endif
