/*
 * The program's view of signals. Its handlers are really installed, and run when a trap returns.
 *
 * The preload needs four signals itself. The program can neither block those nor replace their
 * handlers: its masks and actions for them are only remembered, and applied by signal_deliver().
 * A set of signals is one word, as in the kernel.
 */
#ifndef SHIM_SIM_PROCESS_SIGNALS_H
#define SHIM_SIM_PROCESS_SIGNALS_H

#include "shim/sim/process/handoff.h"

#define SIGNAL_BIT(signal) (UINT64_C(1) << ((signal)-1))
#define PRELOAD_SIGNALS                                               \
    (SIGNAL_BIT(SIGSYS) | SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGTRAP) | \
     SIGNAL_BIT(SIGNAL_WATCHDOG(shared)))

/* What is blocked inside the preload: all but the signals that its own instructions can raise. */
#define HANDLER_MASK (~PRELOAD_SIGNALS | SIGNAL_BIT(SIGNAL_WATCHDOG(shared)))

struct trapped_call;

/* Notes the actions that the process has inherited. */
void signals_start(void);

/* The mask that comes into force when the handler returns. */
uint64_t *context_mask(ucontext_t *context);

/* Returns -EINTR if a signal is due, else 0. Sets call->restart where SA_RESTART applies. */
long check_interrupted(struct trapped_call *call, bool restartable);

/* If a signal outside the mask is due, runs its handler now and returns -EINTR. Else returns 0. */
long suspend_if_pending(uint64_t mask);

/* Applies the program's action, when one of PRELOAD_SIGNALS was not meant for the preload. */
void signal_deliver(int signal, siginfo_t *info, ucontext_t *context);

#endif
