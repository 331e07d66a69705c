/*
 * Creating, ending and waiting for threads and processes. A new one reports itself to the
 * supervisor while its parent sleeps, so that still only one thread is running.
 */
#include <sched.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "shim/base/stack.h"
#include "shim/sim/guards/guards.h"
#include "shim/sim/process/machine.h"
#include "shim/sim/process/signals.h"
#include "shim/sim/process/syscalls.h"
#include "shim/sim/runtimes/runtimes.h"

static void report_birth(struct program_thread *thread)
{
    thread_enter(thread);
    supervisor_request((struct request){.kind = REQUEST_BORN,
                                        .born = {.pid = (uint64_t)RAW(SYS_getpid),
                                                 .tid = (uint64_t)RAW(SYS_gettid),
                                                 .clone_flags = thread->clone_flags}});
}

void child_start(struct program_thread *thread)
{
    report_birth(thread);
    gate_resume(thread->first_context);
}

/*
 * The child cannot return through its parent's handler, so it resumes a copy of the interrupted
 * context. That copy goes on the child's alternate stack. Returns the stack pointer below it.
 */
static char *prepare_child(struct program_thread *child, const struct trapped_call *call,
                           long stack)
{
    char *top = (char *)child;

    if (!(child->clone_flags & CLONE_THREAD)) {
        child->process = cpu_stack_reserve(&top, sizeof(*child->process));
        *child->process = *self->process;
    }

    stack_t alternate = {.ss_sp = child->stack, .ss_size = (size_t)(top - (char *)child->stack)};
    ucontext_t *context = cpu_copy_context(&top, call->context);

    cpu_set_syscall_result(context, 0);
    if (stack)
        cpu_set_sp(context, (uintptr_t)stack);
    context->uc_stack = alternate;
    child->first_context = context;
    return cpu_stack_reserve(&top, sizeof(void *));
}

/* A new thread, or the child of a vfork. */
static long clone_sharing_memory(struct trapped_call *call, long flags, long stack)
{
    struct program_thread *parent = self, *child = thread_create(self->process);

    if (!child)
        return -ENOMEM;
    has_threads |= (flags & CLONE_THREAD) != 0;
    child->slot = shared->free_slot;
    child->clone_flags = (uint64_t)flags;
    child->blocked = parent->blocked;

    void *child_stack = child->stack;
    long id = gate_clone(flags, prepare_child(child, call, stack), call->args[2], call->args[3],
                         call->args[4], child);

    self = parent; /* the child of a vfork has used this thread's thread-local variables */
    if (id > 0)
        supervisor_wait();
    if (id < 0 || !(flags & CLONE_THREAD))
        RAW(SYS_munmap, child_stack, THREAD_STACK_BYTES);
    return id;
}

/* A fork. The child returns through its copy of this handler. */
static long clone_with_copy(struct trapped_call *call, long flags, long stack)
{
    uint32_t slot = shared->free_slot;
    long id = RAW(SYS_clone, flags, 0, call->args[2], call->args[3], call->args[4]);

    if (id > 0)
        supervisor_wait();
    if (id)
        return id;
    watched_buffers = 0;
    stacks_forget();
    runtime_forget();
    points_forget_threads();
    self->slot = slot;
    self->clone_flags = (uint64_t)flags;
    if (stack)
        cpu_set_sp(call->context, (uintptr_t)stack);
    report_birth(self);
    return 0;
}

long on_clone(struct trapped_call *call)
{
    const long thread_flags = CLONE_VM | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SETTLS;
    const long harmless = CSIGNAL | CLONE_FS | CLONE_SYSVSEM | CLONE_PARENT_SETTID |
                          CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID | CLONE_DETACHED;
    long flags = call->args[0], stack = call->args[1];

    if (call->number != SYS_clone) {
        flags = SIGCHLD | (call->number == SYS_vfork ? CLONE_VM | CLONE_VFORK : 0);
        stack = 0;
    }
    if (!shared->free_slot)
        return -EAGAIN;

    long kind = flags & ~harmless;

    if (kind && kind != thread_flags && kind != (CLONE_VM | CLONE_VFORK))
        return forward(call); /* which reports it as unsupported */
    shared->forking = kind != thread_flags;

    long id = (kind ? clone_sharing_memory : clone_with_copy)(call, flags, stack);

    shared->forking = false;
    return id;
}

long on_exit_call(struct trapped_call *call)
{
    bool whole_process = call->number == SYS_exit_group;

    if (whole_process)
        machine_code_leaving(0, UINT64_MAX);
    if (whole_process && (uint8_t)call->args[0])
        record_here(EVENT(exit_called, NULL, .status = (uint8_t)call->args[0]));
    supervisor_request(
        (struct request){.kind = REQUEST_EXIT, .exit = {.whole_process = whole_process}});
    if (!whole_process && self->clone_flags & CLONE_THREAD)
        gate_exit(self->stack, THREAD_STACK_BYTES, (int)call->args[0]);
    return RAW(call->number, call->args[0]);
}

/* The resource usage of a child would show real time, so it is all zeros. */
long on_wait(struct trapped_call *call)
{
    bool by_id = call->number == SYS_waitid;
    struct trapped_call nonblocking = *call;
    long *options = &nonblocking.args[by_id ? 3 : 2];
    struct rusage *usage = (struct rusage *)call->args[by_id ? 4 : 3];
    bool blocking = !(*options & WNOHANG);
    siginfo_t spare = {0}, *info = by_id && call->args[2] ? (siginfo_t *)call->args[2] : &spare;

    *options |= WNOHANG;
    if (by_id)
        nonblocking.args[2] = (long)info;
    for (bool interrupted = false;;) {
        long result = run_native(&nonblocking);

        if (result >= 0 && usage)
            *usage = (struct rusage){0};
        if (result || info->si_pid)
            return result;
        if (!blocking) {
            call->idle = true;
            return 0;
        }
        if (interrupted)
            return check_interrupted(call, true);
        interrupted = wait_until(call, WAIT_CHILD, NEVER) == -EINTR;
    }
}
