/*
 * Trapped system calls. The table in syscalls.c gives each a handler, which does one of these:
 * - It makes the real call, if that cannot block and shows nothing of the real machine.
 * - It makes the real call without blocking, and lets the supervisor do the waiting.
 * - It emulates the call.
 * - It forwards the call to the supervisor.
 *
 * No real call may wait for another simulated thread, because no other is running. A handler
 * returns the call's result or a negative errno. Numbers and argument orders are x86-64's.
 */
#ifndef SHIM_SIM_PROCESS_SYSCALLS_H
#define SHIM_SIM_PROCESS_SYSCALLS_H

#include <poll.h>

#include "shim/sim/process/process.h"

struct trapped_call {
    long number;
    long args[SYSCALL_ARGS];
    ucontext_t *context;
    bool restart; /* run it again after the pending signal's handler */
    bool idle;    /* it found nothing to do */
};

typedef long syscall_handler(struct trapped_call *call);

/* syscalls.c */
long syscall_dispatch(struct trapped_call *call);
syscall_handler run_native;

/* forward.c. The second only tells the supervisor of a call that has been made. */
syscall_handler forward;
long notify_supervisor(const struct trapped_call *call);
bool fd_is_virtual(long fd);
void fd_set_virtual(long fd, bool is_virtual);

/* These return 0 if it is worth trying again, -ETIMEDOUT, or -EINTR if a handler is to run. */
long wait_until(struct trapped_call *call, enum wait_reason reason, uint64_t deadline_ns);
long wait_for_fds(struct trapped_call *call, const struct pollfd *fds, size_t count,
                  uint64_t deadline_ns);

/* clocks.c */
syscall_handler on_clock_gettime, on_clock_getres, on_gettimeofday, on_time, on_nanosleep,
    on_clock_nanosleep, on_yield, on_getcpu, on_usage;

/* signals.c */
syscall_handler on_sigaction, on_sigprocmask, on_sigsuspend, on_sigtimedwait, on_tgkill;

/* handlers.c */
syscall_handler on_sigaltstack;

/* machine.c */
syscall_handler on_getaffinity, on_setaffinity, on_getuid;

/* real_files.c */
syscall_handler on_stat, on_statfs, on_getdents, on_remove, on_open, on_bind, on_shmctl;

/* huge_pages.c */
syscall_handler on_shmget, on_shmat, on_memfd_create;

/* clone.c and exec.c */
syscall_handler on_clone, on_exit_call, on_wait, on_execve;

/* descriptors.c */
syscall_handler on_close, on_close_range, on_dup, on_fcntl, on_flock, on_ioctl, on_path, on_path_at,
    on_mkdir, on_fd, on_socket;

/* io.c and poll.c */
syscall_handler on_read, on_write, on_accept, on_connect, on_splice;
syscall_handler on_poll, on_select, on_epoll_wait;

/* mappings.c */
syscall_handler on_mmap, on_munmap, on_mremap, on_madvise, on_brk, on_mprotect, on_mlock;

#endif
