#include "sim/os/debugger.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sim/os/memory.h"

#define LATELY_NS (200 * MILLISECOND)
enum { LOOK_US = 5000 };

static pid_t debugger, inferior;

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

static _Noreturn void become_debugger(void)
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
           run->stop.number
               ? "continue"
               : "echo The program has yet to start. Set breakpoints, and continue.\\n",
           NULL);
    log_msg("cannot run %s: %s", name, strerror(errno));
    _exit(EXIT_TOOL_ERROR);
}

static bool is_traced(void)
{
    char *path = xasprintf("/proc/%d/status", inferior), line[128];
    FILE *status = fopen(path, "re");
    bool traced = false;

    while (status && fgets(line, sizeof(line), status))
        traced |= strncmp(line, "TracerPid:", 10) == 0 && strtol(line + 10, NULL, 10);
    if (status)
        fclose(status);
    free(path);
    return traced;
}

/* Once gdb has gone, the run goes on to its end. */
bool debugger_is_on(void)
{
    if (debugger && waitpid(debugger, NULL, WNOHANG)) {
        debugger = 0;
        shared->stop_count = 0;
        kill(inferior, SIGCONT);
    }
    return debugger;
}

static bool is_held(void)
{
    return strchr("tT", pid_kernel_state(inferior));
}

void debugger_attach(const struct process *process)
{
    if (inferior || process->host->number != run->debug_host)
        return;
    inferior = process->pid;
    shared->stop_thread = thread_key(run->debug_host, run->stop.thread);
    shared->stop_kind = run->stop.kind;
    shared->stop_count = run->stop.count;
    if (!(debugger = fork()))
        become_debugger();
    while (debugger > 0 && !is_traced() && debugger_is_on())
        usleep(LOOK_US);
    if (debugger <= 0)
        die("the debugger did not attach");
}

bool debugger_is_busy(const struct thread *thread)
{
    static uint64_t until_ns;

    if (!debugger_is_on() || thread->process->pid != inferior)
        return false;
    if (strchr("tT", thread_kernel_state(thread)))
        until_ns = wall_ns() + LATELY_NS;
    return wall_ns() < until_ns;
}

void debugger_interrupt(void)
{
    if (process_with_pid(inferior) && !is_held())
        kill(inferior, SIGSTOP);
}

static void await_release(void)
{
    for (int calm = 0; calm < 10 && debugger_is_on(); usleep(LOOK_US))
        calm = is_held() ? 0 : calm + 1;
}

void debugger_note_event(uint64_t number)
{
    if (number != run->stop.number || run->stop.count || !debugger_is_on() ||
        !process_with_pid(inferior))
        return;
    await_release();
    kill(inferior, SIGSTOP);
    await_release();
}

void debugger_finish(bool told_to_end)
{
    sigset_t endings;

    if (!debugger_is_on())
        return;
    if (process_with_pid(inferior) && !told_to_end) {
        log_msg(
            "the run has ended, and host%lu is held as it was; quit the debugger for the report",
            run->debug_host);
        debugger_interrupt();
    }
    sigemptyset(&endings);
    sigaddset(&endings, SIGTERM);
    sigaddset(&endings, SIGHUP);
    while (debugger_is_on())
        if (told_to_end || sigtimedwait(&endings, NULL, &(struct timespec){0, LOOK_US * 1000L}) > 0)
            kill(debugger, SIGKILL);
}
