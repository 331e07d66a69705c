/* What becomes of each system call. One that has no row goes to the supervisor, which names it. */
#include <linux/prctl.h>

#include "shim/sim/process/process.h"

#define SYSCALL_NS UINT64_C(200)

enum effect {
    ACTS,  /* another thread might notice */
    LOOKS, /* it changes nothing that another thread waits for */
    TIMED, /* the handler accounts for itself */
};

long pass(struct call *call)
{
    const long *a = call->args;

    shared->in_call = (uint32_t)call->number + 1;

    long result = gate_syscall(call->number, a[0], a[1], a[2], a[3], a[4], a[5]);

    shared->in_call = 0;
    return result;
}

/* For newer calls that libc can do without, and that would leak the real machine or its order. */
static long absent(struct call *call)
{
    return -ENOSYS;
}

/* The whole run is on one core under one policy, whatever programs ask for. */
static long granted(struct call *call)
{
    return 0;
}

static long on_prctl(struct call *call)
{
    switch (call->args[0]) {
    case PR_SET_DUMPABLE: /* DMA needs it to stay on */
        return 0;
    case PR_SET_TSC:
    case PR_SET_SECCOMP:
    case PR_SET_SYSCALL_USER_DISPATCH:
        return forward(call);
    default:
        return pass(call);
    }
}

/* Each simulated thread is held at once, so there is nothing for a barrier to order. */
static long on_membarrier(struct call *call)
{
    return call->args[0] ? 0 : pass(call);
}

#define ACT(name, handler) [SYS_##name] = {handler, ACTS}
#define LOOK(name, handler) [SYS_##name] = {handler, LOOKS}
#define TIME(name, handler) [SYS_##name] = {handler, TIMED}

/* clang-format off */
static const struct {
    call_handler *handle;
    enum effect effect;
} calls[] = {
    /* Clocks and CPUs */
    TIME(clock_gettime, on_clock_gettime), TIME(gettimeofday, on_gettimeofday), TIME(time, on_time),
    TIME(getrusage, on_usage), TIME(times, on_usage), LOOK(clock_getres, on_clock_getres),
    TIME(nanosleep, on_nanosleep), TIME(clock_nanosleep, on_clock_nanosleep),
    LOOK(sched_yield, on_yield), LOOK(getcpu, on_getcpu), LOOK(sched_getaffinity, on_getaffinity),
    LOOK(sched_setaffinity, granted), LOOK(sched_setscheduler, granted),
    LOOK(sched_setparam, granted), LOOK(sched_getscheduler, granted), LOOK(setpriority, granted),
    LOOK(sched_getparam, pass), LOOK(sched_get_priority_max, pass), LOOK(getpriority, pass),
    LOOK(sched_get_priority_min, pass), LOOK(ioprio_get, pass), LOOK(ioprio_set, granted),
    LOOK(rseq, absent), LOOK(membarrier, on_membarrier),

    /* Signals */
    LOOK(rt_sigaction, on_sigaction), LOOK(rt_sigprocmask, on_sigprocmask),
    LOOK(sigaltstack, on_sigaltstack), LOOK(rt_sigpending, pass), ACT(pause, on_sigsuspend),
    ACT(rt_sigsuspend, on_sigsuspend), LOOK(rt_sigtimedwait, on_sigtimedwait),
    ACT(tgkill, on_tgkill), ACT(signalfd, pass), ACT(signalfd4, pass),

    /* Processes */
    ACT(clone, on_clone), ACT(fork, on_clone), ACT(vfork, on_clone), LOOK(clone3, absent),
    ACT(execve, on_execve), ACT(execveat, on_execve), ACT(exit, on_exit_call),
    ACT(exit_group, on_exit_call), ACT(wait4, on_wait), ACT(waitid, on_wait),
    LOOK(getpid, pass), LOOK(gettid, pass), LOOK(getppid, pass), LOOK(getuid, pass),
    LOOK(geteuid, pass), LOOK(getgid, pass), LOOK(getegid, pass), LOOK(getresuid, pass),
    LOOK(getresgid, pass), LOOK(getgroups, pass), LOOK(getpgrp, pass), LOOK(getpgid, pass),
    LOOK(getsid, pass), ACT(setpgid, pass), ACT(setsid, pass), ACT(setuid, pass),
    ACT(setgid, pass), ACT(setreuid, pass), ACT(setregid, pass), ACT(setresuid, pass),
    ACT(setresgid, pass), ACT(setgroups, pass), ACT(setfsuid, pass), ACT(setfsgid, pass),
    LOOK(capget, pass), ACT(capset, pass), LOOK(prctl, on_prctl), LOOK(arch_prctl, pass),
    LOOK(set_tid_address, pass), LOOK(set_robust_list, pass), LOOK(get_robust_list, pass),
    LOOK(umask, pass), LOOK(personality, pass), LOOK(pidfd_open, absent), LOOK(kcmp, pass),

    /* Memory */
    LOOK(mmap, on_mmap), LOOK(munmap, on_munmap), LOOK(mremap, on_mremap), LOOK(brk, on_brk),
    LOOK(madvise, on_madvise), LOOK(mprotect, on_mprotect), LOOK(msync, pass),
    LOOK(mincore, pass),
    LOOK(mlock, pass), LOOK(mlock2, pass), LOOK(munlock, pass), LOOK(mlockall, granted),
    LOOK(munlockall, granted), LOOK(mbind, pass), LOOK(get_mempolicy, pass),
    LOOK(set_mempolicy, pass), LOOK(move_pages, pass), ACT(shmget, pass), ACT(shmat, pass),
    ACT(shmdt, on_munmap), ACT(shmctl, pass), ACT(memfd_create, pass), LOOK(pkey_alloc, pass),
    LOOK(pkey_free, pass), LOOK(pkey_mprotect, pass), LOOK(process_vm_readv, pass),
    ACT(process_vm_writev, pass),

    /* Descriptors */
    ACT(close, on_close), ACT(close_range, on_close_range), ACT(dup, on_dup), ACT(dup2, on_dup),
    ACT(dup3, on_dup), LOOK(fcntl, on_fcntl), ACT(flock, on_flock), LOOK(ioctl, on_ioctl),
    ACT(pipe, pass), ACT(pipe2, pass), ACT(eventfd, pass), ACT(eventfd2, pass),
    ACT(epoll_create, pass), ACT(epoll_create1, pass), ACT(epoll_ctl, pass),
    ACT(inotify_init, pass), ACT(inotify_init1, pass), ACT(inotify_add_watch, pass),
    ACT(inotify_rm_watch, pass),
    ACT(read, on_read), ACT(readv, on_read), ACT(write, on_write), ACT(writev, on_write),
    ACT(pread64, on_fd), ACT(preadv, on_fd), ACT(preadv2, on_read), ACT(pwrite64, on_fd),
    ACT(pwritev, on_fd), ACT(pwritev2, on_fd), ACT(sendfile, on_splice), ACT(splice, on_splice),
    ACT(copy_file_range, on_splice), LOOK(lseek, on_fd), LOOK(fstat, on_fd), LOOK(fstatfs, pass),
    LOOK(getdents64, on_fd), ACT(ftruncate, on_fd), ACT(fallocate, on_fd), ACT(fsync, on_fd),
    ACT(fdatasync, on_fd), ACT(sync_file_range, on_fd), ACT(fchdir, on_fd), ACT(fchmod, on_fd),
    ACT(fchown, on_fd), LOOK(fadvise64, granted), LOOK(readahead, granted), LOOK(sync, granted),
    LOOK(syncfs, granted),
    ACT(poll, on_poll), ACT(ppoll, on_poll), ACT(select, on_select), ACT(pselect6, on_select),
    ACT(epoll_wait, on_epoll_wait), ACT(epoll_pwait, on_epoll_wait),
    ACT(epoll_pwait2, on_epoll_wait),

    /* Sockets */
    ACT(socket, on_socket), ACT(socketpair, pass), ACT(bind, on_fd), ACT(listen, on_fd),
    ACT(accept, on_accept), ACT(accept4, on_accept), ACT(connect, on_connect),
    ACT(shutdown, on_fd), LOOK(getsockname, on_fd), LOOK(getpeername, on_fd),
    LOOK(getsockopt, on_fd), ACT(setsockopt, on_fd), ACT(recvfrom, on_read), ACT(recvmsg, on_read),
    ACT(recvmmsg, on_read), ACT(sendto, on_write), ACT(sendmsg, on_write), ACT(sendmmsg, on_write),

    /* Paths */
    ACT(open, on_path), ACT(openat, on_path_at), LOOK(openat2, absent), ACT(creat, pass),
    LOOK(stat, on_path), LOOK(lstat, on_path), LOOK(newfstatat, on_path_at),
    LOOK(statx, on_path_at), LOOK(access, on_path), LOOK(faccessat, on_path_at),
    LOOK(faccessat2, on_path_at), LOOK(readlink, on_path), LOOK(readlinkat, on_path_at),
    LOOK(getxattr, on_path), LOOK(lgetxattr, on_path), LOOK(listxattr, on_path),
    LOOK(llistxattr, on_path), ACT(chdir, on_path), LOOK(getcwd, pass), LOOK(statfs, pass),
    ACT(mkdir, on_mkdir), ACT(mkdirat, pass), ACT(rmdir, pass), ACT(unlink, pass),
    ACT(unlinkat, pass),
    ACT(rename, pass), ACT(renameat, pass), ACT(renameat2, pass), ACT(link, pass),
    ACT(linkat, pass), ACT(symlink, pass), ACT(symlinkat, pass), ACT(mknod, pass),
    ACT(mknodat, pass), ACT(chmod, pass), ACT(fchmodat, pass), ACT(chown, pass), ACT(lchown, pass),
    ACT(fchownat, pass), ACT(truncate, pass), ACT(utime, pass), ACT(utimes, pass),
    ACT(utimensat, pass), LOOK(fgetxattr, pass), LOOK(flistxattr, pass), ACT(setxattr, pass),
    ACT(lsetxattr, pass), ACT(fsetxattr, pass), ACT(removexattr, pass), ACT(lremovexattr, pass),
    ACT(fremovexattr, pass),
};
/* clang-format on */

long dispatch(struct call *call)
{
    bool known = (size_t)call->number < COUNT(calls) && calls[call->number].handle;
    enum effect effect = known ? calls[call->number].effect : ACTS;
    bool virtual = fd_is_virtual(call->args[0]);

    shared->progress++;
    if (choosing)
        syscall_point(SIDE_BEFORE, call, virtual);

    long result = known ? calls[call->number].handle(call) : forward(call);

    call->idle |= result == -EAGAIN;
    if (choosing && !call->restart)
        syscall_point(SIDE_AFTER, call, virtual);
    if (effect == TIMED)
        return result;
    if (call->idle) {
        turn_idle(IDLE_CALLED, virtual ? WEIGHT_FORWARDED : WEIGHT_TRAPPED);
    } else if (effect == LOOKS) {
        turn_look();
    } else {
        shared->worked = true;
        shared->did_io |= known && !virtual;
        if (shared->did_io)
            turn_shorten();
        turn_spend(SYSCALL_NS);
    }
    return result;
}
