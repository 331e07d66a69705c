/*
 * Running the program's signal handlers. The kernel makes every signal frame on the preload's
 * stack, which the next trap will overwrite. So the frame is copied to where Linux would have made
 * it, on the thread's stack or on the program's alternate stack, and the preload returns into the
 * handler.
 */
#include "shim/sim/guards/guards.h"
#include "shim/sim/process/signals.h"
#include "shim/sim/process/spin.h"
#include "shim/sim/process/syscalls.h"

enum { KERNEL_MINSIGSTKSZ = 2048 }; /* libc's MINSIGSTKSZ calls sysconf() */

#define KERNEL_SS_AUTODISARM (1U << 31)

static bool is_on_alternate_stack(uintptr_t sp)
{
    const stack_t *stack = &self->alternate_stack;

    return sp - (uintptr_t)stack->ss_sp - 1 < stack->ss_size;
}

long on_sigaltstack(struct trapped_call *call)
{
    const stack_t *new = (const stack_t *)call->args[0];
    stack_t before = self->alternate_stack;

    if (is_on_alternate_stack(cpu_sp(call->context)))
        before.ss_flags = SS_ONSTACK;
    if (new &&before.ss_flags == SS_ONSTACK)
        return -EPERM;
    if (new && (unsigned)new->ss_flags & KERNEL_SS_AUTODISARM)
        return forward(call); /* which reports it as unsupported */
    if (new &&new->ss_flags &&new->ss_flags != SS_DISABLE &&new->ss_flags != SS_ONSTACK)
        return -EINVAL;
    if (new &&new->ss_flags == SS_DISABLE)
        self->alternate_stack = (stack_t){.ss_flags = SS_DISABLE};
    else if (new &&new->ss_size < KERNEL_MINSIGSTKSZ)
        return -ENOMEM;
    else if (new)
        self->alternate_stack = (stack_t){.ss_sp = new->ss_sp, .ss_size = new->ss_size};
    if (call->args[1])
        *(stack_t *)call->args[1] = before;
    return 0;
}

/* The signal arrives after the handler returns, so gdb or a core file shows the program's frame. */
static void raise_fatal(int signal, siginfo_t info)
{
    uint64_t own = SIGNAL_BIT(signal);

    record_here(EVENT(crash, NULL, .signal = (uint64_t)signal,
                      .addr = info.si_code <= 0 ? 0 : (uintptr_t)info.si_addr));
    info.si_code = SI_QUEUE;
    RAW(SYS_rt_sigaction, signal, &(struct kernel_sigaction){.handler = SIG_DFL}, NULL,
        sizeof(uint64_t));
    RAW(SYS_rt_sigprocmask, SIG_BLOCK, &own, NULL, sizeof(own));
    RAW(SYS_rt_tgsigqueueinfo, RAW(SYS_getpid), RAW(SYS_gettid), signal, &info);
}

struct entry {
    ucontext_t *context;
    char *top;
    const struct kernel_sigaction *action;
    const siginfo_t *info;
};

static void make_frame(void *data)
{
    const struct entry *entry = data;

    cpu_enter_handler(entry->context, entry->top, entry->action, entry->info);
}

/* False if the stack has no room. */
static bool enter_handler(ucontext_t *context, const struct kernel_sigaction *action,
                          const siginfo_t *info)
{
    const stack_t *alternate = &self->alternate_stack;
    struct entry entry = {context, (char *)cpu_sp(context) - RED_ZONE_BYTES, action, info};
    bool on_alternate = is_on_alternate_stack(cpu_sp(context));

    if (action->flags & SA_ONSTACK && alternate->ss_size && !on_alternate) {
        entry.top = (char *)alternate->ss_sp + alternate->ss_size;
        on_alternate = true;
    }
    if (on_alternate && !is_on_alternate_stack((uintptr_t)entry.top - cpu_frame_bytes(context)))
        return false;
    buffers_expose(); /* the frame may share a page with a watched buffer */

    bool entered = try_access(make_frame, &entry);

    buffers_protect();
    return entered;
}

/* False if the signal has a handler, and the stack has no room for it. */
static bool apply_action(int signal, siginfo_t *info, ucontext_t *context)
{
    struct kernel_sigaction *shadow = &self->process->actions[signal], action = *shadow;
    bool sent = info->si_code <= 0; /* by a process; a fault cannot be ignored */

    if (action.handler == SIG_IGN && sent)
        return true;
    if (action.handler == SIG_DFL || action.handler == SIG_IGN) {
        raise_fatal(signal, *info);
        return true;
    }
    if (action.flags & SA_RESETHAND) {
        shadow->handler = SIG_DFL;
        if (!(SIGNAL_BIT(signal) & PRELOAD_SIGNALS))
            RAW(SYS_rt_sigaction, signal, shadow, NULL, sizeof(uint64_t));
    }

    uint64_t mask = (*context_mask(context) | action.mask |
                     (action.flags & SA_NODEFER ? 0 : SIGNAL_BIT(signal))) &
                    ~PRELOAD_SIGNALS;

    if (self->suspension.stage == SUSPENSION_ENDED) {
        *context_mask(context) = self->suspension.mask;
        self->suspension.stage = SUSPENSION_NONE;
    }
    /* The preload faulted on a pointer of the program's. Its frames are live, so they stay. */
    if (cpu_sp(context) - (uintptr_t)self->stack < THREAD_STACK_BYTES) {
        RAW(SYS_rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof(mask));
        ((void (*)(int, siginfo_t *, void *))action.handler)(signal, info, context);
        return true;
    }
    if (!enter_handler(context, &action, info))
        return false;
    *context_mask(context) = mask;
    return true;
}

void signal_deliver(int signal, siginfo_t *info, ucontext_t *context)
{
    siginfo_t no_room = {.si_signo = SIGSEGV, .si_code = SI_KERNEL};

    if (apply_action(signal, info, context))
        return;
    if (signal == SIGSEGV)
        raise_fatal(signal, *info);
    else if (!apply_action(SIGSEGV, &no_room, context))
        raise_fatal(SIGSEGV, no_room);
}

void on_program_signal(int signal, siginfo_t *info, void *context)
{
    spin_stop_stepping(context);
    if (signal == SIGCHLD && info->si_code > 0) /* these are real CPU times */
        info->si_utime = info->si_stime = 0;
    signal_deliver(signal, info, context);
}

static void keep_preload_signals(void *saved)
{
    *context_mask(saved) &= ~PRELOAD_SIGNALS;
}

/* The real call finds the frame by the stack pointer, so it is made again, from the gate. */
void handler_return(ucontext_t *context)
{
    buffers_expose();
    try_access(keep_preload_signals, (void *)cpu_sp(context));
    cpu_set_pc(context, (uintptr_t)gate_restorer);
}
