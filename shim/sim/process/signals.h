/*
 * The program's view of signals. They are real, and arrive when a trap returns. The kernel's
 * alternate stack is the preload's, so handlers.c moves each frame to the stack that Linux would
 * use.
 *
 * The preload needs four signals itself. The program can neither block those nor replace their
 * handlers: its masks and actions for them are only remembered, and applied by signal_deliver().
 * A set of signals is one word, as in the kernel.
 */
#ifndef SHIM_SIM_PROCESS_SIGNALS_H
#define SHIM_SIM_PROCESS_SIGNALS_H

#include "shim/sim/process/handoff.h"

#define SIGNAL_BIT(signal) (UINT64_C(1) << ((signal)-1))
#define PRELOAD_SIGNALS                                                                    \
    (SIGNAL_BIT(SIGSYS) | SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGBUS) | \
     SIGNAL_BIT(SIGFPE) | SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGNAL_WATCHDOG(shared)))

/* What is blocked inside the preload: all but the signals that its own instructions can raise. */
#define HANDLER_MASK (~PRELOAD_SIGNALS | SIGNAL_BIT(SIGNAL_WATCHDOG(shared)))

struct trapped_call;

/* Notes the actions that the process has inherited. */
void signals_start(void);

/* The mask that comes into force when the handler returns. */
uint64_t *context_mask(ucontext_t *context);

/* Returns -EINTR if a signal is due, else 0. Sets call->restart where SA_RESTART applies. */
long check_interrupted(struct trapped_call *call, bool restartable);

/* If a signal outside the mask is due, lets it in when the call ends and returns -EINTR. Else 0. */
long suspend_if_pending(uint64_t mask);
void signals_end_call(ucontext_t *context);

/*
 * handlers.c. The first applies the program's action, also for one of PRELOAD_SIGNALS that was not
 * meant for the preload. The caller must then return from its own handler.
 */
void signal_deliver(int signal, siginfo_t *info, ucontext_t *context);
void on_program_signal(int signal, siginfo_t *info, void *context);
void handler_return(ucontext_t *context); /* at a trapped rt_sigreturn */

#endif
