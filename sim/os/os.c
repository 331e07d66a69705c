#include "sim/os/os.h"

#include <stdio.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "sim/os/debugger.h"
#include "sim/os/handoff.h"
#include "sim/os/real_fds.h"
#include "sim/os/streams.h"
#include "sim/os/supervisor.h"
#include "sim/os/x86_64/spin.h"

void os_new(struct run *run)
{
    struct os *os = run->os = NEW(struct os);
    sigset_t signals;

    stop_signals(&signals);
    if ((os->signal_fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK)) < 0)
        die("signalfd: %s", strerror(errno));
    os->streams = streams_new(run);
}

void os_start_simulation(struct run *run, const struct os_hooks *hooks)
{
    struct os *os = run->os;

    os->hooks = hooks;
    os->real_fds = real_fds_new();
    os->spin_proof = spin_proof_new();
    os->debugger = debugger_new();
    handoff_open(run);
}

void os_check_signals(struct run *run)
{
    struct signalfd_siginfo info;

    if (result_stopped(run) || read(run->os->signal_fd, &info, sizeof(info)) != sizeof(info))
        return;
    if (info.ssi_signo == SIGINT && debugger_is_on(run))
        debugger_interrupt(run);
    else
        result_stop_on_signal(run, (int)info.ssi_signo);
}

void os_check_limits(struct run *run)
{
    os_check_signals(run);
    if (result_stopped(run) || wall_ns(run) < run->config->wall_limit_ns)
        return;
    result_not_replayable(run, "it was stopped by the wall clock");
    if (run->os->hooks)
        run->os->hooks->wall_limit(run);
    else
        result_stop(run, VERDICT_TIMEOUT);
}

const char *syscall_name(uint64_t number)
{
    static const char *const names[] = {
#include "syscall_names.inc"
    };
    static char unknown[32];

    if (number < COUNT(names) && names[number])
        return names[number];
    snprintf(unknown, sizeof(unknown), "number %lu", number);
    return unknown;
}
