#include "sim/run/simulate.h"

#include <sched.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "sim/kernel/kernel.h"
#include "sim/os/deaths.h"
#include "sim/os/debugger.h"
#include "sim/os/handoff.h"
#include "sim/os/limits.h"
#include "sim/os/real_fds.h"
#include "sim/os/scratch.h"
#include "sim/os/supervisor.h"
#include "sim/os/x86_64/spin.h"
#include "sim/rdma/rdma.h"
#include "sim/run/cluster_ops.h"
#include "sim/run/host_faults.h"
#include "sim/run/requests.h"
#include "sim/run/stall.h"

#define NO_NAMESPACES                                                                              \
    "user namespaces are refused here: pids vary, and shared memory and abstract sockets are the " \
    "machine's. In Docker, add --security-opt seccomp=unconfined; elsewhere, see the sysctls "     \
    "user.max_user_namespaces and kernel.unprivileged_userns_clone"
#define NO_PROC                                                                                 \
    "a fresh /proc is refused here: pids vary, and shared memory is the machine's. In Docker, " \
    "add --security-opt systempaths=unconfined --security-opt apparmor=unconfined"
#define NO_PERSONALITY                                                                         \
    "personality() is refused here: addresses vary, and with them the digest. In Docker, add " \
    "--security-opt seccomp=unconfined"

/*
 * The supervisor polls for exits with the shortest of sleeps, which the default slack would
 * stretch.
 */
#define TIMER_SLACK_NS (10 * MICROSECOND)

static void catch_up(struct thread *thread)
{
    outbox_drain(thread);
    if (run_of(thread)->os->shared->did_io)
        real_fds_changed(run_of(thread));
}

static void stop_waiting(struct thread *thread)
{
    if (thread->state == THREAD_SPINNING)
        spin_release(thread);
    real_fds_forget(thread);
}

static bool may_start(const struct host *host)
{
    return cluster_may_start(host->run->cluster, host);
}

static void start_host(struct host *host)
{
    cluster_start_command(host->run->cluster, host);
}

static void poll_fds(struct run *run)
{
    kernel_sync(run);
    real_fds_poll(run);
}

static void stalled(struct run *run, enum verdict verdict)
{
    if (verdict == VERDICT_TIMEOUT || !collect_unseen_death(run))
        report_stall(run, verdict, sched_stall_reason(run));
}

static const struct sched_ops sched_ops = {
    .run = handoff_run,
    .catch_up = catch_up,
    .serve = request_serve,
    .retry = request_retry,
    .stop_waiting = stop_waiting,
    .spin_ends = spin_ends,
    .may_start = may_start,
    .start_host = start_host,
    .between_steps = host_faults_kill_pending,
    .poll_fds = poll_fds,
    .time_skipped = handoff_time_skipped,
    .await_outside = real_fds_await_outside,
    .stalled = stalled,
};

static void process_started(struct process *process, const struct process *parent)
{
    kernel_process_started(process, parent);
    rdma_process_started(process);
}

static void process_ended(struct process *process)
{
    kernel_process_ended(process);
    rdma_process_ended(process);
}

static void wall_limit(struct run *run)
{
    report_stall(run, VERDICT_TIMEOUT, "The run reached its --wall-limit");
}

static const struct os_hooks os_hooks = {
    .process_started = process_started,
    .process_ended = process_ended,
    .thread_ended = kernel_thread_ended,
    .futexes_changed = futex_recheck,
    .died_running = outbox_drain,
    .wall_limit = wall_limit,
};

/* One core, and no preemption at a wake-up, make a hand-off a plain context switch. */
static void bind_to_one_core(void)
{
    struct rlimit files;
    cpu_set_t one;

    CPU_ZERO(&one);
    CPU_SET(MAX(sched_getcpu(), 0), &one);
    sched_setaffinity(0, sizeof(one), &one);
    sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
    prctl(PR_SET_TIMERSLACK, TIMER_SLACK_NS);
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    if (files.rlim_max <= FD_PASSING || setrlimit(RLIMIT_NOFILE, &files))
        die("the limit on open files must be at least %d; raise ulimit -Hn", FD_PASSING + 1);
}

/* Keeps the machine out of the run, and says where that is not possible. */
static void isolate(struct run *run, int clone_flags)
{
    if (!(clone_flags & CLONE_NEWPID))
        result_not_replayable(run, clone_flags ? NO_PROC : NO_NAMESPACES);
    else if (!(run->os->has_scratch = scratch_mount()))
        result_not_replayable(run, "it cannot have a " SCRATCH_FOLDER
                                   " of its own, and may meet another run there");
    if (personality(ADDR_NO_RANDOMIZE) < 0)
        result_not_replayable(run, NO_PERSONALITY);
    if (run->config->preempt)
        result_not_replayable(run, "--preempt interrupts threads by the wall clock");
}

void simulation_start(struct run *run, int clone_flags)
{
    bind_to_one_core();
    isolate(run, clone_flags);
    sched_new(run, &sched_ops);
    os_start_simulation(run, &os_hooks);
    kernel_new(run, &rdma_driver);
    rdma_new(run);
    simulated_cluster_new(run);
    host_faults_start(run);
    /* As in the programs. The kernel is slow to switch between threads that differ in this. */
    prctl(PR_SET_TSC, PR_TSC_SIGSEGV);
}

bool simulation_step(struct run *run)
{
    return sched_step(run) || simulated_cluster_shut_down(run);
}

void simulation_finish(struct run *run)
{
    prctl(PR_SET_TSC, PR_TSC_ENABLE);
    real_fds_changed(run);
    real_fds_poll(run);
    cluster_finish(run->cluster);
    debugger_finish(run);
    if (run->os->has_scratch)
        result_note_if_passed(run, scratch_leftovers());
}

static void run_to_end(struct run *run, int clone_flags)
{
    simulation_start(run, clone_flags);
    while (simulation_step(run))
        continue;
    simulation_finish(run);
}

void check_machine(void)
{
    const char *preloads = getenv("LD_PRELOAD");

    if (preloads && strstr(preloads, "vgpreload"))
        die("the simulator cannot run under valgrind, which does not pass its traps on");
    if (getenv(SIM_VARIABLE))
        die("rdmasim cannot run inside a simulation (%s is set)", SIM_VARIABLE);
    if (prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_OFF, 0, 0, 0))
        die("this kernel has no Syscall User Dispatch; simulation needs Linux 5.11 or later");
    limits_check();
}

int simulate(const struct run_config *config)
{
    const int isolated = CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC;
    const int attempts[] = {isolated, isolated | CLONE_NEWUSER, CLONE_NEWUSER | CLONE_NEWNET, 0};

    return supervise(config, run_to_end, attempts, COUNT(attempts));
}
