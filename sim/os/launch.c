#include "sim/os/launch.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/close_range.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "sim/core/environment.h"
#include "sim/core/journal.h"
#include "sim/os/handoff.h"
#include "sim/os/lifecycle.h"
#include "sim/os/real_fds.h"
#include "sim/os/scratch.h"

enum {
    ENVIRONMENT_BYTES = 32 << 10, /* more than nearly any caller's; a larger one takes a multiple */
    STACK_BYTES = 8 << 20,        /* Linux's default. The limit decides where mappings go */
    OPEN_FILES = 1024,            /* Linux's default soft limit */
    NEWBORN_STACK_BYTES = 64 << 10, /* ample for printf(), also under a sanitizer */
};

/* Values of the new thread's wake word, before the preload takes it over. */
enum { WORD_CLEAR, WORD_RUN, WORD_CHILD_READY };

/* What goes before the caller's own value, if there is one. */
static const struct {
    const char *name, *value;
} additions[] = {
    {"LD_PRELOAD", NULL},
    {SIM_VARIABLE, SIM_VERSION},
    {"GLIBC_TUNABLES", "glibc.pthread.rseq=0"}, /* rseq would show the real core */
    /* The leak check runs a tracer outside the schedule. */
    {"ASAN_OPTIONS", "verify_asan_link_order=0:detect_leaks=0:abort_on_error=1"},
    {"UBSAN_OPTIONS", "halt_on_error=1:abort_on_error=1:print_stacktrace=1"},
};

/* The new process shares the supervisor's memory until its exec, since a copy is slow to make. */
struct newborn {
    const struct execution *execution;
    int streams[3];
    uint32_t *word;
    char **environment; /* its entries are its own */
    size_t count;
    _Alignas(16) char stack[NEWBORN_STACK_BYTES];
};

static const char *value_in(char *const *entries, const char *name)
{
    for (; *entries; entries++)
        if (environment_entry_is(*entries, name))
            return *entries + strlen(name) + 1;
    return NULL;
}

static void add_entry(struct newborn *newborn, char *entry)
{
    APPEND(newborn->environment, newborn->count, entry);
}

/* Strings and pointers together come to a fixed size, which fixes the address of the stack. */
static void add_padding(struct newborn *newborn)
{
    size_t bytes = sizeof(PADDING_VARIABLE "=") + sizeof(char *);

    /* The kernel aligns the strings and the pointers each to 16 bytes. */
    if (newborn->count % 2)
        add_entry(newborn, xasprintf(PADDING_VARIABLE "_EVEN="));
    for (size_t i = 0; i < newborn->count; i++)
        bytes += strlen(newborn->environment[i]) + 1 + sizeof(char *);

    size_t spaces = round_up(bytes, ENVIRONMENT_BYTES) - bytes;
    char *padding = xzalloc(sizeof(PADDING_VARIABLE "=") + spaces);

    memset(stpcpy(padding, PADDING_VARIABLE "="), ' ', spaces);
    add_entry(newborn, padding);
}

static void build_environment(struct newborn *newborn, char *const *given)
{
    const struct run *run = newborn->execution->host->run;

    for (size_t i = 0; i < COUNT(additions); i++) {
        const char *own = value_in(given, additions[i].name),
                   *value = additions[i].value ?: run->config->library;

        add_entry(newborn, own && *own ? xasprintf("%s=%s:%s", additions[i].name, value, own)
                                       : xasprintf("%s=%s", additions[i].name, value));
    }
    for (char *const *entry = given; *entry; entry++) {
        bool replaced = environment_entry_is_noise(*entry);

        for (size_t i = 0; i < COUNT(additions); i++)
            replaced |= environment_entry_is(*entry, additions[i].name);
        if (!replaced)
            add_entry(newborn, xasprintf("%s", *entry));
    }
    if (run->os->has_scratch && !value_in(given, "TMPDIR"))
        add_entry(newborn, xasprintf("TMPDIR=" SCRATCH_FOLDER));
    add_padding(newborn);
    add_entry(newborn, NULL);
}

static void set_soft_limit(int resource, rlim_t value)
{
    struct rlimit limit;

    getrlimit(resource, &limit);
    limit.rlim_cur = MIN(value, limit.rlim_max);
    setrlimit(resource, &limit);
}

static void reset_signals(void)
{
    const uint64_t default_action[4] = {0}, all = UINT64_MAX;

    /* By the real calls, since libc keeps two signals to itself. The preload unblocks them all. */
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, NULL, sizeof(all));
    for (int signal = 1; signal < _NSIG; signal++)
        syscall(SYS_rt_sigaction, signal, default_action, NULL, sizeof(all));
}

/* It may use libc freely only while the supervisor waits for WORD_CHILD_READY. */
static int exec_command(void *data)
{
    struct newborn *newborn = data;
    const struct execution *execution = newborn->execution;
    const struct run *run = execution->host->run;
    uint32_t *word = newborn->word;

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_TSC, PR_TSC_ENABLE);
    if (run->config->debug_host)
        prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    setsid();
    reset_signals();
    for (int fd = 0; fd < 3; fd++)
        dup2(newborn->streams[fd], fd);
    handoff_inherit(run);
    close_range(3, FD_SHARED - 1, 0);
    close_range(FD_PASSING + 1, ~0U, 0);
    set_soft_limit(RLIMIT_STACK, STACK_BYTES);
    set_soft_limit(RLIMIT_NOFILE, OPEN_FILES);
    set_soft_limit(RLIMIT_CORE, 0);

    char **given = execution_enter(execution);
    int error = given ? 0 : errno;

    if (given)
        build_environment(newborn, given);
    free(given);
    *word = WORD_CHILD_READY;
    syscall(SYS_futex, word, FUTEX_WAKE, 1);
    for (uint32_t seen; (seen = __atomic_load_n(word, __ATOMIC_ACQUIRE)) != WORD_RUN;)
        syscall(SYS_futex, word, FUTEX_WAIT, seen, NULL);
    *word = WORD_CLEAR;
    if (!error)
        execve(execution->path, execution->argv, newborn->environment);
    run->os->shared->reply.value = -(error ?: errno);
    return 127;
}

void launch(struct execution *execution)
{
    struct host *host = execution->host;
    struct run *run = host->run;
    uint32_t *word = &run->os->shared->wake_words[handoff_next_slot(run)];
    /* Not zeroed, so that only the used part of the stack takes memory. */
    struct newborn *newborn = execution->newborn = xrealloc(NULL, sizeof(*newborn));

    newborn->execution = execution;
    newborn->word = word;
    newborn->environment = NULL;
    newborn->count = 0;
    real_fds_open_streams(execution, newborn->streams);
    *word = WORD_CLEAR;

    pid_t pid = clone(exec_command, newborn + 1, CLONE_VM | SIGCHLD, newborn);

    if (pid < 0)
        die("cannot start host%u: %s", host->number, strerror(errno));
    close(newborn->streams[STDOUT_FILENO]);
    close(newborn->streams[STDERR_FILENO]);
    /* Until then the child holds copies of the supervisor's descriptors. */
    while (__atomic_load_n(word, __ATOMIC_ACQUIRE) != WORD_CHILD_READY)
        syscall(SYS_futex, word, FUTEX_WAIT, WORD_CLEAR, NULL);

    struct process *process = process_create(host, pid, NULL);

    execution->pid = pid;
    process->os->execution = execution;
    process->loading = true;
    journal_at(host, EVENT(process_exec, basename(execution->path), .pid = journal_pid(run, pid)));
    thread_enqueue(thread_create(process, pid));
}

void launch_done(struct execution *execution)
{
    struct newborn *newborn = execution->newborn;

    if (!newborn)
        return;
    for (size_t i = 0; i < newborn->count; i++)
        free(newborn->environment[i]);
    free(newborn->environment);
    free(newborn);
    execution->newborn = NULL;
}

void launch_check(const struct process *process)
{
    const struct execution *execution = process->os->execution;
    int64_t exec_result = process->host->run->os->shared->reply.value;

    if (process->loading && process->pid == execution->pid && exec_result < 0)
        die("cannot run %s: %s", execution->path, strerror((int)-exec_result));
}
