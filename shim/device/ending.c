/*
 * Recording how a process ends: its status, or the signal that kills it.
 *
 * A handler stands in for the default action of each fatal signal, and for no other action. The
 * program is told that the action is still the default. The handler records, restores the default
 * and sends the signal again, so the process dies as it would have, with the same status and core.
 */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include "shim/base/process_calls.h"
#include "shim/base/symbols.h"
#include "shim/device/trace.h"

/* The handler may need a lock that the program holds. After this long the process dies anyway. */
#define RECORDING_TIMEOUT_NS (3 * SECOND)
/* For the other threads to say where they are. Only one that sleeps in a driver is so slow. */
#define THREADS_TIMEOUT_NS (1 * SECOND)
#define THREADS_POLL_NS (100 * MICROSECOND)

#define SIGNAL_BIT(signal) (UINT64_C(1) << ((signal)-1))
#define FAULT_SIGNALS \
    (SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGFPE))
#define CRASH_SIGNALS \
    (FAULT_SIGNALS | SIGNAL_BIT(SIGABRT) | SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGSYS))
/* Those whose default action does not end the process, and the one that cannot be handled. */
#define LEFT_ALONE                                                                           \
    (SIGNAL_BIT(SIGCHLD) | SIGNAL_BIT(SIGCONT) | SIGNAL_BIT(SIGSTOP) | SIGNAL_BIT(SIGTSTP) | \
     SIGNAL_BIT(SIGTTIN) | SIGNAL_BIT(SIGTTOU) | SIGNAL_BIT(SIGURG) | SIGNAL_BIT(SIGWINCH) | \
     SIGNAL_BIT(SIGKILL))

enum { STANDARD_SIGNALS = 32, TASK_FILE_BYTES = 4096 };

static int (*libc_sigaction)(int, const struct sigaction *, struct sigaction *);
static struct sigaction defaults[STANDARD_SIGNALS]; /* as the program would have found them */
static uint64_t watched;

/* The end that is being recorded. */
static struct {
    int signal;
    uint32_t threads_recorded;
} end;
static THREAD_LOCAL enum { ROLE_NONE, ROLE_RECORDS_END, ROLE_STOPPED } role;

static void sleep_ns(uint64_t span_ns)
{
    syscall(SYS_nanosleep, &(struct timespec){(time_t)(span_ns / SECOND), (long)(span_ns % SECOND)},
            NULL);
}

/* The program must not run on in a process that should be dead. */
static _Noreturn void stop_thread(void)
{
    role = ROLE_STOPPED;
    for (;;)
        sleep_ns(SECOND);
}

/* With a `context`, the signal arrives once the handler has returned, so a core shows no handler.
 */
static void die(int signal, const siginfo_t *info, ucontext_t *context)
{
    sigset_t set;

    sigemptyset(&set);
    sigaddset(&set, signal);
    pthread_sigmask(context ? SIG_BLOCK : SIG_UNBLOCK, &set, NULL);
    if (context)
        sigdelset(&context->uc_sigmask, signal);
    libc_sigaction(signal, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    if (!info || syscall(SYS_rt_tgsigqueueinfo, getpid(), syscall(SYS_gettid), signal, info))
        syscall(SYS_tgkill, getpid(), syscall(SYS_gettid), signal);
}

static void start_timeout(int signal)
{
    struct sigevent event = {
        .sigev_notify = SIGEV_SIGNAL, .sigev_signo = signal, .sigev_value.sival_ptr = &end};
    int timer;

    if (!syscall(SYS_timer_create, CLOCK_MONOTONIC, &event, &timer))
        syscall(SYS_timer_settime, timer, 0,
                &(struct itimerspec){.it_value.tv_sec = RECORDING_TIMEOUT_NS / SECOND}, NULL);
}

static void record_where(void)
{
    trace_append_last(EVENT(blocked, current.call ? event_rows[current.call].name : NULL), true);
}

/* The number that follows `label` in one of a thread's files in /proc, or 0. */
static uint64_t task_number(int tasks, const char *tid, const char *file, const char *label,
                            int base)
{
    static char text[TASK_FILE_BYTES];

    snprintf(text, sizeof(text), "%s/%s", tid, file);

    int fd = openat(tasks, text, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? 0 : read(fd, text, sizeof(text) - 1);

    if (fd >= 0)
        close(fd);
    text[MAX(length, 0)] = '\0';

    const char *found = strstr(text, label);

    return found ? strtoull(found + strlen(label), NULL, base) : 0;
}

/* One that blocks the signal, or waits for it, would take it as the program's own. */
static bool ask_thread(int tasks, const char *name, int signal)
{
    long tid = (long)strtoull(name, NULL, 10);

    if (!tid || tid == syscall(SYS_gettid))
        return false;
    if (!(task_number(tasks, name, "status", "SigBlk:", 16) & SIGNAL_BIT(signal)) &&
        task_number(tasks, name, "syscall", "", 10) != SYS_rt_sigtimedwait)
        return !syscall(SYS_tgkill, getpid(), tid, signal);
    trace_append_last(EVENT(blocked, "unknown, since the thread blocks the signal"), false);
    return false;
}

/* Each other thread gets the signal too, and records its own stack. opendir() would allocate. */
static void record_other_threads(int signal)
{
    static _Alignas(struct dirent64) char entries[TASK_FILE_BYTES];
    int tasks = open("/proc/self/task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    uint32_t asked = 0;
    long length;

    while (tasks >= 0 && (length = syscall(SYS_getdents64, tasks, entries, sizeof(entries))) > 0)
        for (long at = 0; at < length; at += ((struct dirent64 *)(entries + at))->d_reclen)
            asked += ask_thread(tasks, ((struct dirent64 *)(entries + at))->d_name, signal);

    uint64_t deadline_ns = monotonic_ns() + THREADS_TIMEOUT_NS;

    while (__atomic_load_n(&end.threads_recorded, __ATOMIC_ACQUIRE) < asked &&
           monotonic_ns() < deadline_ns)
        sleep_ns(THREADS_POLL_NS);
}

static void stand_in(int signal, siginfo_t *info, void *context);

static const struct sigaction standing_in = {.sa_sigaction = stand_in,
                                             .sa_flags = SA_SIGINFO | SA_NODEFER | SA_RESTART};

/* A supervisor records the status itself, and sends signals of its own. */
static void record_end(int signal, const siginfo_t *info)
{
    start_timeout(signal);
    /* If unwinding a ruined stack faults, that must not reach a handler of the program's. */
    libc_sigaction(SIGSEGV, &standing_in, NULL);
    if (SIGNAL_BIT(signal) & CRASH_SIGNALS) {
        bool has_address = SIGNAL_BIT(signal) & FAULT_SIGNALS && info->si_code > 0;

        trace_append_last(EVENT(crash, NULL, .signal = (uint64_t)signal,
                                .addr = has_address ? (uintptr_t)info->si_addr : 0),
                          true);
    } else {
        record_where();
        record_other_threads(signal);
    }
    if (!settings.supervised)
        trace_append_last(EVENT(process_exit, NULL, .pid = 1, .signal = (uint64_t)signal), false);
}

/* While an end is being recorded, every signal comes here. */
static void on_later_signal(const siginfo_t *info, bool is_fault)
{
    if ((info->si_code == SI_TIMER && info->si_value.sival_ptr == &end) ||
        (is_fault && (role != ROLE_NONE || trace_locked_by_this_thread())))
        die(end.signal, NULL, NULL);
    if (role != ROLE_NONE)
        return;
    role = ROLE_STOPPED;
    if (!(SIGNAL_BIT(end.signal) & CRASH_SIGNALS))
        record_where();
    __atomic_add_fetch(&end.threads_recorded, 1, __ATOMIC_RELEASE);
    stop_thread();
}

static void stand_in(int signal, siginfo_t *info, void *context)
{
    bool is_fault = SIGNAL_BIT(signal) & FAULT_SIGNALS && info->si_code > 0;
    int none = 0;

    if (!trace_is_ours() || (is_fault && !end.signal && trace_locked_by_this_thread())) {
        die(signal, info, context);
    } else if (role == ROLE_NONE && !is_fault && info->si_value.sival_ptr != &end &&
               trace_locked_by_this_thread()) {
        trace_raise_on_unlock(signal);
    } else if (!__atomic_compare_exchange_n(&end.signal, &none, signal, false, __ATOMIC_ACQ_REL,
                                            __ATOMIC_ACQUIRE)) {
        on_later_signal(info, is_fault);
    } else {
        role = ROLE_RECORDS_END;
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
        record_end(signal, info);
        die(signal, info, context);
    }
}

/* Another thread may set an action between the two calls, and then gets it back. */
static void cover_default(int signal)
{
    struct sigaction action;

    if (!(watched & SIGNAL_BIT(signal)) || libc_sigaction(signal, NULL, &action) ||
        action.sa_handler != SIG_DFL)
        return;
    defaults[signal] = action;
    if (!libc_sigaction(signal, &standing_in, &action) && action.sa_handler != SIG_DFL)
        libc_sigaction(signal, &action, NULL);
}

static void action_used(int signal, struct sigaction *old)
{
    if (signal <= 0 || signal >= STANDARD_SIGNALS)
        return;
    if (old && old->sa_sigaction == stand_in)
        *old = defaults[signal];
    if (trace_is_ours())
        cover_default(signal);
}

void ending_watch_signals(void)
{
    end.signal = 0;
    end.threads_recorded = 0;
    libc_sigaction = next_symbol("libc.so", "sigaction") ?: library_symbol("libc.so", "sigaction");
    watched = settings.supervised ? CRASH_SIGNALS : ~LEFT_ALONE;
    /* The first process of a container is not killed by a signal that is merely sent to it. */
    if (getpid() == 1)
        watched = 0;
    process_hooks.action_used = action_used;
    for (int signal = 1; signal < STANDARD_SIGNALS; signal++)
        cover_default(signal);
}

/* An exit handler may still crash or call _exit(), so the last such event is the true one. */
static void record_exit(int status)
{
    if (!trace_is_ours() || trace_locked_by_this_thread())
        return;
    if (end.signal) /* the signal came first */
        stop_thread();
    if (!settings.supervised)
        trace_append_last(EVENT(process_exit, NULL, .pid = 1, .exit = (uint8_t)status),
                          status != 0);
}

static void on_exit_called(int status, void *unused)
{
    record_exit(status);
}

void ending_watch_exits(void)
{
    on_exit(on_exit_called, NULL);
    process_hooks.exiting = record_exit;
}

void ending_after_fork(void)
{
    if (in_daemon)
        record_exit(0);
}
