/*
 * A simulated process from the inside: traps and turns. This folder is x86-64 code.
 *
 * Most of it runs in signal handlers on the program's threads, with the program's signals blocked.
 * There it must not use libc's system-call wrappers, malloc or stdio, nor change errno.
 */
#ifndef SHIM_SIM_PROCESS_PROCESS_H
#define SHIM_SIM_PROCESS_PROCESS_H

#include <errno.h>
#include <poll.h>
#include <sys/syscall.h>

#include "shim/abi/protocol.h"
#include "shim/base/preload.h"

/* gate.S */
long gate_syscall(long number, long a, long b, long c, long d, long e, long f);
_Noreturn void gate_exit(void *memory, size_t bytes, int status);
_Noreturn void gate_resume(ucontext_t *context);
void gate_restorer(void) __asm__("__restore_rt");
extern const char gate_start[], gate_end[];

#define RAW_(number, a, b, c, d, e, f, ...) \
    gate_syscall(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
#define RAW(...) RAW_(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)

static inline bool raw_failed(long result)
{
    return result < 0 && result > -4096;
}

/* The kernel's own struct sigaction, and signal sets of one word. */
struct action {
    void *handler;
    uint64_t flags;
    void (*restorer)(void);
    uint64_t mask;
};

#define SIGNAL_BIT(signal) (UINT64_C(1) << ((signal)-1))
#define OWN_SIGNALS                                                   \
    (SIGNAL_BIT(SIGSYS) | SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGTRAP) | \
     SIGNAL_BIT(SIGNAL_WATCHDOG(shared)))

/* Threads share one of these. The child of a vfork has its own, in memory shared with its parent.
 */
struct process {
    struct action actions[_NSIG];
    uint8_t virtual_fds[MAX_VIRTUAL_FD / 8];
};

/* A run of calls that only looked and waited. */
struct streak {
    uint64_t length, since_ns;
    uint64_t clock_length; /* the length at the last clock read */
    uint64_t effort;       /* in direct polls of real time, */
    uint64_t turn_effort;  /* and what it was when this turn began */
    unsigned idleness;     /* in this turn */
    bool polled;
    unsigned locks;
    uint64_t idle_points; /* see points.c */
    unsigned looks;       /* since the last poll */
    bool tsc;             /* which clock was read last, */
    unsigned same_clock;  /* and how often in a row */
};

/* Lies at the top of the thread's alternate stack. */
struct thread {
    struct process *process;
    void *stack;
    ucontext_t *first_context;
    uint64_t clone_flags;
    uint32_t slot;
    bool stepping, observing;
    unsigned passing; /* so many protected pages are open for one instruction */
    void **recovery;  /* see attempt() */
    uint64_t blocked; /* those of OWN_SIGNALS that the program believes to be */
    stack_t alternate_stack;
    uint64_t spin_hash;
    struct streak streak;
    uint32_t passages[SIDES][POINTS];
    uint64_t places[2]; /* of its latest points */
    uintptr_t origin;   /* of the first thread's stack, which moves with the arguments */
};

enum { THREAD_STACK_BYTES = 512 << 10, TRAP_FLAG = 0x100 };

/* A trapped system call. */
struct call {
    long number;
    long args[6];
    ucontext_t *context;
    bool restart; /* run it again after the pending signal's handler */
    bool idle;    /* it found nothing to do */
};

typedef long call_handler(struct call *call);

extern struct shared *shared;
extern THREAD_LOCAL struct thread *self;

/* trap.c */
void process_start(char **argv, char **environment);
struct thread *thread_create(struct process *process); /* NULL: out of memory */
void thread_enter(struct thread *thread);
void trap_rdtsc(bool on);
bool attempt(void (*action)(void *), void *data); /* false: it was cut short by a bad address */

/* calls.c */
long dispatch(struct call *call);
long pass(struct call *call);

/* turn.c */
void turn_await(void);
struct reply turn_ask(struct request request);
struct reply turn_park(struct request request); /* the same, from outside a handler */
void turn_spend(uint64_t cost_ns);              /* on something that had an effect */
void turn_look(void);                           /* on a system call that had none */
void turn_shorten(void);                        /* the supervisor will soon have something to do */
void turn_idle(enum idleness idleness, unsigned weight);

/* turn_idle() for one more direct poll of a long streak. False, with nothing done, if it might nap.
 */
bool turn_idle_briefly(void);
uint64_t turn_read_clock(bool tsc, unsigned weight);
void outbox_put(struct record record, const void *bytes, size_t length);

/* How many polls a call is worth that is trapped, or that goes all the way to the supervisor. */
enum { WEIGHT_DIRECT = 1, WEIGHT_TRAPPED = 16, WEIGHT_FORWARDED = 64 };

/* points.c and locks.c. A point that does not matter is never the seed's pick, but can be pinned.
 */
extern bool choosing, has_threads;
void point_pass(enum side side, unsigned point, uintptr_t address, uintptr_t frame, bool matters);
void call_point(enum side side);
void syscall_point(enum side side, const struct call *call, bool on_virtual_fd);
void locks_adopt_libraries(void);
bool in_lock_wrapper(uintptr_t address);

/* forward.c */
long forward(struct call *call);
long notify(const struct call *call);
bool fd_is_virtual(long fd);
void fd_mark(long fd, bool is_virtual);

/* These give 0 if the thing may have happened, -ETIMEDOUT, or -EINTR for a signal with a handler.
 */
long wait_until(struct call *call, enum wait_reason reason, uint64_t deadline_ns);
long wait_for_fds(struct call *call, const struct pollfd *fds, size_t count, uint64_t deadline_ns);

/* signals.c */
void signals_start(void);
uint64_t *context_mask(ucontext_t *context);
long interruption(struct call *call, bool restartable); /* -EINTR, or 0 if no handler will run */
long suspend_if_pending(uint64_t mask);                 /* the same, after running the handlers */
void signal_pass_on(int signal, siginfo_t *info, ucontext_t *context);
call_handler on_sigaction, on_sigprocmask, on_sigaltstack, on_sigsuspend, on_sigtimedwait,
    on_tgkill;

/* clocks.c */
void vdso_patch(void);
bool patch_code(void *address, const void *bytes, size_t length);
bool rdtsc_emulate(ucontext_t *context);
long deadline_after(const struct timespec *span, uint64_t *deadline_ns); /* NULL gives NEVER */
struct timespec time_left(uint64_t deadline_ns);
call_handler on_clock_gettime, on_clock_getres, on_gettimeofday, on_time, on_nanosleep,
    on_clock_nanosleep, on_yield, on_getcpu, on_getaffinity, on_usage;

/* spin.c */
void on_probe_signal(int signal, siginfo_t *info, void *context);
void on_trap_signal(int signal, siginfo_t *info, void *context);
void probe_abandon(ucontext_t *context);
void plant_yield_points(void);

/* sanitizers.c */
void sanitizers_listen(void);

/* clone.c and exec.c */
void exec_remember(char **environment);
call_handler on_clone, on_exit_call, on_wait, on_execve;

/* descriptors.c, io.c, poll.c and mappings.c */
call_handler on_close, on_close_range, on_dup, on_fcntl, on_flock, on_ioctl, on_path, on_path_at,
    on_mkdir, on_fd, on_socket;
call_handler on_read, on_write, on_accept, on_connect, on_splice;
call_handler on_poll, on_select, on_epoll_wait;
call_handler on_mmap, on_munmap, on_mremap, on_madvise, on_brk, on_mprotect;

#endif
