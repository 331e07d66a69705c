/* The signals by which people and scripts stop a program, whether it hangs or not. */
#ifndef TRACES_CHECKS_STOP_SIGNALS_H
#define TRACES_CHECKS_STOP_SIGNALS_H

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

static inline bool signal_asks_to_stop(uint64_t signal)
{
    return signal == SIGTERM || signal == SIGINT || signal == SIGHUP || signal == SIGQUIT;
}

#endif
