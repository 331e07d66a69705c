#include "shim/sim/process/signals.h"

#include "shim/sim/guards/guards.h"
#include "shim/sim/process/clocks.h"
#include "shim/sim/process/syscalls.h"

_Static_assert(_NSIG - 1 == 64, "a set of signals is one word");

#define UNBLOCKABLE (SIGNAL_BIT(SIGKILL) | SIGNAL_BIT(SIGSTOP))

/* By default these are ignored; the last three because a host's process group has no terminal. */
#define IGNORED_BY_DEFAULT                                                                   \
    (SIGNAL_BIT(SIGCHLD) | SIGNAL_BIT(SIGURG) | SIGNAL_BIT(SIGWINCH) | SIGNAL_BIT(SIGCONT) | \
     SIGNAL_BIT(SIGTSTP) | SIGNAL_BIT(SIGTTIN) | SIGNAL_BIT(SIGTTOU))

/* The kernel enters every handler of the program through on_program_signal(). */
static struct kernel_sigaction real_action(struct kernel_sigaction action)
{
    if (action.handler == SIG_DFL || action.handler == SIG_IGN)
        return action;
    return (struct kernel_sigaction){.handler = on_program_signal,
                                     .flags = (action.flags & ~SA_RESETHAND) | SA_SIGINFO |
                                              SA_ONSTACK | SA_RESTORER,
                                     .restorer = gate_restorer,
                                     .mask = HANDLER_MASK};
}

void signals_start(void)
{
    for (int signal = 1; signal < _NSIG; signal++)
        RAW(SYS_rt_sigaction, signal, NULL, &self->process->actions[signal], sizeof(uint64_t));
}

uint64_t *context_mask(ucontext_t *context)
{
    return (uint64_t *)&context->uc_sigmask;
}

long on_sigaction(struct trapped_call *call)
{
    int signal = (int)call->args[0];
    const struct kernel_sigaction *new = (const struct kernel_sigaction *)call->args[1];
    struct kernel_sigaction *old = (struct kernel_sigaction *)call->args[2];

    if (signal < 1 || signal >= _NSIG || call->args[3] != sizeof(uint64_t))
        return -EINVAL;

    struct kernel_sigaction *shadow = &self->process->actions[signal], before = *shadow;

    if (new && !(SIGNAL_BIT(signal) & PRELOAD_SIGNALS)) {
        struct kernel_sigaction actual = real_action(*new);
        long error = RAW(SYS_rt_sigaction, signal, &actual, NULL, sizeof(uint64_t));

        if (error)
            return error;
    }
    if (new)
        *shadow = *new;
    if (old)
        *old = before;
    return 0;
}

/* This changes the saved mask, since a real change would be undone when the trap returns. */
long on_sigprocmask(struct trapped_call *call)
{
    const uint64_t *new = (const uint64_t *)call->args[1];
    uint64_t *old = (uint64_t *)call->args[2], *actual = context_mask(call->context);
    uint64_t before = *actual | self->blocked, after = before;
    int how = (int)call->args[0];

    if (call->args[3] != sizeof(uint64_t))
        return -EINVAL;

    /* As in Linux, a bad address counts before a bad `how`. Abseil probes addresses by that. */
    uint64_t set = new ? *(const volatile uint64_t *)new : 0;

    if (new && (how < SIG_BLOCK || how > SIG_SETMASK))
        return -EINVAL;
    if (new)
        after = how == SIG_BLOCK ? before | set : how == SIG_UNBLOCK ? before & ~set : set;
    *actual = after & ~PRELOAD_SIGNALS & ~UNBLOCKABLE;
    self->blocked = after & PRELOAD_SIGNALS;
    if (old)
        *old = before;
    return 0;
}

/* The lowest pending signal outside the mask that will run a handler or end the process, or 0. */
static int due_signal(uint64_t mask)
{
    uint64_t pending = 0;

    RAW(SYS_rt_sigpending, &pending, sizeof(pending));
    for (pending &= ~mask & ~SIGNAL_BIT(SIGNAL_WATCHDOG(shared)); pending; pending &= pending - 1) {
        int signal = __builtin_ctzll(pending) + 1;
        const void *handler = self->process->actions[signal].handler;

        if (handler != SIG_IGN &&
            (handler != SIG_DFL || !(SIGNAL_BIT(signal) & IGNORED_BY_DEFAULT)))
            return signal;
    }
    return 0;
}

long check_interrupted(struct trapped_call *call, bool restartable)
{
    int signal = due_signal(*context_mask(call->context));

    call->restart = signal && restartable && self->process->actions[signal].flags & SA_RESTART;
    return signal ? -EINTR : 0;
}

long suspend_if_pending(uint64_t mask)
{
    mask &= ~PRELOAD_SIGNALS & ~UNBLOCKABLE;
    if (!due_signal(mask))
        return 0;
    self->suspension = (struct suspension){.stage = SUSPENSION_ENDING, .mask = mask};
    return -EINTR;
}

/* As in Linux, the call's mask stays in force until the frame of the first handler is made. */
void signals_end_call(ucontext_t *context)
{
    if (self->suspension.stage != SUSPENSION_ENDING)
        return;

    uint64_t own = *context_mask(context);

    *context_mask(context) = self->suspension.mask;
    self->suspension = (struct suspension){.stage = SUSPENSION_ENDED, .mask = own};
}

long on_sigsuspend(struct trapped_call *call)
{
    uint64_t mask =
        call->number == SYS_pause ? *context_mask(call->context) : *(const uint64_t *)call->args[0];

    while (!suspend_if_pending(mask))
        wait_until(call, WAIT_SIGNAL, NEVER);
    return -EINTR;
}

long on_sigtimedwait(struct trapped_call *call)
{
    const struct timespec at_once = {0};
    uint64_t deadline_ns, wanted = *(const uint64_t *)call->args[0] & ~PRELOAD_SIGNALS;
    long result = deadline_after((const struct timespec *)call->args[2], &deadline_ns);

    while (!result) {
        long signal = RAW(SYS_rt_sigtimedwait, &wanted, call->args[1], &at_once, sizeof(wanted));

        if (signal != -EAGAIN || shared->now_ns >= deadline_ns)
            return signal;
        if (!(result = check_interrupted(call, false)))
            wait_until(call, WAIT_SIGNAL, deadline_ns);
    }
    return result;
}

/* This is how abort() ends a process. */
long on_tgkill(struct trapped_call *call)
{
    if (call->args[2] == SIGABRT && self->process->actions[SIGABRT].handler == SIG_DFL)
        record_here(EVENT(crash, NULL, .signal = SIGABRT));
    return forward(call);
}
