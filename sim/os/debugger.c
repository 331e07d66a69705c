#include "sim/os/debugger.h"

#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sim/core/journal.h"
#include "sim/os/memory.h"

/* The watchdog stays away for this long after gdb held a thread, since a `step` stops it again. */
#define BUSY_NS (200 * MILLISECOND)

enum {
    POLL_US = 5000,     /* /proc gives no notice of a stop, so it is polled */
    RELEASE_POLLS = 10, /* gdb lets a process go for a moment while it sets breakpoints */
};

struct debugger {
    pid_t gdb;      /* 0: it has not started, or has gone */
    pid_t inferior; /* 0: not attached yet */
    uint64_t busy_until_wall_ns;
};

/*
 * The preload's own signals pass unseen. It sends a real fault to the thread once more, which is
 * told from the kernel's by its code. Its own traps are a step under its own trap flag, or an
 * int3 that it planted; gdb hides both of those when they are gdb's.
 */
static const char script[] =
    "set print thread-events off\n"
    "set debuginfod enabled off\n"
    "pipe handle SIGSYS SIGSEGV SIGPWR nostop noprint pass | cat >/dev/null\n"
    "pipe handle SIGSTOP stop nopass | cat >/dev/null\n"
    "attach %d\n"
    "catch signal SIGTRAP\n"
    "condition $bpnum $eflags & 0x100 || $_siginfo.si_code == 0x80 && "
    "*(unsigned char *)$pc == 0xcc\n"
    "commands\nsilent\nsignal SIGTRAP\nend\n"
    "catch signal SIGSEGV\n"
    "condition $bpnum $_siginfo.si_code <= 0\n";

struct debugger *debugger_new(void)
{
    return NEW(struct debugger);
}

static _Noreturn void exec_gdb(pid_t inferior, bool has_stop)
{
    const char *name = getenv("RDMASIM_GDB") ?: "gdb";
    int fd = memfd_create("script", 0);
    sigset_t none;

    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGPIPE, SIG_DFL);
    prctl(PR_SET_TSC, PR_TSC_ENABLE);
    dprintf(fd, script, inferior);
    execlp(name, name, "-q", "-x", xasprintf("/proc/self/fd/%d", fd), "-ex",
           has_stop ? "continue"
                    : "echo The program has yet to start. Set breakpoints, and continue.\\n",
           NULL);
    log_msg("cannot run %s: %s", name, strerror(errno));
    _exit(EXIT_TOOL_ERROR);
}

static bool is_traced(pid_t pid)
{
    static const char key[] = "TracerPid:";
    char *path = xasprintf("/proc/%d/status", pid), line[128];
    FILE *status = fopen(path, "re");
    bool traced = false;

    while (status && fgets(line, sizeof(line), status))
        traced |= starts_with(line, key) && strtol(line + strlen(key), NULL, 10);
    if (status)
        fclose(status);
    free(path);
    return traced;
}

bool debugger_is_on(struct run *run)
{
    struct debugger *debugger = run->os->debugger;

    if (!debugger || !debugger->gdb)
        return false;
    if (!waitpid(debugger->gdb, NULL, WNOHANG))
        return true;
    debugger->gdb = 0;
    run->os->shared->stop_count = 0;
    kill(debugger->inferior, SIGCONT);
    return false;
}

static bool is_held(const struct debugger *debugger)
{
    return strchr("tT", pid_kernel_state(debugger->inferior));
}

static void await_release(struct run *run)
{
    for (int polls = 0; polls < RELEASE_POLLS && debugger_is_on(run); usleep(POLL_US))
        polls = is_held(run->os->debugger) ? 0 : polls + 1;
}

/* For an event that is no call of a thread's, so that the preload cannot stop there itself. */
static void stop_at_event(struct run *run)
{
    pid_t inferior = run->os->debugger->inferior;

    if (!debugger_is_on(run) || !process_with_pid(run, inferior))
        return;
    await_release(run);
    kill(inferior, SIGSTOP);
    await_release(run);
}

void debugger_attach(const struct process *process)
{
    struct run *run = process->host->run;
    struct debugger *debugger = run->os->debugger;
    const struct debug_stop *stop = &run->config->stop;

    if (debugger->inferior || process->host->number != run->config->debug_host)
        return;
    /* Under steps a host runs many commands, and the event to stop at says which is meant. */
    if (run_has_steps(run->config) && stop->process &&
        stop->process != journal_pid(run, process->pid))
        return;
    debugger->inferior = process->pid;
    run->os->shared->stop_thread = thread_key(process->host->number, stop->thread);
    run->os->shared->stop_kind = stop->kind;
    run->os->shared->stop_count = stop->count;
    if (!stop->count)
        journal_break_at(run, stop->number, stop_at_event);
    if (!(debugger->gdb = fork()))
        exec_gdb(process->pid, stop->number);
    while (debugger->gdb > 0 && !is_traced(process->pid) && debugger_is_on(run))
        usleep(POLL_US);
    if (debugger->gdb <= 0)
        die("the debugger did not attach");
}

bool debugger_is_busy(const struct thread *thread)
{
    struct run *run = run_of(thread);
    struct debugger *debugger = run->os->debugger;

    if (!debugger_is_on(run) || thread->process->pid != debugger->inferior)
        return false;
    if (strchr("tT", thread_kernel_state(thread)))
        debugger->busy_until_wall_ns = wall_ns(run) + BUSY_NS;
    return wall_ns(run) < debugger->busy_until_wall_ns;
}

void debugger_interrupt(struct run *run)
{
    const struct debugger *debugger = run->os->debugger;

    if (process_with_pid(run, debugger->inferior) && !is_held(debugger))
        kill(debugger->inferior, SIGSTOP);
}

void debugger_finish(struct run *run)
{
    const struct debugger *debugger = run->os->debugger;
    bool told_to_end = result_was_signalled(run);
    sigset_t endings;

    if (!debugger_is_on(run))
        return;
    if (process_with_pid(run, debugger->inferior) && !told_to_end) {
        log_msg(
            "the run has ended, and host%lu is held as it was; quit the debugger for the report",
            run->config->debug_host);
        debugger_interrupt(run);
    }
    sigemptyset(&endings);
    sigaddset(&endings, SIGTERM);
    sigaddset(&endings, SIGHUP);
    while (debugger_is_on(run))
        if (told_to_end || sigtimedwait(&endings, NULL, &(struct timespec){0, POLL_US * 1000L}) > 0)
            kill(debugger->gdb, SIGKILL);
}
