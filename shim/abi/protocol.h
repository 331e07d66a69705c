/*
 * shim/abi is what the preload and the supervisor agree on. It has only headers, and uses only
 * shim/strategy and traces/. This file is how the two talk under simulation.
 *
 * One thread of the whole run is running at any moment, so one mailbox serves them all. The thread
 * fills in a request, signals FD_REQUEST, and sleeps on its own word of `wake_words`. The
 * supervisor writes a reply, and wakes whichever thread is to run next. That is a hand-off.
 *
 * What needs no reply (events and WRs) goes into the outbox, which the supervisor empties before it
 * serves a request.
 *
 * The program can overwrite all of this memory, so the supervisor checks what it reads, and keeps
 * its own copy of what it needs.
 */
#ifndef SHIM_ABI_PROTOCOL_H
#define SHIM_ABI_PROTOCOL_H

#include <signal.h>
#include <string.h>

#include "shim/abi/machine.h"
#include "shim/abi/points.h"
#include "shim/abi/x86_64.h"
#include "traces/base/basics.h"
#include "traces/event.h"

/* Set, to the protocol's version, in every simulated process. */
#define SIM_VARIABLE "RDMASIM_SIMULATED"
#define SIM_VERSION "2"

/* Every simulated process has these. The preload keeps programs from closing them. */
enum {
    FD_SHARED = 1021,  /* the memfd that holds struct shared */
    FD_REQUEST = 1022, /* an eventfd: there is a request in the mailbox */
    FD_PASSING = 1023, /* a socket that carries descriptors, both ways */
};

enum {
    MAX_THREADS = 1 << 16, /* at one time */
    MAX_VIRTUAL_FD = 1 << 16,
    MAX_JUMPS = 512,               /* that get breakpoints in one go */
    MAX_INSTRUCTION_POINTS = 4096, /* likewise */
    FDS_PER_MESSAGE = 250,         /* just below the kernel's SCM_MAX_FD */
    OUTBOX_BYTES = 256 << 10,
    OBSERVATION_BYTES = 64 << 10, /* the part of the outbox that is kept for observations */
};

/* The caller's next child process is born on the host that has this struct in6_addr. */
#define SYSCALL_NEXT_CHILD_ON 0x5a17

/* The watchdog starts a spin proof with this. Linux never sends SIGSTKFLT, but gdb cannot pass it.
 */
#define SIGNAL_WATCHDOG(shared) ((shared)->debugged ? SIGPWR : SIGSTKFLT)

/* The clocks at the start of a run: 2025-01-01 00:00 UTC, after 1000 s of uptime. */
#define REALTIME_BASE_NS (UINT64_C(1735689600) * SECOND)
#define UPTIME_BASE_NS (1000 * SECOND)

#define MIN_TIMESLICE_NS (2 * MICROSECOND) /* a hand-off costs more real time than many calls */
/* A thread with no rival still yields this often if a poller or the run's end may be due. */
#define RECHECK_NS MILLISECOND
#define POLL_NS UINT64_C(50) /* the virtual cost of an empty poll */

enum { TIMEOUT_WEIGHT = 4 }; /* what one timeout counts for; see sim/sched/housekeeping.h */

/* Each names its member of struct request, and then of struct reply, where it has one. */
enum request_kind {
    REQUEST_NONE,
    REQUEST_HELLO,        /* hello; output_inode. A new program image has loaded the preload */
    REQUEST_BORN,         /* born. From the child of a clone, while its parent waits */
    REQUEST_EXEC,         /* exec; value */
    REQUEST_EXEC_FAILED,  /* the process has its old image after all */
    REQUEST_EXIT,         /* exit */
    REQUEST_SYSCALL,      /* args; value. The supervisor carries the call out */
    REQUEST_YIELD,        /* the deadline has come, or the outbox is full */
    REQUEST_IDLE,         /* idle. The thread only polls, and need not run for a while */
    REQUEST_WAIT,         /* wait; value. A real call would block */
    REQUEST_UNMAP,        /* range. Registered memory may be about to go */
    REQUEST_MOVED,        /* range. Registered memory may have been moved by mremap */
    REQUEST_SPIN_STEP,    /* spin_step; spin_order. `cpu` has the thread's registers */
    REQUEST_FAULT,        /* fault; value, an errno or 0. Should the verbs call fail? */
    REQUEST_POINT,        /* point; value, true after a forced delay. Should it be delayed here? */
    REQUEST_YIELD_POINT,  /* range. New code is mapped. The answer is in `jumps` */
    REQUEST_MACHINE,      /* none; value. The question is in `machine` of struct shared */
    REQUEST_INSTRUCTIONS, /* range. Which of this code is armed? The answer is in `instructions` */
    REQUEST_KINDS
};

/* What an idle thread has done since it was last descheduled. */
enum idleness {
    IDLE_POLLED = 1,     /* it found a CQ empty, or a queue full */
    IDLE_READ_CLOCK = 2, /* so it may be waiting for a deadline */
    IDLE_SPUN = 4,       /* it went round a loop that is known to only wait */
    IDLE_CALLED = 8,     /* it made a system call that found nothing to do */
    IDLE_PREEMPTED = 16, /* set by the supervisor, with --preempt */
    IDLE_BOUNDED = 32,   /* its loop may give up by itself */
};

enum wait_reason { WAIT_SLEEP, WAIT_FDS, WAIT_CHILD, WAIT_SIGNAL };

/* Why a thread reports a step. Only the watchdog's begins at a moment that real time decides. */
enum step_cause { STEP_NEXT, STEP_WATCHDOG, STEP_UNKNOWN_LOOP, STEP_RUNNING_OUT };

/* The first three leave the thread running. SPIN_WAITS and SPIN_PROVED come with `jumps`. */
enum spin_order { SPIN_RESUME, SPIN_STEP, SPIN_WAITS, SPIN_PROVED, SPIN_PREEMPTED };

/* Members are plain numbers of one size, since the supervisor cannot trust them to be in range. */
struct request {
    uint32_t kind;    /* enum request_kind. It is written last */
    uint32_t resumed; /* the same call again, after a signal that ran no handler */
    uint32_t call;    /* the verbs call under way, as an event kind; or 0 */
    uint32_t access;  /* of a registration: libibverbs does not pass the optional flags down */
    uint32_t call_frame_count; /* of `call_frames` in struct shared; 0: it must be asked for */
    uint32_t counts_timeouts;  /* see shim/sim/process/timeouts.h */
    uint64_t syscall;          /* its number, for REQUEST_SYSCALL and REQUEST_WAIT */
    union {
        uint64_t args[6]; /* as the kernel would get them */
        struct {
            uint64_t fd_map; /* the address of its bitmap of virtual descriptors */
        } hello;
        struct {
            uint64_t pid, tid, clone_flags;
        } born;
        struct {
            uint64_t path, directory_fd;
        } exec;
        struct {
            uint64_t whole_process;
        } exit;
        struct {
            uint64_t sleep_ns, idleness;
        } idle;
        struct {
            uint64_t deadline_ns, reason;
            uint64_t pollfds, count; /* for WAIT_FDS. The descriptors are sent over FD_PASSING */
        } wait;
        struct {
            uint64_t start, length; /* a length of 0 stands for the whole mapping */
            uint64_t new_start;
        } range;
        struct {
            uint64_t cause;
            uint64_t jump; /* the address of the breakpoint that began the steps, or 0 */
        } spin_step;
        struct {
            uint64_t op, size, qpn; /* of the WR, if the call is a post */
        } fault;
        struct {
            uint64_t side, point;
            uint64_t ordinal;   /* how often this thread has reached that side of the point */
            uint64_t visit;     /* of the site, if the seed picks it; else 0 */
            uint64_t site;      /* see shim/strategy/strategy.h */
            uint64_t staggered; /* the pick is PICK_STAGGERED */
        } point;
    };
};

enum reply_kind {
    REPLY_DONE,
    REPLY_PASS,        /* make the real call */
    REPLY_INTERRUPTED, /* a signal may be pending */
    REPLY_NEW_FD,      /* a descriptor waits on FD_PASSING */

    /* These are out of band: the program does not run. The thread sets `oob_done`, and sleeps on.
     */
    REPLY_UNWIND,          /* put the stack into `frames` */
    REPLY_EXPOSE_BUFFERS,  /* lift the protection from watched buffers */
    REPLY_SET_BREAKPOINTS, /* on `jumps` */
};

struct reply {
    uint32_t kind;
    uint32_t slot; /* of the thread that it is for */
    union {
        int64_t value;         /* the call's result, or a negative errno */
        uint64_t output_inode; /* of the pipe that is the host's standard output */
        int64_t spin_order;
    };
    struct {
        bool restartable;    /* SA_RESTART applies */
        uint64_t bytes_done; /* before the signal came */
    } interrupted;
    struct {
        uint32_t file;    /* the virtual file that it stands for, or 0 for a plain descriptor */
        uint64_t address; /* 0: it is the call's result. Else it is stored there, in 32 bits */
        bool close_on_exec;
    } new_fd;
};

enum record_kind { RECORD_EVENT, RECORD_SEND, RECORD_RECEIVE, RECORD_SRQ_RECEIVE, RECORD_NEW_FD };

/* An entry of the outbox. An event's fields and text follow it, or a post's struct wr_desc. */
struct record {
    uint32_t kind, bytes; /* the second counts this header, and is a multiple of 8 */
    uint64_t time_ns;
    uint32_t stack, context; /* an event's; the first as its process numbers them */
    union {
        struct {
            uint32_t kind, field_count;
        } event;
        struct {
            uint32_t device_fd, handle;
        } post;
        struct {
            uint32_t fd, file; /* the number that the reply's descriptor got */
        } new_fd;
    };
};

struct shared {
    /* The supervisor writes these at the start of the run. */
    uint32_t checks, poison, debugged;
    uint32_t choosing;     /* the run has a seed or forced choices */
    uint32_t preempts;     /* some of those may be at instructions */
    uint64_t watch_budget; /* how many posted buffers a process may watch */
    uint64_t race_budget, accesses_from_ns, accesses_until_ns; /* as in struct run_config */
    struct strategy strategy;
    uint8_t forced_filter[FORCED_FILTER_BITS / 8];

    /* The supervisor writes these when they change. */
    uint8_t may_fail[EVENT_KINDS]; /* the calls that some rule might yet fail */
    /* For gdb, that thread stops at its stop_count'th event of that kind. It counts down. */
    uint64_t stop_thread, stop_count;
    uint32_t stop_kind;

    /* The supervisor writes these at each hand-off. */
    uint64_t running_thread;           /* its thread_key() */
    uint32_t running_slot, free_slot;  /* in `wake_words`; the second is for a new thread */
    uint64_t pinned_start, pinned_end; /* all of the process's registered memory is within */
    uint64_t dma_writes;               /* how often the device has written to the process */
    uint64_t delayed_until_ns;         /* when the last injected delay ends */
    uint32_t nothing_will_come;        /* so a bounded loop may as well run out */
    uint32_t others_poll;              /* on this host, so they may be waiting for a store */
    struct reply reply;
    struct machine_view machine;

    /* The supervisor writes these for the running thread, which gives them breakpoints. */
    uint32_t jump_count;
    struct loop_jump jumps[MAX_JUMPS];

    /* The supervisor sets these at each hand-off, and the running thread updates them. */
    uint64_t now_ns;
    uint64_t deadline_ns;    /* until then, the thread need not yield */
    uint32_t quiet;          /* nothing is pending anywhere, and the thread has only polled */
    uint32_t worked;         /* it has done more than poll and wait */
    uint32_t did_io;         /* ... and may have made a real descriptor ready */
    uint32_t wrote;          /* it has written or sent something */
    uint32_t timeout_weight; /* of its sleeps and timed waits that ran out */
    uint32_t running_out;    /* a bounded loop has been left to run out */
    uint32_t in_call;        /* the real system call under way, plus 1 */
    uint64_t fetch_due_ns;   /* when the device reads the last UD or UC send; or 0 */
    uint32_t forking;        /* it waits for a new process to report itself */

    /* The running thread writes these. */
    uint64_t progress;     /* grows with every call, for the watchdog */
    uint64_t exec_mask;    /* the blocked signals, for the next program image */
    uint32_t guarding;     /* some of its process's buffers are protected */
    uint32_t read_outside; /* it has read a file or a pipe, which another host may have written */
    uint32_t oob_done, frame_count;
    uint64_t frames[STACK_FRAMES];
    char callers[EVENT_MAX_TEXT + 1];   /* the text that goes with `frames` */
    uint64_t call_frames[STACK_FRAMES]; /* the stack of a REQUEST_POINT, if it was known */
    struct request request;
    struct cpu_state cpu;
    uint32_t outbox_used;
    uint32_t outbox_observed; /* the part of that which must not shape the run */
    _Alignas(8) uint8_t outbox[OUTBOX_BYTES];

    /* The answer to REQUEST_INSTRUCTIONS. */
    uint32_t instruction_count;
    struct instruction_point instructions[MAX_INSTRUCTION_POINTS];

    uint32_t
        wake_words[MAX_THREADS]; /* futexes: the supervisor sets one, and its thread clears it */
};

/* Paths that the supervisor may answer for itself. */
static inline bool path_may_be_virtual(const char *path)
{
    static const char *const prefixes[] = {
        "/sys/",
        "/dev/infiniband",
        "/dev/urandom",
        "/dev/random",
        "/proc/cpuinfo",
        "/proc/stat",
        "/proc/uptime",
        "/proc/loadavg",
        "/proc/meminfo",
        "/proc/net/",
        "/proc/sys/",
        "/etc/host",
        "/etc/nsswitch.conf",
        "/etc/resolv.conf",
        "/dev/udmabuf",
        "/proc/kallsyms",
    };

    for (size_t i = 0; i < COUNT(prefixes); i++)
        if (strncmp(path, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return false;
}

#endif
