/* The table of system calls. The supervisor serves, or reports, any that has no row. */
#include <linux/prctl.h>

#include "shim/sim/process/files.h"
#include "shim/sim/process/huge_pages.h"
#include "shim/sim/process/syscalls.h"
#include "shim/sim/process/timeouts.h"

/* The virtual cost of an active call: that of a quick real one. */
#define SYSCALL_NS UINT64_C(200)

/* How a call is accounted for in virtual time. */
enum effect {
    EFFECT_ACTIVE,  /* another thread might notice it */
    EFFECT_PASSIVE, /* it changes nothing that another thread waits for */
    EFFECT_TIMED,   /* it reads a clock or sleeps, and its handler does the accounting */
};

long run_native(struct trapped_call *call)
{
    const long *a = call->args;

    shared->in_call = (uint32_t)call->number + 1;

    long result = gate_syscall(call->number, a[0], a[1], a[2], a[3], a[4], a[5]);

    shared->in_call = 0;
    return result;
}

/* For newer calls that libc can do without, and that would leak the real machine or its order. */
static long not_implemented(struct trapped_call *call)
{
    return -ENOSYS;
}

/* For hints and scheduling requests: the whole run is on one core, under one policy. */
static long ignore(struct trapped_call *call)
{
    return 0;
}

/* The machine may lack a simulated host's further nodes, and where a page lies changes no run. */
static long on_numa_policy(struct trapped_call *call)
{
    return shared->machine.numa_nodes > 1 ? 0 : run_native(call);
}

static long on_prctl(struct trapped_call *call)
{
    switch (call->args[0]) {
    case PR_SET_DUMPABLE: /* the supervisor could no longer reach the memory, for DMA */
        return 0;
    case PR_SET_TSC: /* these would undo the traps, so the supervisor reports them */
    case PR_SET_SECCOMP:
    case PR_SET_SYSCALL_USER_DISPATCH:
        return forward(call);
    default:
        return run_native(call);
    }
}

/* All other threads are stopped, so a barrier has nothing to order. Command 0 is the query. */
static long on_membarrier(struct trapped_call *call)
{
    return call->args[0] ? 0 : run_native(call);
}

#define ACTIVE(name, handler) [SYS_##name] = {handler, EFFECT_ACTIVE}
#define PASSIVE(name, handler) [SYS_##name] = {handler, EFFECT_PASSIVE}
#define TIME(name, handler) [SYS_##name] = {handler, EFFECT_TIMED}

/* clang-format off */
static const struct {
    syscall_handler *handle;
    enum effect effect;
} table[] = {
    /* Clocks and CPUs */
    TIME(clock_gettime, on_clock_gettime), TIME(gettimeofday, on_gettimeofday), TIME(time, on_time),
    TIME(getrusage, on_usage), TIME(times, on_usage), PASSIVE(clock_getres, on_clock_getres),
    TIME(nanosleep, on_nanosleep), TIME(clock_nanosleep, on_clock_nanosleep),
    PASSIVE(sched_yield, on_yield), PASSIVE(getcpu, on_getcpu),
    PASSIVE(sched_getaffinity, on_getaffinity), PASSIVE(sched_setaffinity, on_setaffinity),
    PASSIVE(sched_setscheduler, ignore), PASSIVE(sched_setparam, ignore),
    PASSIVE(sched_getscheduler, ignore), PASSIVE(setpriority, ignore),
    PASSIVE(sched_getparam, run_native), PASSIVE(sched_get_priority_max, run_native),
    PASSIVE(getpriority, run_native), PASSIVE(sched_get_priority_min, run_native),
    PASSIVE(ioprio_get, run_native), PASSIVE(ioprio_set, ignore), PASSIVE(rseq, not_implemented),
    PASSIVE(membarrier, on_membarrier),

    /* Signals */
    PASSIVE(rt_sigaction, on_sigaction), PASSIVE(rt_sigprocmask, on_sigprocmask),
    PASSIVE(sigaltstack, on_sigaltstack), PASSIVE(rt_sigpending, run_native),
    ACTIVE(pause, on_sigsuspend), ACTIVE(rt_sigsuspend, on_sigsuspend),
    PASSIVE(rt_sigtimedwait, on_sigtimedwait), ACTIVE(tgkill, on_tgkill),
    ACTIVE(signalfd, run_native), ACTIVE(signalfd4, run_native),

    /* Processes */
    ACTIVE(clone, on_clone), ACTIVE(fork, on_clone), ACTIVE(vfork, on_clone),
    PASSIVE(clone3, not_implemented), ACTIVE(execve, on_execve), ACTIVE(execveat, on_execve),
    ACTIVE(exit, on_exit_call), ACTIVE(exit_group, on_exit_call), ACTIVE(wait4, on_wait),
    ACTIVE(waitid, on_wait), PASSIVE(getpid, run_native), PASSIVE(gettid, run_native),
    PASSIVE(getppid, run_native), PASSIVE(getuid, on_getuid), PASSIVE(geteuid, on_getuid),
    PASSIVE(getgid, run_native), PASSIVE(getegid, run_native), PASSIVE(getresuid, run_native),
    PASSIVE(getresgid, run_native), PASSIVE(getgroups, run_native), PASSIVE(getpgrp, run_native),
    PASSIVE(getpgid, run_native), PASSIVE(getsid, run_native), ACTIVE(setpgid, run_native),
    ACTIVE(setsid, run_native), ACTIVE(setuid, run_native), ACTIVE(setgid, run_native),
    ACTIVE(setreuid, run_native), ACTIVE(setregid, run_native), ACTIVE(setresuid, run_native),
    ACTIVE(setresgid, run_native), ACTIVE(setgroups, run_native), ACTIVE(setfsuid, run_native),
    ACTIVE(setfsgid, run_native), PASSIVE(capget, run_native), ACTIVE(capset, run_native),
    PASSIVE(prctl, on_prctl), PASSIVE(arch_prctl, run_native), PASSIVE(set_tid_address, run_native),
    PASSIVE(set_robust_list, run_native), PASSIVE(get_robust_list, run_native),
    PASSIVE(umask, run_native), PASSIVE(personality, run_native),
    PASSIVE(pidfd_open, not_implemented), PASSIVE(kcmp, run_native),

    /* Memory */
    PASSIVE(mmap, on_mmap), PASSIVE(munmap, on_munmap), PASSIVE(mremap, on_mremap),
    PASSIVE(brk, on_brk), PASSIVE(madvise, on_madvise), PASSIVE(mprotect, on_mprotect),
    PASSIVE(msync, run_native), PASSIVE(mincore, run_native), PASSIVE(mlock, on_mlock),
    PASSIVE(mlock2, on_mlock), PASSIVE(munlock, on_mlock), PASSIVE(mlockall, ignore),
    PASSIVE(munlockall, ignore), PASSIVE(mbind, on_numa_policy), PASSIVE(get_mempolicy, run_native),
    PASSIVE(set_mempolicy, on_numa_policy), PASSIVE(move_pages, run_native), ACTIVE(shmget, on_shmget),
    ACTIVE(shmat, on_shmat), ACTIVE(shmdt, on_munmap), ACTIVE(shmctl, on_shmctl),
    ACTIVE(memfd_create, on_memfd_create), PASSIVE(pkey_alloc, run_native),
    PASSIVE(pkey_free, run_native), PASSIVE(pkey_mprotect, run_native),
    PASSIVE(process_vm_readv, run_native), ACTIVE(process_vm_writev, run_native),

    /* Descriptors */
    ACTIVE(close, on_close), ACTIVE(close_range, on_close_range), ACTIVE(dup, on_dup),
    ACTIVE(dup2, on_dup), ACTIVE(dup3, on_dup), PASSIVE(fcntl, on_fcntl), ACTIVE(flock, on_flock),
    PASSIVE(ioctl, on_ioctl), ACTIVE(pipe, run_native), ACTIVE(pipe2, run_native),
    ACTIVE(eventfd, run_native), ACTIVE(eventfd2, run_native), ACTIVE(epoll_create, run_native),
    ACTIVE(epoll_create1, run_native), ACTIVE(epoll_ctl, run_native),
    ACTIVE(inotify_init, run_native), ACTIVE(inotify_init1, run_native),
    ACTIVE(inotify_add_watch, run_native), ACTIVE(inotify_rm_watch, run_native),
    ACTIVE(read, on_read), ACTIVE(readv, on_read), ACTIVE(write, on_write),
    ACTIVE(writev, on_write), ACTIVE(pread64, on_fd), ACTIVE(preadv, on_fd),
    ACTIVE(preadv2, on_read), ACTIVE(pwrite64, on_fd), ACTIVE(pwritev, on_fd),
    ACTIVE(pwritev2, on_fd), ACTIVE(sendfile, on_splice), ACTIVE(splice, on_splice),
    ACTIVE(copy_file_range, on_splice), PASSIVE(lseek, on_fd), PASSIVE(fstat, on_stat),
    PASSIVE(fstatfs, on_statfs), PASSIVE(getdents64, on_getdents), ACTIVE(ftruncate, on_fd),
    ACTIVE(fallocate, on_fd), ACTIVE(fsync, on_fd), ACTIVE(fdatasync, on_fd),
    ACTIVE(sync_file_range, on_fd), ACTIVE(fchdir, on_fd), ACTIVE(fchmod, on_fd),
    ACTIVE(fchown, on_fd), PASSIVE(fadvise64, ignore), PASSIVE(readahead, ignore),
    PASSIVE(sync, ignore), PASSIVE(syncfs, ignore), ACTIVE(poll, on_poll), ACTIVE(ppoll, on_poll),
    ACTIVE(select, on_select), ACTIVE(pselect6, on_select), ACTIVE(epoll_wait, on_epoll_wait),
    ACTIVE(epoll_pwait, on_epoll_wait), ACTIVE(epoll_pwait2, on_epoll_wait),

    ACTIVE(tee, on_splice), ACTIVE(vmsplice, on_splice), ACTIVE(io_setup, on_aio),
    ACTIVE(io_destroy, on_aio), ACTIVE(io_submit, on_aio), ACTIVE(io_cancel, on_aio),
    ACTIVE(io_getevents, on_aio), ACTIVE(io_pgetevents, on_aio),

    /* Sockets */
    ACTIVE(socket, on_socket), ACTIVE(socketpair, run_native), ACTIVE(bind, on_bind),
    ACTIVE(listen, on_fd), ACTIVE(accept, on_accept), ACTIVE(accept4, on_accept),
    ACTIVE(connect, on_connect), ACTIVE(shutdown, on_fd), PASSIVE(getsockname, on_fd),
    PASSIVE(getpeername, on_fd), PASSIVE(getsockopt, on_fd), ACTIVE(setsockopt, on_fd),
    ACTIVE(recvfrom, on_read), ACTIVE(recvmsg, on_read), ACTIVE(recvmmsg, on_read),
    ACTIVE(sendto, on_write), ACTIVE(sendmsg, on_write), ACTIVE(sendmmsg, on_write),

    /* Paths */
    ACTIVE(open, on_open), ACTIVE(openat, on_open), PASSIVE(openat2, not_implemented),
    ACTIVE(creat, run_native), PASSIVE(stat, on_stat), PASSIVE(lstat, on_stat),
    PASSIVE(newfstatat, on_stat), PASSIVE(statx, on_stat), PASSIVE(access, on_path),
    PASSIVE(faccessat, on_path_at), PASSIVE(faccessat2, on_path_at), PASSIVE(readlink, on_path),
    PASSIVE(readlinkat, on_path_at), PASSIVE(getxattr, on_path), PASSIVE(lgetxattr, on_path),
    PASSIVE(listxattr, on_path), PASSIVE(llistxattr, on_path), ACTIVE(chdir, on_path),
    PASSIVE(getcwd, on_getcwd), PASSIVE(statfs, on_statfs), ACTIVE(mkdir, on_mkdir),
    ACTIVE(mkdirat, run_native), ACTIVE(rmdir, on_remove), ACTIVE(unlink, on_remove),
    ACTIVE(unlinkat, on_remove), ACTIVE(rename, on_remove), ACTIVE(renameat, on_remove),
    ACTIVE(renameat2, on_remove), ACTIVE(link, run_native), ACTIVE(linkat, run_native),
    ACTIVE(symlink, run_native), ACTIVE(symlinkat, run_native), ACTIVE(mknod, run_native),
    ACTIVE(mknodat, run_native), ACTIVE(chmod, run_native), ACTIVE(fchmodat, run_native),
    ACTIVE(chown, run_native), ACTIVE(lchown, run_native), ACTIVE(fchownat, run_native),
    ACTIVE(truncate, run_native), ACTIVE(utime, run_native), ACTIVE(utimes, run_native),
    ACTIVE(utimensat, run_native), PASSIVE(fgetxattr, run_native), PASSIVE(flistxattr, run_native),
    ACTIVE(setxattr, run_native), ACTIVE(lsetxattr, run_native), ACTIVE(fsetxattr, run_native),
    ACTIVE(removexattr, run_native), ACTIVE(lremovexattr, run_native),
    ACTIVE(fremovexattr, run_native),
};
/* clang-format on */

/* Their first register holds whatever was left there, which may be a descriptor's number. */
static bool takes_no_arguments(long number)
{
    return number == SYS_sched_yield || number == SYS_pause || number == SYS_fork ||
           number == SYS_vfork || number == SYS_setsid || number == SYS_inotify_init;
}

struct attempt {
    struct trapped_call *call;
    long result;
};

static void attempt_call(void *data)
{
    struct attempt *attempt = data;

    attempt->result = table[attempt->call->number].handle(attempt->call);
}

/*
 * Handlers use the program's pointers as they are, and a bad one must give EFAULT: libraries probe
 * addresses in that way. The calls that make or end a thread do not return as others do.
 */
static long handle(struct trapped_call *call)
{
    syscall_handler *handler = table[call->number].handle;
    struct attempt attempt = {call};

    if (handler == on_clone || handler == on_execve || handler == on_exit_call)
        return handler(call);
    return try_access(attempt_call, &attempt) ? attempt.result : -EFAULT;
}

long syscall_dispatch(struct trapped_call *call)
{
    bool known = (size_t)call->number < COUNT(table) && table[call->number].handle;
    enum effect effect = known ? table[call->number].effect : EFFECT_ACTIVE;
    bool on_virtual_fd = !takes_no_arguments(call->number) && fd_is_virtual(call->args[0]);
    char real_path[PATH_MAX];

    shared->progress++;
    huge_redirect_path(call, real_path);
    if (choosing)
        point_at_syscall(SIDE_BEFORE, call, on_virtual_fd);

    long result = known ? handle(call) : forward(call);

    call->idle |= result == -EAGAIN;
    timeouts_note_call(call, result);
    if (choosing && !call->restart)
        point_at_syscall(SIDE_AFTER, call, on_virtual_fd);
    if (effect == EFFECT_TIMED)
        return result;
    if (call->idle) {
        idle_poll(IDLE_CALLED, on_virtual_fd ? WEIGHT_FORWARDED : WEIGHT_TRAPPED);
    } else if (effect == EFFECT_PASSIVE) {
        idle_passive_syscall();
    } else {
        shared->worked = true;
        shared->did_io |= known && !on_virtual_fd;
        if (shared->did_io)
            timeslice_shorten();
        vtime_spend(SYSCALL_NS);
    }
    return result;
}
