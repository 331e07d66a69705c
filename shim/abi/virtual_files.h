/*
 * What the preload tells the supervisor about virtual files, as system calls that Linux does not
 * have.
 */
#ifndef SHIM_ABI_VIRTUAL_FILES_H
#define SHIM_ABI_VIRTUAL_FILES_H

#include "shim/abi/protocol.h"

enum {
    /* The virtual descriptor in the first argument has been sent over a Unix socket. */
    SYSCALL_FD_SENT = 0x5a30,
    /*
     * The descriptor in the first argument came over a Unix socket, and a copy of it waits on
     * FD_PASSING. The second is set if the message was only peeked at. Returns 1 if it is virtual.
     */
    SYSCALL_FD_RECEIVED,
    /* The process has changed from a virtual directory to a real one. */
    SYSCALL_LEFT_DIRECTORY,
};

/* What chdir() and fchdir() return to the preload if the new directory is virtual. */
enum { ENTERED_VIRTUAL_DIRECTORY = 1 };

/*
 * The bit of the map of virtual descriptors that says that the working directory is virtual. It is
 * that of a reserved descriptor, so it is free, and it is kept across fork() and execve().
 */
enum { WORKING_DIRECTORY_BIT = FD_PASSING };

#endif
