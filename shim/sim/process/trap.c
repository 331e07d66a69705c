/* Taking control of a process and its threads, and the entry for each trapped system call. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "shim/base/stack.h"
#include "shim/sim/guards/guards.h"

enum { SI_USER_DISPATCH = 2, SYSCALL_BYTES = 2 };

#define SA_RESTORER 0x04000000

struct shared *shared;
THREAD_LOCAL struct thread *self;

static void on_syscall_signal(int signal, siginfo_t *info, void *raw_context)
{
    ucontext_t *context = raw_context;
    greg_t *r = context->uc_mcontext.gregs;

    if (info->si_code != SI_USER_DISPATCH) {
        signal_pass_on(signal, info, context);
        return;
    }
    if (r[REG_RAX] == SYS_rt_sigreturn) {
        r[REG_RIP] = (greg_t)gate_restorer;
        return;
    }

    struct call call = {
        .number = r[REG_RAX],
        .args = {r[REG_RDI], r[REG_RSI], r[REG_RDX], r[REG_R10], r[REG_R8], r[REG_R9]},
        .context = context};

    buffers_expose();

    long result = dispatch(&call);

    /* The kernel does not fault on a freed object's page, but refuses it. */
    for (size_t i = 0; result == -EFAULT && i < COUNT(call.args); i++)
        call.restart |= object_touched((uintptr_t)call.args[i]);
    buffers_protect();
    if (call.restart)
        r[REG_RIP] -= SYSCALL_BYTES;
    else
        r[REG_RAX] = result;
}

static _Noreturn void recover(void)
{
    __builtin_longjmp(self->recovery, 1);
}

bool attempt(void (*action)(void *), void *data)
{
    void *recovery[5], **outer = self->recovery;

    if (__builtin_setjmp(recovery)) {
        self->recovery = outer;
        return false;
    }
    self->recovery = recovery;
    action(data);
    self->recovery = outer;
    return true;
}

static void on_fault_signal(int signal, siginfo_t *info, void *raw_context)
{
    ucontext_t *context = raw_context;
    uintptr_t address = (uintptr_t)info->si_addr;

    probe_abandon(context);
    if (info->si_code == SI_KERNEL && rdtsc_emulate(context))
        return;
    if (info->si_code == SEGV_ACCERR &&
        (buffer_touched(address, context) || object_touched(address)))
        return;
    buffers_step_done(context);
    if (self->recovery && info->si_code > 0)
        context->uc_mcontext.gregs[REG_RIP] = (greg_t)recover;
    else
        signal_pass_on(signal, info, context);
}

static void install(int signal, void (*handler)(int, siginfo_t *, void *))
{
    struct action action = {handler,
                            SA_SIGINFO | SA_ONSTACK | SA_NODEFER | SA_RESTART | SA_RESTORER,
                            gate_restorer, ~OWN_SIGNALS | SIGNAL_BIT(SIGNAL_WATCHDOG(shared))};

    RAW(SYS_rt_sigaction, signal, &action, NULL, sizeof(uint64_t));
}

void trap_rdtsc(bool on)
{
    RAW(SYS_prctl, PR_SET_TSC, on ? PR_TSC_SIGSEGV : PR_TSC_ENABLE);
}

struct thread *thread_create(struct process *process)
{
    long stack = RAW(SYS_mmap, NULL, THREAD_STACK_BYTES, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    if (raw_failed(stack))
        return NULL;
    RAW(SYS_mprotect, stack, PAGE_BYTES, PROT_NONE);

    struct thread *thread = (struct thread *)(stack + THREAD_STACK_BYTES) - 1;

    *thread = (struct thread){
        .process = process, .stack = (void *)stack, .alternate_stack.ss_flags = SS_DISABLE};
    return thread;
}

/* Neither a new thread, nor a forked child, nor a new image inherits the dispatch. */
void thread_enter(struct thread *thread)
{
    self = thread;
    if (RAW(SYS_prctl, PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, gate_start,
            gate_end - gate_start, NULL))
        give_up("this kernel has no Syscall User Dispatch; simulation needs Linux 5.11");
}

static void drop_closed_fds(void)
{
    for (long fd = 0; fd < MAX_VIRTUAL_FD; fd++) {
        if (fd % 8 == 0 && !self->process->virtual_fds[fd / 8]) {
            fd += 7;
        } else if (fd_is_virtual(fd) && RAW(SYS_fcntl, fd, F_GETFD) < 0) {
            fd_mark(fd, false);
            notify(&(struct call){.number = SYS_close, .args = {fd}});
        }
    }
}

/* As on a terminal. Otherwise a program that hangs or crashes would take its last words with it. */
static void show_lines_at_once(uint64_t output_inode)
{
    struct stat status = {0};

    if (!RAW(SYS_fstat, STDOUT_FILENO, &status) && S_ISFIFO(status.st_mode) &&
        status.st_ino == output_inode)
        setvbuf(stdout, NULL, _IOLBF, 0);
}

void process_start(char **argv, char **environment)
{
    static struct process process;
    long memory =
        RAW(SYS_mmap, NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED, FD_SHARED, 0);
    struct thread *thread = thread_create(&process);

    if (raw_failed(memory) || !thread)
        give_up("%s is set, but this process was not started by rdmasim run", SIM_VARIABLE);
    shared = (struct shared *)memory;
    self = thread;
    thread->slot = shared->running_slot;
    thread->origin = (uintptr_t)argv;

    uint64_t mask = shared->exec_mask;
    stack_t stack = {.ss_sp = thread->stack, .ss_size = (char *)thread - (char *)thread->stack};

    RAW(SYS_sigaltstack, &stack, NULL);
    exec_remember(environment);
    signals_start();
    install(SIGSYS, on_syscall_signal);
    install(SIGSEGV, on_fault_signal);
    install(SIGTRAP, on_trap_signal);
    install(SIGNAL_WATCHDOG(shared), on_probe_signal);
    stack_unwind(shared->frames); /* the unwinder makes a system call the first time */
    vdso_patch();
    sanitizers_listen();
    choosing = shared->choosing;
    locks_adopt_libraries();
    trap_rdtsc(true);
    thread_enter(thread);
    show_lines_at_once(
        (uint64_t)turn_ask(
            (struct request){.kind = REQUEST_HELLO, .args = {(uintptr_t)process.virtual_fds}})
            .value);
    drop_closed_fds();
    plant_yield_points();
    thread->blocked = mask & OWN_SIGNALS;
    mask &= ~OWN_SIGNALS;
    RAW(SYS_rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof(mask));
}
