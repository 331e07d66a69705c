/* Handlers of system calls on files, and what they share. */
#ifndef SHIM_SIM_PROCESS_FILES_H
#define SHIM_SIM_PROCESS_FILES_H

#include "shim/sim/process/syscalls.h"

syscall_handler on_getcwd; /* descriptors.c */
syscall_handler on_aio;    /* aio.c */

/* fd_passing.c. Call it after a sendmsg(), a recvmsg() or their like has succeeded. */
void note_passed_fds(const struct trapped_call *call, long result);

/* Makes another call on behalf of `call`, as if the program had. */
static inline long call_instead(struct trapped_call *call, syscall_handler *handler,
                                struct trapped_call other)
{
    other.context = call->context;

    long result = handler(&other);

    call->restart = other.restart;
    return result;
}

#define CALL_INSTEAD(call, handler, name, ...) \
    call_instead(call, handler, (struct trapped_call){.number = SYS_##name, .args = {__VA_ARGS__}})

#endif
