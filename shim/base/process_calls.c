#include "shim/base/process_calls.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "shim/base/symbols.h"

struct process_hooks process_hooks;
THREAD_LOCAL bool in_daemon;

static void tell_hook(int signal, struct sigaction *old)
{
    int kept_errno = errno;

    process_hooks.action_used(signal, old);
    errno = kept_errno;
}

EXPORTED int sigaction(int sig, const struct sigaction *act, struct sigaction *oact)
{
    int result = NEXT(sigaction)(sig, act, oact);

    if (!result && process_hooks.action_used)
        tell_hook(sig, oact);
    return result;
}

/* The C library makes these by an inner call of sigaction(), which no wrapper sees. */
#define SETS_HANDLER(c_name, name)                                             \
    EXPORTED sighandler_t c_name(int sig, sighandler_t handler) __asm__(name); \
    sighandler_t c_name(int sig, sighandler_t handler)                         \
    {                                                                          \
        static __typeof__(&(c_name)) next;                                     \
                                                                               \
        next = next ?: next_symbol("", name);                                  \
                                                                               \
        struct sigaction old = {.sa_handler = next(sig, handler)};             \
                                                                               \
        if (old.sa_handler != SIG_ERR && process_hooks.action_used)            \
            tell_hook(sig, &old);                                              \
        return old.sa_handler;                                                 \
    }

SETS_HANDLER(wrapped_signal, "signal")
SETS_HANDLER(wrapped_bsd_signal, "bsd_signal")
SETS_HANDLER(wrapped_ssignal, "ssignal")
SETS_HANDLER(wrapped_sysv_signal, "sysv_signal")
SETS_HANDLER(wrapped_iso_signal, "__sysv_signal") /* signal() in strict ISO C */
SETS_HANDLER(wrapped_sigset, "sigset")

#define EXITS(name)                        \
    EXPORTED void name(int status)         \
    {                                      \
        if (process_hooks.exiting)         \
            process_hooks.exiting(status); \
        NEXT(name)(status);                \
        __builtin_unreachable();           \
    }

EXITS(_exit)
EXITS(_Exit)

EXPORTED int daemon(int nochdir, int noclose)
{
    in_daemon = true;

    int result = NEXT(daemon)(nochdir, noclose);

    in_daemon = false;
    return result;
}
