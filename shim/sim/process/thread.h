/*
 * What the preload keeps about each thread and process of the program.
 *
 * Each thread has an alternate signal stack, on which the preload's handlers run. Its struct
 * program_thread lies at the top of that stack, so creating a thread needs no malloc().
 */
#ifndef SHIM_SIM_PROCESS_THREAD_H
#define SHIM_SIM_PROCESS_THREAD_H

#include "shim/abi/protocol.h"
#include "shim/base/preload.h"
#include "shim/sim/process/idle.h"
#include "shim/sim/process/x86_64/gate.h"

/* Room for nested handlers, and for select's and execve's arrays. */
enum { THREAD_STACK_BYTES = 512 << 10 };

/* Threads share one of these. The child of a vfork has its own, although it shares all memory. */
struct program_process {
    struct kernel_sigaction actions[_NSIG];  /* as the program has set them */
    uint8_t virtual_fds[MAX_VIRTUAL_FD / 8]; /* a bitmap */
};

/* A call with a signal mask of its own, such as sigsuspend(), that a signal has interrupted. */
struct suspension {
    enum { SUSPENSION_NONE, SUSPENSION_ENDING, SUSPENSION_ENDED } stage;
    uint64_t mask; /* first the call's, and then the one to restore after the handler */
};

struct program_thread {
    struct program_process *process;
    void *stack;               /* the lowest address of its alternate stack */
    ucontext_t *first_context; /* from which a new thread resumes the program */
    uint64_t clone_flags;
    uint32_t slot;            /* its index in shared->wake_words */
    bool stepping;            /* it is single-stepped for a spin proof */
    bool awaits_reply;        /* and may be serving the supervisor meanwhile */
    bool observing;           /* it is recording an observation; see outbox_put() */
    unsigned open_page_count; /* watched pages that are unprotected for one instruction */
    void **recovery;          /* the jump buffer of the innermost try_access() */
    uint64_t blocked;         /* those of PRELOAD_SIGNALS that the program believes are blocked */
    stack_t alternate_stack;  /* as the program has set it; the kernel has `stack` */
    struct suspension suspension;
    uint64_t random_count; /* how many numbers it has drawn from machine_random() */
    uint64_t spin_hash;    /* of its registers, when it last took a loop's back edge */
    struct idle_run idle_run;
    uint64_t like_sleeps;     /* in a row, with no work between them, */
    unsigned sleep_magnitude; /* and all of this length, to a power of two */
    uint32_t point_hits[SIDES][POINTS];
    uint64_t location, previous_location; /* hashes of its last two scheduling points */
    uintptr_t stack_top;    /* where a later thread began, below its thread-local variables */
    uintptr_t stack_origin; /* of a main thread's stack, which moves with the arguments; else 0 */
};

extern THREAD_LOCAL struct program_thread *self;

struct program_thread *thread_create(struct program_process *process); /* NULL: out of memory */

/* Makes it the calling thread's `self`, and starts to trap that thread's system calls. */
void thread_enter(struct program_thread *thread);

/* Runs an action that uses the program's pointers. False if a bad address cut it short. */
bool try_access(void (*action)(void *), void *data);

/* For the SIGSEGV handler. If the thread is in try_access(), makes that fail, and returns true. */
bool thread_abandon_access(ucontext_t *context);

#endif
