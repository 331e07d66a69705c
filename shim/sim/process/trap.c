/* The start of a simulated process, and its handlers for trapped system calls and for faults. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "shim/base/stack.h"
#include "shim/sim/guards/registered.h"
#include "shim/sim/process/clocks.h"
#include "shim/sim/process/emulate.h"
#include "shim/sim/process/machine.h"
#include "shim/sim/process/preemption.h"
#include "shim/sim/process/signals.h"
#include "shim/sim/process/spin.h"
#include "shim/sim/process/syscalls.h"
#include "shim/sim/process/x86_64/timers.h"

enum { SI_USER_DISPATCH = 2 }; /* the kernel's SYS_USER_DISPATCH, which libc's headers may lack */

static void on_syscall_signal(int signal, siginfo_t *info, void *context)
{
    if (info->si_code != SI_USER_DISPATCH) {
        signal_deliver(signal, info, context);
        return;
    }

    struct trapped_call call = {.context = context};

    call.number = cpu_get_syscall(context, call.args);
    if (call.number == SYS_rt_sigreturn) {
        handler_return(context);
        return;
    }
    buffers_expose();

    long result = syscall_dispatch(&call);

    if (choosing && !raw_failed(result))
        points_adopt_code(&call, result);
    /* A system call that uses a freed object's protected page gets EFAULT, and no SIGSEGV. */
    for (size_t i = 0; result == -EFAULT && i < COUNT(call.args); i++)
        call.restart |= object_touched((uintptr_t)call.args[i]);
    registered_after_syscall(call.number, call.args, result);
    buffers_protect();
    signals_end_call(context);
    if (call.restart)
        cpu_restart_syscall(context);
    else
        cpu_set_syscall_result(context, result);
}

static void on_fault_signal(int signal, siginfo_t *info, void *context)
{
    uintptr_t address = (uintptr_t)info->si_addr;

    if (emulation_abandon(context))
        return;
    spin_stop_stepping(context);
    if (info->si_code == SI_KERNEL && (clocks_emulate_tsc(context) || machine_emulate(context)))
        return;
    if (info->si_code == SEGV_ACCERR &&
        (buffer_touched(address, context) || object_touched(address)))
        return;
    buffers_step_done(context);
    preemption_abandon_step(context);
    if (info->si_code <= 0 || !thread_abandon_access(context))
        signal_deliver(signal, info, context);
}

/* A loop that waits on memory makes no call, at which its pages could be protected again. */
static void on_trap(int signal, siginfo_t *info, void *context)
{
    on_trap_signal(signal, info, context);
    registered_after_spin();
}

/* The preload has no use for these signals, but takes them so that every crash gets a stack. */
static void on_crash_signal(int signal, siginfo_t *info, void *context)
{
    if (emulation_abandon(context))
        return;
    spin_stop_stepping(context);
    buffers_step_done(context);
    preemption_abandon_step(context);
    signal_deliver(signal, info, context);
}

/* SA_NODEFER, because traps nest: a handler may fault, or run one of the program's handlers. */
static void install(int signal, void (*handler)(int, siginfo_t *, void *))
{
    struct kernel_sigaction action = {.handler = handler,
                                      .flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER | SA_RESTART |
                                               SA_RESTORER,
                                      .restorer = gate_restorer,
                                      .mask = HANDLER_MASK};

    RAW(SYS_rt_sigaction, signal, &action, NULL, sizeof(uint64_t));
}

/* Tells the supervisor which virtual descriptors execve() has closed. */
static void drop_closed_fds(void)
{
    for (long fd = 0; fd < MAX_VIRTUAL_FD; fd++) {
        if (fd % 8 == 0 && !self->process->virtual_fds[fd / 8]) {
            fd += 7;
        } else if (fd_is_virtual(fd) && RAW(SYS_fcntl, fd, F_GETFD) < 0) {
            fd_set_virtual(fd, false);
            notify_supervisor(&(struct trapped_call){.number = SYS_close, .args = {fd}});
        }
    }
}

/* As on a terminal. Otherwise a program that hangs or crashes would lose its last output. */
static void line_buffer_stdout(uint64_t output_inode)
{
    struct stat status = {0};

    if (!RAW(SYS_fstat, STDOUT_FILENO, &status) && S_ISFIFO(status.st_mode) &&
        status.st_ino == output_inode)
        setvbuf(stdout, NULL, _IOLBF, 0);
}

/*
 * Every library's _init calls this if it is defined, as it is in a program built with -pg. Called
 * from the preload's, it would start a real profiling timer before system calls are trapped.
 */
void start_profiling(void) __asm__("__gmon_start__");

void start_profiling(void)
{
}

void process_start(char **argv, char **environment)
{
    sanitizers_start();

    static struct program_process process;
    long memory =
        RAW(SYS_mmap, NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED, FD_SHARED, 0);
    struct program_thread *thread = thread_create(&process);

    if (raw_failed(memory) || !thread)
        give_up("%s is set, but this process was not started by rdmasim run", SIM_VARIABLE);
    shared = (struct shared *)memory;
    self = thread;
    thread->slot = shared->running_slot;
    thread->stack_origin = (uintptr_t)argv;

    uint64_t mask = shared->exec_mask;
    stack_t stack = {.ss_sp = thread->stack, .ss_size = (char *)thread - (char *)thread->stack};

    RAW(SYS_sigaltstack, &stack, NULL);
    exec_save_environment(environment);
    signals_start();
    install(SIGSYS, on_syscall_signal);
    install(SIGSEGV, on_fault_signal);
    install(SIGTRAP, on_trap);
    install(SIGBUS, on_crash_signal);
    install(SIGFPE, on_crash_signal);
    install(SIGILL, on_crash_signal);
    install(SIGNAL_WATCHDOG(shared), on_watchdog_signal);
    stack_unwind(shared->frames); /* the unwinder makes a system call the first time */
    clocks_patch_vdso();
    sanitizers_listen();
    choosing = shared->choosing;
    locks_adopt_libraries();
    tsc_trap(true);
    thread_enter(thread);

    struct reply reply = supervisor_request((struct request){
        .kind = REQUEST_HELLO, .hello = {.fd_map = (uintptr_t)process.virtual_fds}});

    line_buffer_stdout(reply.output_inode);
    drop_closed_fds();
    machine_start(argv, environment);
    spin_set_yield_points_in(0, UINT64_MAX);
    thread->blocked = mask & PRELOAD_SIGNALS;
    mask &= ~PRELOAD_SIGNALS;
    RAW(SYS_rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof(mask));
}
