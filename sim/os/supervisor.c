/*
 * The supervisor's process. Where the kernel allows, it is pid 1 of its own namespaces, so that all
 * of the run ends with it. The command stays outside, passes Ctrl-C on, and cleans up after a
 * crash.
 */
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sim/core/choices.h"
#include "sim/core/journal.h"
#include "sim/core/result.h"
#include "sim/kernel/kernel.h"
#include "sim/os/debugger.h"
#include "sim/os/real_fds.h"
#include "sim/os/scratch.h"
#include "sim/os/streams.h"

enum { EXIT_TRY_PLAINER = 99 };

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

const struct run_config *run;

void stop_signals(sigset_t *set)
{
    sigemptyset(set);
    sigaddset(set, SIGINT);
    sigaddset(set, SIGTERM);
    sigaddset(set, SIGHUP);
    sigaddset(set, SIGQUIT);
}

/* Both processes are subreapers, so each round brings the next generation within reach. */
void kill_descendants(void)
{
    char path[64];

    if (getpid() == 1)
        return;
    snprintf(path, sizeof(path), "/proc/self/task/%d/children", getpid());
    do {
        FILE *children = fopen(path, "re");
        char *word = NULL;
        size_t size = 0;

        if (!children)
            return;
        for (long pid; getdelim(&word, &size, ' ', children) > 0;)
            if ((pid = strtol(word, NULL, 10)) > 0)
                kill((pid_t)pid, SIGKILL);
        free(word);
        fclose(children);
    } while (waitpid(-1, NULL, __WALL) > 0);
}

static void end_processes(void)
{
    const struct process *process;

    TAILQ_FOREACH (process, &processes, link)
        kill(process->pid, SIGKILL);
    kill_descendants();
}

bool write_file(const char *path, char *text)
{
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    bool written = fd >= 0 && write(fd, text, strlen(text)) > 0;

    free(text);
    if (fd >= 0)
        close(fd);
    return written;
}

static bool furnish_namespaces(int flags, uid_t user, gid_t group)
{
    if (flags & CLONE_NEWUSER &&
        !(write_file("/proc/self/setgroups", xasprintf("deny")) &&
          write_file("/proc/self/uid_map", xasprintf("%u %u 1", user, user)) &&
          write_file("/proc/self/gid_map", xasprintf("%u %u 1", group, group))))
        return false;
    return !(flags & CLONE_NEWPID) ||
           (!mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) &&
            !mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL));
}

/* One core, and no preemption at a wake-up, make a hand-off a plain context switch. */
static void settle_on_core(void)
{
    struct rlimit files;
    cpu_set_t one;

    CPU_ZERO(&one);
    CPU_SET(MAX(sched_getcpu(), 0), &one);
    sched_setaffinity(0, sizeof(one), &one);
    sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
    prctl(PR_SET_TIMERSLACK, 10 * MICROSECOND);
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    if (files.rlim_max <= FD_PASSING || setrlimit(RLIMIT_NOFILE, &files))
        die("the limit on open files must be at least %d; raise ulimit -Hn", FD_PASSING + 1);
}

static void carry_out_simulation(int flags)
{
    settle_on_core();
    if (!(flags & CLONE_NEWPID))
        result_not_replayable(flags ? NO_PROC : NO_NAMESPACES);
    else if (!scratch_mount())
        result_not_replayable("it cannot have a " SCRATCH_FOLDER
                              " of its own, and may meet another run there");
    if (personality(ADDR_NO_RANDOMIZE) < 0)
        result_not_replayable(NO_PERSONALITY);
    if (run->preempt)
        result_not_replayable("--preempt interrupts threads by the wall clock");
    turns_open();
    journal_open();
    kernel_start();
    choices_start();
    prctl(PR_SET_TSC, PR_TSC_SIGSEGV);
    scheduler_run();
    prctl(PR_SET_TSC, PR_TSC_ENABLE);
    watch_stir();
    watch_settle();
    debugger_finish(result_was_signalled());
}

static _Noreturn void become_supervisor(void (*carry_out)(int flags), int flags)
{
    setsid();
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    atexit(end_processes);
    hosts = xzalloc(run->host_count * sizeof(*hosts));
    for (uint32_t i = 0; i < run->host_count; i++) {
        hosts[i] = (struct host){.number = i + 1, .exit_status = -1};
        TAILQ_INIT(&hosts[i].idlers);
    }
    carry_out(flags);
    outputs_flush();
    exit(result_report());
}

static int wait_for(pid_t supervisor, const sigset_t *awaited)
{
    int status, signal;

    while (waitpid(supervisor, &status, WNOHANG) != supervisor)
        if ((signal = sigwaitinfo(awaited, NULL)) > 0 && signal != SIGCHLD)
            kill(supervisor, signal);
    kill_descendants();
    if (WIFSIGNALED(status))
        die("the supervisor was killed by SIG%s", sigabbrev_np(WTERMSIG(status)) ?: "RT");
    return WEXITSTATUS(status);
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
}

int supervise(const struct run_config *wanted, void (*carry_out)(int flags), const int *attempts,
              size_t count)
{
    uid_t user = geteuid();
    gid_t group = getegid();
    sigset_t awaited;

    run = wanted;
    stop_signals(&awaited);
    sigaddset(&awaited, SIGCHLD);
    sigprocmask(SIG_BLOCK, &awaited, NULL);
    signal(SIGCHLD, SIG_DFL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    for (size_t i = 0; i < count; i++) {
        pid_t supervisor = (pid_t)syscall(SYS_clone, attempts[i] | SIGCHLD, 0, 0, 0, 0);

        if (!supervisor) {
            prctl(PR_SET_PDEATHSIG, SIGHUP);
            if (!furnish_namespaces(attempts[i], user, group))
                _exit(EXIT_TRY_PLAINER);
            become_supervisor(carry_out, attempts[i]);
        }

        int status = supervisor < 0 ? EXIT_TRY_PLAINER : wait_for(supervisor, &awaited);

        if (status != EXIT_TRY_PLAINER)
            return status;
    }
    die("cannot start the supervisor: %s", strerror(errno));
}

int simulate(const struct run_config *wanted)
{
    const int apart = CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC;
    const int attempts[] = {apart, apart | CLONE_NEWUSER, CLONE_NEWUSER | CLONE_NEWNET, 0};

    return supervise(wanted, carry_out_simulation, attempts, COUNT(attempts));
}
