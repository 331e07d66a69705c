/*
 * How the preload and the supervisor talk, under simulation.
 *
 * One thread of the whole run has the turn at any moment, so one mailbox serves them all. The
 * thread fills in a request, rings the doorbell, and sleeps on its own word of `turns`. The
 * supervisor writes a reply and wakes whichever thread is to go next. What needs no answer (events,
 * work requests) goes into the outbox, which the supervisor empties before it reads a request.
 */
#ifndef SHIM_ABI_PROTOCOL_H
#define SHIM_ABI_PROTOCOL_H

#include <signal.h>
#include <string.h>
#include <sys/ucontext.h>

#include "shim/abi/points.h"
#include "traces/base/basics.h"
#include "traces/event.h"

/* Set, to the protocol's version, in every simulated process. */
#define SIM_VARIABLE "RDMASIM_SIMULATED"
#define SIM_VERSION "1"

/* Every simulated process has these. The preload keeps programs from closing them. */
enum {
    FD_SHARED = 1021,
    FD_REQUEST = 1022,
    FD_PASSING = 1023, /* a socket that carries descriptors, both ways */
};

enum {
    MAX_THREADS = 1 << 16, /* at one time */
    MAX_VIRTUAL_FD = 1 << 16,
    FDS_PER_MESSAGE = 250,
    OUTBOX_BYTES = 256 << 10,
    OBSERVATION_BYTES = 64 << 10, /* of those */
    SIMULATED_CPUS = 4,
};

/* The caller's next child process is born on the host that has this struct in6_addr. */
#define SYSCALL_NEXT_CHILD_ON 0x5a17

/* From the watchdog. Linux never sends the second, but gdb cannot pass it on. */
#define SIGNAL_PROBE (shared->debugged ? SIGPWR : SIGSTKFLT)

/* The clocks at the start of a run: 2025-01-01 00:00 UTC, after 1000 s of uptime. */
#define REALTIME_BASE_NS (UINT64_C(1735689600) * SECOND)
#define UPTIME_BASE_NS (1000 * SECOND)
#define MIN_TIMESLICE_NS (2 * MICROSECOND)
#define POLL_NS UINT64_C(50) /* the virtual cost of an empty poll */

enum request_kind {
    REQUEST_NONE,
    REQUEST_HELLO,       /* a new image: where its map of virtual descriptors goes. The reply is
                            the inode of its host's standard output */
    REQUEST_BORN,        /* from the child of a clone: pid, tid, clone flags */
    REQUEST_EXEC,        /* path */
    REQUEST_EXEC_FAILED, /* answered in the same turn */
    REQUEST_EXIT,        /* whether the whole process goes */
    REQUEST_SYSCALL,     /* `number` and `args` as the kernel would get them */
    REQUEST_YIELD,
    REQUEST_IDLE,  /* how long to nap, and enum idleness */
    REQUEST_WAIT,  /* deadline, enum wait_reason, and a pollfd array for the parcels sent, its count
                    */
    REQUEST_UNMAP, /* registered memory may be about to go: start, length */
    REQUEST_MOVED, /* and has moved: start, length, new start */
    REQUEST_PROBE, /* `registers` were interrupted; the reply is an enum probe_order */
    REQUEST_FAULT, /* should `call` fail? A request's op, size and QP number. The reply is an errno
                    */
    REQUEST_POINT, /* hold up here? Side, point, ordinal, the visit if the seed picks it, site */
    REQUEST_YIELD_POINT, /* new code is mapped. The reply has a declared jump to plant, or none */
    REQUEST_KINDS
};

enum idleness {
    IDLE_POLLED = 1,
    IDLE_READ_CLOCK = 2,
    IDLE_SPUN = 4,
    IDLE_CALLED = 8,
    IDLE_PREEMPTED = 16
};
enum wait_reason { WAIT_SLEEP, WAIT_FDS, WAIT_CHILD, WAIT_SIGNAL };
enum probe_order { PROBE_RESUME, PROBE_STEP, PROBE_STOPPED, PROBE_PREEMPTED };

struct request {
    uint32_t kind;
    uint32_t resumed; /* the same call again, after a signal that came to nothing */
    uint32_t call;    /* the verbs call under way, as an event kind */
    uint32_t
        access; /* a registration's, since libibverbs keeps the optional flags from this kernel */
    uint64_t number;
    uint64_t args[6];
};

/* A conditional or plain backward jump that closes a loop which has been proved to only spin. */
struct back_edge {
    uint64_t address, target;
    uint8_t length, condition; /* the low four bits of a Jcc opcode, or ALWAYS_TAKEN */
    bool declared;             /* not proved, but named by the user */
};

enum { ALWAYS_TAKEN = 16, BREAKPOINT = 0xcc };

enum reply_kind {
    REPLY_DONE,
    REPLY_PASS,        /* make the real call */
    REPLY_INTERRUPTED, /* a signal may be pending; `value` says whether SA_RESTART applies */
    REPLY_NEW_FD,      /* a descriptor waits at the courier */
    /* Errands, which give no turn. The thread sets `errand_done`, and waits on. */
    REPLY_TELL_STACK,
    REPLY_EXPOSE_BUFFERS,
};

struct reply {
    uint32_t kind;
    uint32_t file; /* with a new descriptor: what it stands for, or 0 if it is just itself */
    int64_t value;
    uint64_t fd_address; /* 0: the descriptor is the result. Else it is stored there, in 32 bits */
    uint32_t close_on_exec;
    uint64_t bytes_done;        /* before the interruption */
    struct back_edge back_edge; /* to put a breakpoint on, after a stop; its address may be 0 */
};

enum record_kind { RECORD_EVENT, RECORD_SEND, RECORD_RECEIVE, RECORD_SRQ_RECEIVE, RECORD_NEW_FD };

/* An event is followed by its fields and its text; a work request by a struct wr_desc. */
struct record {
    uint32_t kind, bytes; /* with this header, and a multiple of 8 */
    uint64_t time_ns;
    uint32_t stack, context; /* an event's; the first as its process numbers them */
    uint32_t subject;        /* the event's kind, or a descriptor */
    uint32_t detail;         /* the number of fields, an object's handle, or a file */
};

struct shared {
    uint64_t now_ns;
    uint64_t deadline_ns; /* until then, the thread need not give up its turn */
    uint64_t progress;    /* grows with every call, for the watchdog */
    uint64_t pinned_start,
        pinned_end; /* all of the running process's registered memory is within */
    uint32_t running_slot, free_slot;
    uint32_t quiet;   /* nothing is pending anywhere */
    uint32_t worked;  /* in this turn the thread did more than look and wait */
    uint32_t did_io;  /* ... and may have made a real descriptor ready */
    uint32_t in_call; /* the real system call under way, plus 1 */
    uint32_t forking; /* the thread waits for a new process to report itself */
    uint64_t exec_mask;
    uint64_t placed;       /* how often the device has written to the running process */
    uint64_t watch_budget; /* see guards/buffers.c */
    uint32_t checks, poison, has_yield_points;
    uint32_t guarding; /* some of the running process's buffers are protected */
    uint32_t errand_done, frame_count;
    uint64_t frames[STACK_FRAMES];
    uint8_t may_fail[EVENT_KINDS]; /* the calls that some rule might yet strike */
    uint32_t debugged, stop_kind;
    uint64_t stop_thread, stop_count; /* that thread stops for gdb at this event of that kind */
    uint32_t choosing;                /* the run has a seed or pinned choices */
    uint64_t running_thread;          /* the thread_key() of the thread that has the turn */
    struct strategy strategy;
    uint8_t forced_filter[FORCED_FILTER_BITS / 8]; /* a clear bit: no choice is pinned there */
    struct request request;
    struct reply reply;
    gregset_t registers;
    uint64_t vector_hash, fs_base;
    uint32_t outbox_used;
    uint32_t outbox_observed; /* the part of it that must not shape the run */
    _Alignas(8) uint8_t outbox[OUTBOX_BYTES];
    uint32_t turns[MAX_THREADS];
};

/* Paths that the supervisor may answer for itself. */
static inline bool path_may_be_virtual(const char *path)
{
    static const char *const prefixes[] = {
        "/sys/",      "/dev/infiniband", "/dev/urandom",       "/dev/random",      "/proc/cpuinfo",
        "/proc/stat", "/proc/uptime",    "/proc/loadavg",      "/proc/meminfo",    "/proc/net/",
        "/proc/sys/", "/etc/host",       "/etc/nsswitch.conf", "/etc/resolv.conf",
    };

    for (size_t i = 0; i < COUNT(prefixes); i++)
        if (strncmp(path, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return false;
}

#endif
