/* The scheduler's state, which only the files of this folder touch. */
#ifndef SIM_SCHED_STATE_H
#define SIM_SCHED_STATE_H

#include "sim/sched/housekeeping.h"

struct sched_host {
    struct host *host;
    struct thread_list pollers; /* its idle and spinning threads */
    uint32_t spinning_count, threads_created;
    bool active; /* its memory may have changed since the spinning threads were last looked at */
    struct timer wake_timer;
    uint64_t paused_until_ns;
};

struct startup {
    uint32_t started_count;
    uint32_t done_count; /* so many hosts, from the first, have ended or are daemons */
    uint64_t waiting_since_ns;
    uint64_t delayed_before_ns; /* choices_delayed_ns() at that time */
    bool winding_down;
    struct timer timer; /* starts the next host */

    bool (*driver)(void *data); /* or NULL */
    void *driver_data;
    bool awaits_rest; /* the driver does */
};

struct sched {
    struct run *run;
    const struct sched_ops *ops;
    struct sched_host *hosts;
    struct process_list processes;
    struct map by_pid;
    uint32_t threads_created;

    struct thread_list ready;
    uint32_t ready_count, delayed_count, spinning_count;
    struct thread *current;    /* it owns the timeslice that ends at slice_end_ns */
    struct thread *continuing; /* see thread_continue() */
    uint64_t slice_end_ns;
    bool current_has_spun; /* it has made no request since it slept in a spin loop */
    uint64_t quiet_ns;     /* how long the pollers have found nothing in a quiet run */

    struct startup startup;
    struct housekeeping housekeeping;
    const char *stall_reason;
};

void on_thread_timer(struct timer *timer); /* queues.c */

/* startup.c */
bool startup_advance(struct sched *sched); /* false: the run is over */
bool startup_commands_done(struct sched *sched);
bool startup_is_waiting(const struct sched *sched); /* for the programs to come to rest */

#endif
