/*
 * sim/sched decides which thread runs next, for how long, and what it means when none can. It uses
 * only sim/core and makes no system call. Everything real goes through struct sched_ops, so a test
 * can drive it with scripted threads.
 *
 * Policy:
 * - One thread of the whole run is running at a time. Ready threads take timeslices in FIFO order,
 *   and a thread whose request is answered at once keeps the rest of its timeslice.
 * - A running thread has a deadline: the next timer, or the end of its timeslice if another thread
 *   is ready. Until then it advances the virtual clock itself, and the devices catch up afterwards.
 * - When no thread is ready, virtual time skips to the next timer.
 * - A thread that only polls is descheduled for a while, and any activity on its host wakes it.
 * - The run is quiet when the only timers left are those of pollers that read no clock. The pollers
 *   then take turns. If they find nothing for long enough, or there are none, the run has hung.
 * - A run that only timers keep going may have hung too (housekeeping.h).
 * - Hosts start in order, each when those before it are waiting (startup.c).
 *
 * Choices vary this: which ready thread runs (`next`), a shorter timeslice (`slice`), a late
 * wake-up (`pause`), a late start (`start`), and delays at scheduling points (delays.h).
 *
 * Invariants:
 * - Each decision depends only on the run's own state and choices, and goes into the digest.
 * - No choice passes over a thread that has been ready for long, so none starves.
 * - A thread of a paused host is never ready.
 */
#ifndef SIM_SCHED_SCHEDULER_H
#define SIM_SCHED_SCHEDULER_H

#include "sim/core/result.h"
#include "sim/sched/task.h"

/* What the scheduler gives a thread, and the thread hands back. */
struct timeslice {
    uint64_t deadline_ns;    /* the thread may bring it forward */
    bool quiet;              /* the thread clears this when it does more than poll */
    bool worked;             /* handed back: it did something that another thread might notice */
    bool wrote;              /* handed back: it wrote or sent something */
    uint32_t timeout_weight; /* handed back: of its sleeps and timed waits that ran out */
    bool nothing_will_come;  /* so a loop that waits for a number of rounds may as well run out */
    bool others_poll; /* its host has idle or spinning threads, which its stores may concern */
};

struct sched_ops {
    /* Runs the thread until its next request. False: its process died, or the run must stop. */
    bool (*run)(struct thread *thread, struct timeslice *slice);
    /* Applies what it did meanwhile, and moves the clock on to where the thread is. */
    void (*catch_up)(struct thread *thread);
    /* Serves the request. It ends in thread_continue(), thread_ready(), a wait, or an exit. */
    void (*serve)(struct thread *thread);
    /* Tries a blocked call again. If the thread is left THREAD_RUNNING, it has its reply. */
    void (*retry)(struct thread *thread);

    void (*stop_waiting)(struct thread *thread);    /* it leaves whatever state it was in */
    bool (*spin_ends)(const struct thread *thread); /* memory that its loop reads has changed */
    bool (*may_start)(const struct host *host);     /* NULL: whenever those before it are waiting */
    void (*start_host)(struct host *host);

    void (*between_steps)(struct run *run); /* no request is being served, so processes may go */
    void (*poll_fds)(struct run *run);      /* wakes the threads whose descriptors are ready */
    void (*time_skipped)(struct run *run);  /* no thread ran, and real time may be passing */
    bool (*await_outside)(struct run *run); /* the run is quiet. True if outside input came */
    /* Says who waits for what and stops the run, with VERDICT_HANG or VERDICT_TIMEOUT. */
    void (*stalled)(struct run *run, enum verdict verdict);
};

/* These set and clear run->sched. No process may be left at the end. */
void sched_new(struct run *run, const struct sched_ops *ops);
void sched_free(struct run *run);

/* Runs one thread or fires one timer. False: the run is over. */
bool sched_step(struct run *run);

const char *sched_stall_reason(const struct run *run); /* a sentence, for `stalled` */

bool sched_is_idle(struct run *run); /* nothing but the running thread has anything to do */

/*
 * From now on `advance` takes the place of the start-up order and of the rule that ends the run. It
 * is called before each step, may start and end processes, and returns false when the run is over.
 * If it waits for something that may never come, and no timer is armed, the run can hang.
 */
void sched_set_driver(struct run *run, bool (*advance)(void *data), void *data);

bool sched_has_driver(const struct run *run);

/* For a driver. While `awaited`, the second says whether the programs have come to rest since. */
void sched_await_rest(struct run *run, bool awaited);
bool sched_at_rest(const struct run *run);

/* Three ways to let a thread go on. */
void thread_continue(struct thread *thread); /* at once, with no choice in the matter */
void thread_enqueue(struct thread *thread);  /* after those that are ready */
void thread_ready(struct thread *thread);    /* the same, but a choice may delay it first */
void thread_finish(struct thread *thread, int64_t value); /* ready, with this reply */

/* Ways to deschedule the running thread. The queue may be NULL, and the time NEVER. */
void thread_block(struct thread *thread, struct thread_list *queue, uint64_t deadline_ns);
void thread_idle(struct thread *thread, unsigned idleness, uint64_t until_ns);
void thread_spin(struct thread *thread);
void thread_delay(struct thread *thread, uint64_t until_ns);

/* Takes the thread out of its list and off its timer, which leaves it THREAD_RUNNING. */
void thread_dequeue(struct thread *thread);

void thread_wake(struct thread *thread); /* a blocked one then tries its call again */
void wake_all(struct thread_list *queue);
void thread_interrupt(struct thread *thread); /* a signal is pending for it */
void process_interrupt(struct process *process);

void host_pause(struct host *host, uint64_t until_ns);
/* Something has happened that an idle thread may be polling for. */
void host_wake_pollers(struct host *host);
void host_wake_pollers_by(struct host *host, uint64_t due_ns); /* then, unless it happens sooner */

#endif
