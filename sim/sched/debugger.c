#include "sim/sched/debugger.h"

#include <errno.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sim/sched/memory.h"

#define LATELY_NS (200 * MILLISECOND)
enum { LOOK_US = 5000 };

static pid_t debugger, inferior;

/*
 * The preload's own signals pass unseen. It sends a real fault to the thread once more, which is
 * told from the kernel's by its code.
 */
static _Noreturn void become_debugger(void)
{
    const char *name = getenv("RDMASIM_GDB") ?: "gdb";
    sigset_t none;

    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGPIPE, SIG_DFL);
    prctl(PR_SET_TSC, PR_TSC_ENABLE);
    execlp(
        name, name, "-q", "-iex", "set debuginfod enabled off", "-iex",
        "set print thread-events off", "-iex", "handle SIGSYS SIGSEGV SIGPWR nostop noprint pass",
        "-iex", "with confirm off -- handle SIGTRAP nostop noprint pass", "-iex",
        "handle SIGSTOP stop nopass", "-p", text_of("%d", inferior), "-ex", "catch signal SIGSEGV",
        "-ex", "condition $bpnum $_siginfo.si_code <= 0", "-ex",
        run->stop.number ? "continue"
                         : "echo The program has yet to start. Set breakpoints, and continue.\\n",
        NULL);
    say("cannot run %s: %s", name, strerror(errno));
    _exit(EXIT_CANNOT);
}

static bool is_traced(void)
{
    char *path = text_of("/proc/%d/status", inferior), line[128];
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
    struct process process = {.pid = inferior};

    return strchr("tT",
                  thread_kernel_state(&(struct thread){.process = &process, .tid = inferior}));
}

void debugger_attach(const struct process *process)
{
    if (inferior || process->host->number != run->debug_host)
        return;
    inferior = process->pid;
    shared->stop_runner = runner_key(run->debug_host, run->stop.thread);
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

void debugger_finish(void)
{
    if (!debugger_is_on())
        return;
    if (process_with_pid(inferior)) {
        say("the run has ended, and host%lu is held as it was; quit the debugger for the report",
            run->debug_host);
        debugger_interrupt();
    }
    waitpid(debugger, NULL, 0);
}
