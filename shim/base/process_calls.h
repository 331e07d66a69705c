/*
 * Wrappers of the calls in the C library that set a signal's action, or end the process without
 * running its exit handlers. With no hooks set, they only pass each call on.
 */
#ifndef SHIM_BASE_PROCESS_CALLS_H
#define SHIM_BASE_PROCESS_CALLS_H

#include <signal.h>

#include "shim/base/preload.h"

struct process_hooks {
    void (*exiting)(int status);

    /* After each call about a signal. It may change what the program is told of the old action. */
    void (*action_used)(int signal, struct sigaction *old);
};

extern struct process_hooks process_hooks;

/* This thread is in daemon(), which ends the parent of its fork with status 0. */
extern THREAD_LOCAL bool in_daemon;

#endif
