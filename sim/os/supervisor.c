#include "sim/os/supervisor.h"

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sim/os/restart.h"
#include "sim/os/streams.h"

enum { EXIT_TRY_NEXT = 99 }; /* the supervisor could not set its namespaces up */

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

static void end_processes(int status, void *data)
{
    const struct run *run = data;
    const struct process *process;

    if (run->sched)
        TAILQ_FOREACH (process, processes_of(run), link)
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

static bool set_up_namespaces(int flags, uid_t user, gid_t group)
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

static _Noreturn void become_supervisor(const struct run_config *config,
                                        void (*carry_out)(struct run *, int), int clone_flags,
                                        struct restarts *restarts)
{
    setsid();
    prctl(PR_SET_CHILD_SUBREAPER, 1);

    struct run *run = run_new(config);

    os_new(run);
    restarts_begin(run, restarts);
    on_exit(end_processes, run);
    carry_out(run, clone_flags);
    restarts_end(run);
    outputs_flush(run);
    exit(result_report(run));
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

int supervise(const struct run_config *config, void (*carry_out)(struct run *run, int clone_flags),
              const int *attempts, size_t count)
{
    uid_t user = geteuid();
    gid_t group = getegid();
    struct restarts *restarts = restarts_new(config);
    sigset_t awaited;

    stop_signals(&awaited);
    sigaddset(&awaited, SIGCHLD);
    sigprocmask(SIG_BLOCK, &awaited, NULL);
    signal(SIGCHLD, SIG_DFL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    for (size_t i = 0; i < count;) {
        pid_t supervisor = (pid_t)syscall(SYS_clone, attempts[i] | SIGCHLD, 0, 0, 0, 0);

        if (!supervisor) {
            prctl(PR_SET_PDEATHSIG, SIGHUP);
            if (!set_up_namespaces(attempts[i], user, group))
                _exit(EXIT_TRY_NEXT);
            become_supervisor(config, carry_out, attempts[i], restarts);
        }

        int status = supervisor < 0 ? EXIT_TRY_NEXT : wait_for(supervisor, &awaited);

        if (status == EXIT_RESTART) {
            restarts_rewind(restarts);
        } else if (status == EXIT_TRY_NEXT) {
            i++;
        } else {
            restarts_free(restarts);
            return status;
        }
    }
    die("cannot start the supervisor: %s", strerror(errno));
}
