/* Starting a host's command, in surroundings that do not depend on the caller's. */
#include <errno.h>
#include <fcntl.h>
#include <linux/close_range.h>
#include <linux/futex.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <xxhash.h>

#include "sim/core/journal.h"
#include "sim/os/real_fds.h"
#include "sim/os/scratch.h"

#define PADDING_VARIABLE "RDMASIM_PADDING"

enum { ENVIRONMENT_BYTES = 32 << 10, STACK_BYTES = 8 << 20, USUAL_OPEN_FILES = 1024 };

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

static bool is_named(const char *entry, const char *name)
{
    return strncmp(entry, name, strlen(name)) == 0 && entry[strlen(name)] == '=';
}

/* The shell's notes about itself, which differ between two calls of one command. */
static bool is_noise(const char *entry)
{
    return is_named(entry, "_") || is_named(entry, "OLDPWD") || is_named(entry, "SHLVL") ||
           is_named(entry, PADDING_VARIABLE);
}

uint64_t environment_hash(void)
{
    uint64_t hash = 0;

    for (char **entry = environ; *entry; entry++)
        hash += is_noise(*entry) ? 0 : XXH3_64bits(*entry, strlen(*entry));
    return hash;
}

/* Strings and pointers together come to a fixed size, which fixes the address of the stack. */
static char **build_environment(void)
{
    char **entries = NULL;
    size_t count = 0, bytes = sizeof(PADDING_VARIABLE "=") + sizeof(char *);

    for (size_t i = 0; i < COUNT(additions); i++) {
        const char *own = getenv(additions[i].name), *value = additions[i].value ?: run->library;

        APPEND(entries, count,
               own && *own ? xasprintf("%s=%s:%s", additions[i].name, value, own)
                           : xasprintf("%s=%s", additions[i].name, value));
    }
    for (char **entry = environ; *entry; entry++) {
        bool replaced = is_noise(*entry);

        for (size_t i = 0; i < COUNT(additions); i++)
            replaced |= is_named(*entry, additions[i].name);
        if (!replaced)
            APPEND(entries, count, *entry);
    }
    if (scratch_is_mounted() && !getenv("TMPDIR"))
        APPEND(entries, count, "TMPDIR=" SCRATCH_FOLDER);
    /* The kernel aligns the strings and the pointers each to 16 bytes. */
    if (count % 2)
        APPEND(entries, count, PADDING_VARIABLE "_EVEN=");
    for (size_t i = 0; i < count; i++)
        bytes += strlen(entries[i]) + 1 + sizeof(char *);
    APPEND(
        entries, count,
        xasprintf(PADDING_VARIABLE "=%*s", (int)(round_up(bytes, ENVIRONMENT_BYTES) - bytes), ""));
    APPEND(entries, count, NULL);
    return entries;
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

static _Noreturn void become(const struct command *command, const int streams[3], uint32_t slot)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_TSC, PR_TSC_ENABLE);
    if (run->debug_host)
        prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    setsid();
    reset_signals();
    for (int fd = 0; fd < 3; fd++)
        dup2(streams[fd], fd);
    turns_inherit();
    close_range(3, FD_SHARED - 1, 0);
    close_range(FD_PASSING + 1, ~0U, 0);
    set_soft_limit(RLIMIT_STACK, STACK_BYTES);
    set_soft_limit(RLIMIT_NOFILE, USUAL_OPEN_FILES);
    set_soft_limit(RLIMIT_CORE, 0);

    char **environment = build_environment();

    shared->wake_words[slot] = 2;
    syscall(SYS_futex, &shared->wake_words[slot], FUTEX_WAKE, 1);
    for (uint32_t seen; (seen = __atomic_load_n(&shared->wake_words[slot], __ATOMIC_ACQUIRE)) != 1;)
        syscall(SYS_futex, &shared->wake_words[slot], FUTEX_WAIT, seen, NULL);
    shared->wake_words[slot] = 0;
    execve(command->path, command->argv, environment);
    shared->reply.value = -errno;
    _exit(127);
}

void launch(struct host *host)
{
    const struct command *command = &run->commands[host->number - 1];
    int streams[3];

    watch_open_streams(host, streams);

    uint32_t slot = next_free_slot();

    shared->wake_words[slot] = 0;

    pid_t pid = fork();

    if (!pid)
        become(command, streams, slot);
    if (pid < 0)
        die("cannot start host%u: %s", host->number, strerror(errno));
    close(streams[STDOUT_FILENO]);
    close(streams[STDERR_FILENO]);
    /* Until then the child holds copies of the supervisor's descriptors. */
    while (__atomic_load_n(&shared->wake_words[slot], __ATOMIC_ACQUIRE) != 2)
        syscall(SYS_futex, &shared->wake_words[slot], FUTEX_WAIT, 0, NULL);

    struct process *process = process_create(host, pid, NULL);

    host->main_pid = pid;
    process->loading = true;
    journal_at(host, EVENT(process_exec, basename(command->path), .pid = journal_pid(pid)));
    thread_queue(thread_create(process, pid));
}

void launch_check(const struct process *process)
{
    const struct host *host = process->host;

    if (process->loading && process->pid == host->main_pid && shared->reply.value < 0)
        die("cannot run %s: %s", run->commands[host->number - 1].path,
            strerror((int)-shared->reply.value));
}
