#include "shim/sim/process/spin.h"

#include "shim/sim/guards/guards.h"
#include "shim/sim/process/loops.h"
#include "shim/sim/process/preemption.h"
#include "shim/sim/process/process.h"
#include "shim/sim/process/signals.h"

/* The thread is to be stepped once it has left the preload. */
static THREAD_LOCAL bool looks_ahead;
static THREAD_LOCAL bool steps_for_watchdog;

void spin_stop_stepping(ucontext_t *context)
{
    looks_ahead = false;
    if (self->stepping)
        cpu_set_single_step(context, false);
    self->stepping = false;
}

void spin_set_yield_points_in(uint64_t start, uint64_t length)
{
    supervisor_request((struct request){.kind = REQUEST_YIELD_POINT, .range = {start, length}});
    loops_set_breakpoints();
}

void spin_set_yield_points(void)
{
    const struct machine_question *last = &shared->machine.question;

    spin_set_yield_points_in(last->code.start, last->code.end - last->code.start);
}

/* A thread that reaches the preload is making a call, and so needs no proof. */
static void report_step(ucontext_t *context, enum step_cause cause, uint64_t jump)
{
    spin_stop_stepping(context);
    if (in_preload(cpu_pc(context)) && !in_lock_wrapper(cpu_pc(context)))
        return;
    if (cause != STEP_NEXT)
        steps_for_watchdog = cause == STEP_WATCHDOG;
    /* The watchdog comes in real time, so its proof fails at such a breakpoint instead. */
    if (!steps_for_watchdog)
        preemption_make_way(cpu_pc(context));
    cpu_save_state(&shared->cpu, context, cause != STEP_NEXT);

    struct reply reply = supervisor_request(
        (struct request){.kind = REQUEST_SPIN_STEP, .spin_step = {.cause = cause, .jump = jump}});

    self->stepping = reply.spin_order == SPIN_STEP;
    if (self->stepping)
        cpu_set_single_step(context, true);
    if (reply.spin_order == SPIN_PROVED || reply.spin_order == SPIN_WAITS) {
        loops_restore();
        loops_set_breakpoints();
    }
}

static void look_ahead(ucontext_t *context)
{
    looks_ahead = in_preload(cpu_pc(context));
    self->stepping = true;
    cpu_set_single_step(context, true);
    if (!looks_ahead)
        report_step(context, STEP_UNKNOWN_LOOP, 0);
}

void on_watchdog_signal(int signal, siginfo_t *info, void *context)
{
    if (looks_ahead)
        look_ahead(context);
    else if (!self->stepping && !self->open_page_count)
        report_step(context, STEP_WATCHDOG, 0);
}

/* In a handler, the signal is held back until the program goes on. */
void spin_look_ahead(void)
{
    buffers_expose();
    looks_ahead = true;
    RAW(SYS_tgkill, RAW(SYS_getpid), RAW(SYS_gettid), SIGNAL_WATCHDOG(shared));
}

void on_trap_signal(int signal, siginfo_t *info, void *context)
{
    if (info->si_code == TRAP_TRACE) {
        bool was_watched = buffers_step_done(context);

        if (preemption_step_done(context) || was_watched)
            return;
    }
    if (info->si_code == SI_KERNEL && preemption_on_breakpoint(context))
        return;
    if (self->stepping && info->si_code == TRAP_TRACE) {
        if (looks_ahead)
            look_ahead(context);
        else
            report_step(context, STEP_NEXT, 0);
        return;
    }

    uint64_t jump = cpu_pc(context) - 1;
    enum loop_hit hit = info->si_code == SI_KERNEL ? loops_on_breakpoint(context) : HIT_NONE;

    if (hit == HIT_NONE) {
        signal_deliver(signal, info, context);
    } else if (hit != HIT_DONE) {
        buffers_expose(); /* what comes of the steps must not depend on what is watched */
        report_step(context, hit == HIT_STEP_UNKNOWN ? STEP_UNKNOWN_LOOP : STEP_RUNNING_OUT, jump);
    }
}
