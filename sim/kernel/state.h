/* The simulated kernel's state, for a run and for each host, process and thread. */
#ifndef SIM_KERNEL_STATE_H
#define SIM_KERNEL_STATE_H

#include "sim/kernel/kernel.h"

struct kernel {
    struct run *run;
    const struct kernel_driver *driver;
    uint32_t last_file_id;
    TAILQ_HEAD(, file) changed_files; /* their descriptors may not show their readiness yet */
    struct map files_in_transit;      /* by id: given to a thread, with no descriptor number yet */
    TAILQ_HEAD(, passed_file) passed_files; /* over Unix sockets */
    TAILQ_HEAD(, signal_timer) cpu_timers;  /* those that count a process's CPU time */
    struct map sockets;                     /* by file id */
    struct timer paths_timer;               /* see ip_paths_changed() */
    struct thread_list shared_futex_waiters, pi_futex_waiters;
    char **unsupported; /* the texts that have been reported */
    size_t unsupported_count;
};

struct kernel_host {
    TAILQ_HEAD(, socket) bound_sockets;
    TAILQ_HEAD(, time_wait) time_waits; /* the oldest first */
    struct map time_waits_by_id;
    TAILQ_HEAD(, segment) held_segments; /* in the order of their sending */
    uint64_t last_arrival_ns;            /* of the segments that belong to no open socket */
    unsigned next_ephemeral_port;
    TAILQ_HEAD(, semaphore_set) semaphore_sets;
    int next_semaphore_id;
    struct vfs_tree *tree;
    uint64_t random_words; /* how many it has drawn */
};

struct kernel_process {
    struct file **files; /* by descriptor; NULL for one that is closed or real */
    size_t file_slots;
    char *directory;                  /* the working directory if it is virtual, and else NULL */
    struct thread_list futex_waiters; /* on private futexes */
    TAILQ_HEAD(, signal_timer) timers;
    int next_timer_id;
    uint64_t memlock_bytes, memlock_ceiling; /* RLIMIT_MEMLOCK, soft and hard */
};

/* What the thread's current system call keeps between its tries. */
struct kernel_thread {
    bool again; /* this is not the first try */
    uint64_t began_ns, deadline_ns, bytes_done;
    unsigned messages_done; /* by recvmmsg() */
    struct file *file;      /* held, so that a blocked call keeps it open, as in Linux */
    uint64_t futex_address;
    uint32_t futex_value, futex_bits;
};

#endif
