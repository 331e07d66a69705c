/* The real side of a turn: waking a thread, waiting for it, and the watchdog that runs meanwhile.
 */
#include <fcntl.h>
#include <linux/futex.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "shim/abi/clocks.h"
#include "shim/abi/fd_passing.h"
#include "sim/core/journal.h"
#include "sim/core/result.h"
#include "sim/kernel/kernel.h"
#include "sim/os/deaths.h"
#include "sim/os/debugger.h"
#include "sim/os/memory.h"
#include "sim/os/real_fds.h"
#include "sim/os/x86_64/spin.h"

#define TICK_NS (2 * MILLISECOND)
#define BLOCKED_PATIENCE_NS (2 * SECOND)

/* Anything else in the epoll set is a process. */
enum { SOURCE_DOORBELL = 1, SOURCE_TICK, SOURCE_SIGNAL };

struct shared *shared;

static int shared_fd, doorbell, couriers[2], sources, ticker, signals;
static uint64_t began_ns;

/* By the real call: the supervisor traps rdtsc too, since switching between the two kinds is slow.
 */
uint64_t wall_ns(void)
{
    struct timespec time;

    syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &time);
    return timespec_ns(&time) - began_ns;
}

static int must(int result, const char *what)
{
    if (result < 0)
        die("%s: %s", what, strerror(errno));
    return result;
}

static void listen_to(int fd, uint32_t events, uint64_t source)
{
    must(epoll_ctl(sources, EPOLL_CTL_ADD, fd, &(struct epoll_event){events, {.u64 = source}}),
         "epoll_ctl");
}

void turns_start_clock(void)
{
    sigset_t stops;

    began_ns = wall_ns();
    stop_signals(&stops);
    signals = must(signalfd(-1, &stops, SFD_CLOEXEC | SFD_NONBLOCK), "signalfd");
}

void turns_open(void)
{
    const struct itimerspec period = {timespec_of(TICK_NS), timespec_of(TICK_NS)};

    turns_start_clock();
    shared_fd = must(memfd_create("rdmasim", MFD_CLOEXEC), "memfd_create");
    must(ftruncate(shared_fd, sizeof(*shared)), "ftruncate");
    shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED, shared_fd, 0);
    must(shared == MAP_FAILED ? -1 : 0, "mmap");
    shared->debugged = run->debug_host != 0;
    shared->has_yield_points = run->yield_point_count != 0;
    must(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, couriers), "socketpair");
    doorbell = must(eventfd(0, EFD_CLOEXEC), "eventfd");
    ticker = must(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK), "timerfd_create");
    timerfd_settime(ticker, 0, &period, NULL);
    sources = must(epoll_create1(EPOLL_CLOEXEC), "epoll_create1");
    listen_to(doorbell, EPOLLIN | EPOLLET, SOURCE_DOORBELL);
    listen_to(ticker, EPOLLIN, SOURCE_TICK);
    listen_to(signals, EPOLLIN, SOURCE_SIGNAL);
}

void turns_inherit(void)
{
    dup2(shared_fd, FD_SHARED);
    dup2(doorbell, FD_REQUEST);
    dup2(couriers[1], FD_PASSING);
}

int courier_fd(void)
{
    return couriers[0];
}

int stop_signal_fd(void)
{
    return signals;
}

void turns_watch_process(struct process *process)
{
    listen_to(process->pidfd, EPOLLIN, (uintptr_t)process);
}

void turns_forget_process(struct process *process)
{
    epoll_ctl(sources, EPOLL_CTL_DEL, process->pidfd, NULL);
    close(process->pidfd);
}

static void wake(const struct thread *thread, struct reply reply)
{
    shared->reply = reply;
    shared->request.kind = REQUEST_NONE;
    __atomic_store_n(&shared->wake_words[thread->slot], 1, __ATOMIC_RELEASE);
    syscall(SYS_futex, &shared->wake_words[thread->slot], FUTEX_WAKE, 1);
}

bool turn_errand(struct thread *thread, enum reply_kind errand)
{
    const struct timespec patience = timespec_of(BLOCKED_PATIENCE_NS);
    bool in_vfork = thread->state == THREAD_BLOCKED && thread->request.kind == REQUEST_BORN;

    if (thread->process->loading || in_vfork || strchr("ZX", thread_kernel_state(thread)))
        return false;
    shared->oob_done = 0;
    wake(thread, (struct reply){.kind = errand});
    while (!__atomic_load_n(&shared->oob_done, __ATOMIC_ACQUIRE))
        if (syscall(SYS_futex, &shared->oob_done, FUTEX_WAIT, 0, &patience) && errno == ETIMEDOUT &&
            thread_kernel_state(thread) != 'R' && !debugger_is_busy(thread))
            return false;
    return true;
}

void turn_give(struct thread *thread)
{
    struct fd_message parcel;

    shared->now_ns = now();
    shared->pinned_start = thread->process->pinned_start;
    shared->pinned_end = thread->process->pinned_end;
    shared->placed = thread->process->placed;
    shared->checks = run->checks;
    shared->poison = run->poison;
    shared->watch_budget = run->checks ? run->watch_budget : 0;
    shared->running_slot = thread->slot;
    shared->running_thread = thread_key(host_of(thread)->number, thread->ordinal);
    shared->free_slot = next_free_slot();
    shared->worked = shared->did_io = shared->in_call = shared->forking = 0;
    if (thread->gift_fd >= 0) {
        must((int)sendmsg(couriers[0], fd_message_init(&parcel, &thread->gift_fd, 1), 0),
             "sendmsg");
        if (thread->owns_gift)
            close(thread->gift_fd);
        thread->gift_fd = -1;
    }
    if (thread->request.kind == REQUEST_NONE)
        shared->exec_mask = 0; /* a host's command starts with no signal blocked */
    wake(thread, thread->reply);
}

void turns_check_signals(void)
{
    struct signalfd_siginfo info;

    if (result_stopped() || read(signals, &info, sizeof(info)) != sizeof(info))
        return;
    if (info.ssi_signo == SIGINT && debugger_is_on())
        debugger_interrupt();
    else
        result_stop_on_signal((int)info.ssi_signo);
}

void turns_check_now(void)
{
    turns_check_signals();
    if (!result_stopped() && wall_ns() >= run->wall_limit_ns) {
        result_not_replayable("it was stopped by the wall clock");
        report_stall(VERDICT_TIMEOUT, "The run reached its --wall-limit");
    }
}

void turns_check_limits(void)
{
    static unsigned steps;

    if (++steps % 1024 == 0)
        turns_check_now();
}

/* Nothing in the run can wake a thread that sleeps in the kernel while it has the turn. */
static void check_blocked(const struct thread *thread, uint64_t stalled_ns)
{
    if (stalled_ns > BLOCKED_PATIENCE_NS && strchr("STt", thread_kernel_state(thread)))
        die("host%u is blocked in the system call %s, in a way that the simulator cannot schedule",
            host_of(thread)->number, syscall_name(shared->in_call - 1));
}

static void on_tick(struct thread *thread, bool first)
{
    static uint64_t progress, since_ns;
    uint64_t expirations;

    (void)!read(ticker, &expirations, sizeof(expirations));
    turns_check_now();
    if (debugger_is_busy(thread) || first || progress != shared->progress) {
        progress = shared->progress;
        since_ns = wall_ns();
        spin_reset();
    } else if (shared->forking) {
        if (newborn_is_dead(thread)) {
            result_not_replayable(KILLED_FROM_OUTSIDE);
            shared->forking = false;
            wake(thread, (struct reply){0});
        }
    } else if (shared->in_call && !thread->process->loading) {
        check_blocked(thread, wall_ns() - since_ns);
    } else if (!thread->process->loading) {
        spin_suspect(thread, wall_ns() - since_ns);
    }
}

/* A probe's steps, and a point that holds nothing up, must leave no trace in the run. */
static bool take_request(struct thread *thread)
{
    if (!__atomic_load_n(&shared->request.kind, __ATOMIC_ACQUIRE))
        return false;

    enum spin_order order = shared->request.kind == REQUEST_SPIN_STEP
                                ? spin_step(thread, shared->request.args[0])
                                : SPIN_PROVED;

    if (order < SPIN_PROVED || (shared->request.kind == REQUEST_POINT && !holdup_is_due(thread))) {
        wake(thread, (struct reply){.value = order});
        return false;
    }
    thread->request = shared->request;
    return true;
}

static void on_death(struct thread *thread, struct process *process)
{
    if (process == thread->process) {
        launch_check(process);
        drain_outbox(thread);
    } else {
        result_not_replayable(KILLED_FROM_OUTSIDE);
    }
    process_exited(process);
}

bool turn_await(struct thread *thread)
{
    for (bool first = true; !result_stopped();) {
        struct epoll_event event = {0};

        if (epoll_wait(sources, &event, 1, -1) != 1)
            continue;
        if (event.data.u64 == SOURCE_DOORBELL) {
            if (take_request(thread))
                return true;
        } else if (event.data.u64 == SOURCE_TICK || event.data.u64 == SOURCE_SIGNAL) {
            on_tick(thread, first);
            first = false;
        } else {
            bool own = event.data.ptr == thread->process;

            on_death(thread, event.data.ptr);
            if (own)
                break;
        }
    }
    return false;
}
