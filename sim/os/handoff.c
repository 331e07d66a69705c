#include "sim/os/handoff.h"

#include <linux/futex.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "shim/abi/clocks.h"
#include "shim/abi/fd_passing.h"
#include "sim/os/deaths.h"
#include "sim/os/debugger.h"
#include "sim/os/launch.h"
#include "sim/os/lifecycle.h"
#include "sim/os/machine.h"
#include "sim/os/memory.h"
#include "sim/os/restart.h"
#include "sim/os/x86_64/loops.h"
#include "sim/os/x86_64/preemption.h"
#include "sim/os/x86_64/spin.h"

/* A spin costs two of these before its proof begins. A shorter tick would slow every run. */
#define TICK_NS (2 * MILLISECOND)
/* Longer than a disk takes for a call that the preload passes on. */
#define BLOCKED_TIMEOUT_NS (2 * SECOND)

/* Skipping to a timer is much cheaper than the two system calls of a check. */
enum { SKIPS_PER_CHECK = 1024 };

/* Anything else in the epoll set is a struct process. */
enum { SOURCE_REQUEST = 1, SOURCE_TICK, SOURCE_SIGNAL };

struct handoff {
    int shared_fd, request_fd, fd_sockets[2], epoll_fd, tick_fd;
    uint32_t slots_used, free_count, free_slots[MAX_THREADS];
    unsigned skips;
    struct map code_files;
    struct machine *machine;

    /* The watchdog's: the count of calls at its last tick, and when that last grew. */
    uint64_t progress, progress_wall_ns, progress_cpu_ns;
};

static int must(int result, const char *what)
{
    if (result < 0)
        die("%s: %s", what, strerror(errno));
    return result;
}

static void listen_to(const struct handoff *handoff, int fd, uint32_t events, uint64_t source)
{
    must(epoll_ctl(handoff->epoll_fd, EPOLL_CTL_ADD, fd,
                   &(struct epoll_event){events, {.u64 = source}}),
         "epoll_ctl");
}

static void publish_config(const struct run *run, struct shared *shared)
{
    const struct run_config *config = run->config;

    shared->debugged = config->debug_host != 0;
    shared->strategy = *choices_strategy(run);
    shared->choosing = choices_are_made(run);
    shared->preempts = preemption_is_wanted(run);
    if (config->guide)
        memset(shared->forced_filter, UINT8_MAX, sizeof(shared->forced_filter));
    for (size_t i = 0; i < config->choices.count; i++) {
        struct choice_name name = config->choices.rows[i].name;
        uint64_t bit = forced_filter_bit(thread_key(name.host, name.who),
                                         name.kind == CHOICE_AFTER ? SIDE_AFTER : SIDE_BEFORE,
                                         name.point, name.ordinal);

        if (choice_kinds[name.kind].owner == OF_THREAD)
            shared->forced_filter[bit / 8] |= (uint8_t)(1 << bit % 8);
    }
}

void handoff_open(struct run *run)
{
    const struct itimerspec period = {timespec_of(TICK_NS), timespec_of(TICK_NS)};
    struct handoff *handoff = run->os->handoff = NEW(struct handoff);

    handoff->shared_fd = must(memfd_create("rdmasim", MFD_CLOEXEC), "memfd_create");
    must(ftruncate(handoff->shared_fd, sizeof(struct shared)), "ftruncate");
    run->os->shared = mmap(NULL, sizeof(struct shared), PROT_READ | PROT_WRITE, MAP_SHARED,
                           handoff->shared_fd, 0);
    if (run->os->shared == MAP_FAILED)
        die("mmap: %s", strerror(errno));
    publish_config(run, run->os->shared);
    handoff->machine = machine_new(&run->os->shared->machine);

    must(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, handoff->fd_sockets), "socketpair");
    handoff->request_fd = must(eventfd(0, EFD_CLOEXEC), "eventfd");
    handoff->tick_fd =
        must(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK), "timerfd_create");
    timerfd_settime(handoff->tick_fd, 0, &period, NULL);
    handoff->epoll_fd = must(epoll_create1(EPOLL_CLOEXEC), "epoll_create1");
    /* Edge-triggered, so that the eventfd never has to be read. */
    listen_to(handoff, handoff->request_fd, EPOLLIN | EPOLLET, SOURCE_REQUEST);
    listen_to(handoff, handoff->tick_fd, EPOLLIN, SOURCE_TICK);
    listen_to(handoff, run->os->signal_fd, EPOLLIN, SOURCE_SIGNAL);
}

void handoff_inherit(const struct run *run)
{
    const struct handoff *handoff = run->os->handoff;

    dup2(handoff->shared_fd, FD_SHARED);
    dup2(handoff->request_fd, FD_REQUEST);
    dup2(handoff->fd_sockets[1], FD_PASSING);
}

int handoff_fd_socket(const struct run *run)
{
    return run->os->handoff->fd_sockets[0];
}

void handoff_add_process(struct process *process)
{
    listen_to(process->host->run->os->handoff, process->os->pidfd, EPOLLIN, (uintptr_t)process);
}

void handoff_remove_process(struct process *process)
{
    epoll_ctl(process->host->run->os->handoff->epoll_fd, EPOLL_CTL_DEL, process->os->pidfd, NULL);
}

uint32_t handoff_next_slot(const struct run *run)
{
    const struct handoff *handoff = run->os->handoff;

    return handoff->free_count ? handoff->free_slots[handoff->free_count - 1]
                               : (handoff->slots_used + 1) % MAX_THREADS;
}

uint32_t handoff_take_slot(struct run *run)
{
    struct handoff *handoff = run->os->handoff;
    uint32_t slot = handoff_next_slot(run);

    if (handoff->free_count)
        handoff->free_count--;
    else
        handoff->slots_used++;
    run->os->shared->wake_words[slot] = 0;
    return slot;
}

void handoff_free_slot(struct run *run, uint32_t slot)
{
    struct handoff *handoff = run->os->handoff;

    assert(handoff->free_count < MAX_THREADS);
    handoff->free_slots[handoff->free_count++] = slot;
}

static void wake(const struct thread *thread, struct reply reply)
{
    struct shared *shared = run_of(thread)->os->shared;
    uint32_t *word = &shared->wake_words[thread->os->slot];

    reply.slot = thread->os->slot;
    shared->reply = reply;
    shared->request.kind = REQUEST_NONE;
    __atomic_store_n(word, 1, __ATOMIC_RELEASE);
    syscall(SYS_futex, word, FUTEX_WAKE, 1);
}

bool handoff_out_of_band(struct thread *thread, enum reply_kind kind)
{
    const struct timespec timeout = timespec_of(BLOCKED_TIMEOUT_NS);
    uint32_t *done = &run_of(thread)->os->shared->oob_done;

    assert(kind == REPLY_UNWIND || kind == REPLY_EXPOSE_BUFFERS || kind == REPLY_SET_BREAKPOINTS);
    /* Looking at the kernel's state is slow, and a thread that has just asked is alive. */
    bool just_asked = thread->state == THREAD_RUNNING && thread->request.kind == REQUEST_POINT;

    if (thread->process->loading || thread_in_vfork(thread) ||
        (!just_asked && strchr("ZX", thread_kernel_state(thread))))
        return false;
    *done = 0;
    wake(thread, (struct reply){.kind = kind});
    while (!__atomic_load_n(done, __ATOMIC_ACQUIRE))
        if (syscall(SYS_futex, done, FUTEX_WAIT, 0, &timeout) && errno == ETIMEDOUT &&
            thread_kernel_state(thread) != 'R' && !debugger_is_busy(thread))
            return false;
    return true;
}

static void send_reply_fd(const struct run *run, struct os_thread *thread)
{
    struct fd_message message;

    must((int)sendmsg(handoff_fd_socket(run), fd_message_init(&message, &thread->reply_fd, 1), 0),
         "sendmsg");
    if (thread->owns_reply_fd)
        close(thread->reply_fd);
    thread->reply_fd = -1;
}

void handoff_release(struct thread *thread)
{
    const struct run *run = run_of(thread);
    const struct os_process *process = thread->process->os;
    struct shared *shared = run->os->shared;

    shared->now_ns = now(run);
    if (shared->fetch_due_ns <= shared->now_ns)
        shared->fetch_due_ns = 0;
    shared->pinned_start = process->pinned_start;
    shared->pinned_end = process->pinned_end;
    shared->dma_writes = process->dma_writes;
    shared->checks = run->config->checks;
    shared->poison = run->config->poison;
    shared->watch_budget = run->config->checks ? run->config->watch_budget : 0;
    shared->running_slot = thread->os->slot;
    shared->running_thread = thread_key(host_of(thread)->number, thread->ordinal);
    shared->free_slot = handoff_next_slot(run);
    shared->worked = shared->did_io = shared->in_call = shared->forking = 0;
    machine_publish(run->os->handoff->machine, thread);
    if (thread->os->reply_fd >= 0)
        send_reply_fd(run, thread->os);
    if (thread->request.kind == REQUEST_NONE)
        shared->exec_mask = 0; /* a host's command starts with no signal blocked */
    wake(thread, thread->reply);
}

void handoff_time_skipped(struct run *run)
{
    if (++run->os->handoff->skips % SKIPS_PER_CHECK == 0)
        os_check_limits(run);
}

/* Nothing in the run can wake a thread that sleeps in the real kernel, since nothing else runs. */
static void check_blocked(const struct thread *thread, uint64_t stuck_ns)
{
    if (stuck_ns > BLOCKED_TIMEOUT_NS && strchr("STt", thread_kernel_state(thread)))
        die("host%u is blocked in the system call %s, in a way that the simulator cannot schedule",
            host_of(thread)->number, syscall_name(run_of(thread)->os->shared->in_call - 1));
}

/* Only one of its threads runs. A process that has gone has used no more than before. */
static uint64_t cpu_time_ns(const struct process *process)
{
    struct timespec time;
    clockid_t clock;

    if (clock_getcpuclockid(process->pid, &clock) || syscall(SYS_clock_gettime, clock, &time))
        return process->host->run->os->handoff->progress_cpu_ns;
    return timespec_ns(&time);
}

static void on_tick(struct thread *thread, bool first)
{
    struct run *run = run_of(thread);
    struct handoff *handoff = run->os->handoff;
    struct shared *shared = run->os->shared;
    uint64_t expirations;

    (void)!read(handoff->tick_fd, &expirations, sizeof(expirations));
    os_check_limits(run);
    if (debugger_is_busy(thread) || first || handoff->progress != shared->progress) {
        handoff->progress = shared->progress;
        handoff->progress_wall_ns = wall_ns(run);
        handoff->progress_cpu_ns = cpu_time_ns(thread->process);
        spin_reset(run);
    } else if (shared->forking) {
        if (newborn_is_dead(thread)) {
            result_not_replayable(run, KILLED_FROM_OUTSIDE);
            shared->forking = false;
            wake(thread, (struct reply){0});
        }
    } else if (shared->in_call && !thread->process->loading) {
        check_blocked(thread, wall_ns(run) - handoff->progress_wall_ns);
    } else if (!thread->process->loading) {
        spin_suspect(thread, cpu_time_ns(thread->process) - handoff->progress_cpu_ns);
    }
}

/*
 * Some requests are answered here, and leave no trace in the run: the steps of a spin proof, a
 * scheduling point at which there is no delay, and questions about new code or the machine.
 */
static bool take_request(struct thread *thread)
{
    struct machine *machine = run_of(thread)->os->handoff->machine;
    const struct request *mailbox = &run_of(thread)->os->shared->request;

    if (!__atomic_load_n(&mailbox->kind, __ATOMIC_ACQUIRE))
        return false;

    struct request request = *mailbox;

    if (request.kind == REQUEST_SPIN_STEP) {
        enum spin_order order = spin_step(thread, &request);

        if (order == SPIN_RESUME || order == SPIN_STEP || order == SPIN_WAITS) {
            wake(thread, (struct reply){.spin_order = order});
            return false;
        }
    } else if (request.kind == REQUEST_YIELD_POINT) {
        loops_publish_jumps(thread->process, &run_of(thread)->os->handoff->code_files,
                            request.range.start, request.range.length);
        wake(thread, (struct reply){0});
        return false;
    } else if (request.kind == REQUEST_INSTRUCTIONS) {
        preemption_publish(thread->process, request.range.start, request.range.length);
        wake(thread, (struct reply){0});
        return false;
    } else if (request.kind == REQUEST_POINT) {
        thread->os->delay = delay_decide(thread, &request);
        if (!thread->os->delay.length_ns) {
            wake(thread, (struct reply){0});
            return false;
        }
    }
    if (request.kind == REQUEST_MACHINE) {
        wake(thread, (struct reply){.value = machine_serve(machine, thread)});
        return false;
    }
    if (request.kind == REQUEST_BORN)
        machine_inherit(machine, thread, (pid_t)request.born.tid);
    thread->request = request;
    return true;
}

static void on_death(struct thread *running, struct process *process)
{
    struct run *run = run_of(running);

    if (process == running->process) {
        launch_check(process);
        run->os->hooks->died_running(running);
    } else {
        result_not_replayable(run, KILLED_FROM_OUTSIDE);
    }
    process_exited(process);
}

static bool await_request(struct thread *thread)
{
    const struct run *run = run_of(thread);

    for (bool first_tick = true; !result_stopped(run);) {
        struct epoll_event event = {0};

        if (epoll_wait(run->os->handoff->epoll_fd, &event, 1, -1) != 1)
            continue;
        if (event.data.u64 == SOURCE_REQUEST) {
            if (take_request(thread))
                return true;
        } else if (event.data.u64 == SOURCE_TICK || event.data.u64 == SOURCE_SIGNAL) {
            on_tick(thread, first_tick);
            first_tick = false;
        } else {
            bool own = event.data.ptr == thread->process;

            on_death(thread, event.data.ptr);
            if (own)
                break;
        }
    }
    return false;
}

bool handoff_run(struct thread *thread, struct timeslice *slice)
{
    struct shared *shared = run_of(thread)->os->shared;

    restarts_before_timeslice(thread);
    spin_publish_jump(thread);
    shared->deadline_ns = slice->deadline_ns;
    shared->quiet = slice->quiet;
    shared->nothing_will_come = slice->nothing_will_come;
    shared->others_poll = slice->others_poll;
    shared->delayed_until_ns = choices_delayed_until_ns(run_of(thread));
    shared->wrote = shared->timeout_weight = shared->running_out = 0;
    handoff_release(thread);
    if (!await_request(thread))
        return false;
    *slice = (struct timeslice){.deadline_ns = shared->deadline_ns,
                                .quiet = shared->quiet,
                                .worked = shared->worked,
                                .wrote = shared->wrote,
                                .timeout_weight = shared->timeout_weight};
    return true;
}
