/* Threads and processes coming and going. A new one reports itself, while its parent waits. */
#include <sched.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "shim/base/stack.h"
#include "shim/verbs/verbs.h"

/* In the FXSAVE area of a signal frame: the kernel's note of the whole state's size. */
enum { EXTENDED_SIZE_WORD = 13, XSAVE_ALIGNMENT = 64 };

long gate_clone(long flags, void *stack, long parent_tid, long child_tid, long tls,
                struct thread *child);
_Noreturn void child_start(struct thread *thread);

static void report_birth(struct thread *thread)
{
    thread_enter(thread);
    turn_ask((struct request){
        .kind = REQUEST_BORN,
        .args = {(uint64_t)RAW(SYS_getpid), (uint64_t)RAW(SYS_gettid), thread->clone_flags}});
}

void child_start(struct thread *thread)
{
    report_birth(thread);
    gate_resume(thread->first_context);
}

static void *take(char **top, size_t bytes)
{
    *top = (char *)(((uintptr_t)*top - bytes) / XSAVE_ALIGNMENT * XSAVE_ALIGNMENT);
    return *top;
}

/* The child cannot return through this handler, so it resumes a copy of the interrupted state. */
static char *prepare_child(struct thread *child, const struct call *call, long stack)
{
    const struct _libc_fpstate *state = call->context->uc_mcontext.fpregs;
    size_t state_bytes = MAX(state->__glibc_reserved1[EXTENDED_SIZE_WORD], sizeof(*state));
    char *top = (char *)child;

    if (!(child->clone_flags & CLONE_THREAD))
        child->process =
            memcpy(take(&top, sizeof(struct process)), self->process, sizeof(struct process));

    stack_t alternate = {.ss_sp = child->stack, .ss_size = (size_t)(top - (char *)child->stack)};
    void *state_copy = memcpy(take(&top, state_bytes), state, state_bytes);
    ucontext_t *context = take(&top, sizeof(*context));

    memcpy(context, call->context, offsetof(ucontext_t, uc_sigmask) + sizeof(uint64_t));
    context->uc_mcontext.fpregs = state_copy;
    context->uc_mcontext.gregs[REG_RAX] = 0;
    if (stack)
        context->uc_mcontext.gregs[REG_RSP] = stack;
    context->uc_stack = alternate;
    child->first_context = context;
    return take(&top, XSAVE_ALIGNMENT);
}

static long clone_sharing_memory(struct call *call, long flags, long stack)
{
    struct thread *parent = self, *child = thread_create(self->process);

    if (!child)
        return -ENOMEM;
    has_threads |= (flags & CLONE_THREAD) != 0;
    child->slot = shared->free_slot;
    child->clone_flags = (uint64_t)flags;
    child->blocked = parent->blocked;

    void *child_stack = child->stack;
    long id = gate_clone(flags, prepare_child(child, call, stack), call->args[2], call->args[3],
                         call->args[4], child);

    self = parent; /* the child of a vfork has used this thread's variables */
    if (id > 0)
        turn_await();
    if (id < 0 || !(flags & CLONE_THREAD))
        RAW(SYS_munmap, child_stack, THREAD_STACK_BYTES);
    return id;
}

static long clone_with_copy(struct call *call, long flags, long stack)
{
    uint32_t slot = shared->free_slot;
    long id = RAW(SYS_clone, flags, 0, call->args[2], call->args[3], call->args[4]);

    if (id > 0)
        turn_await();
    if (id)
        return id;
    watched_buffers = 0;
    stacks_forget();
    self->slot = slot;
    self->clone_flags = (uint64_t)flags;
    if (stack)
        call->context->uc_mcontext.gregs[REG_RSP] = stack;
    report_birth(self);
    return 0;
}

long on_clone(struct call *call)
{
    const long thread = CLONE_VM | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SETTLS;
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

    if (kind && kind != thread && kind != (CLONE_VM | CLONE_VFORK))
        return forward(call);
    shared->forking = kind != thread;

    long id = (kind ? clone_sharing_memory : clone_with_copy)(call, flags, stack);

    shared->forking = false;
    return id;
}

long on_exit_call(struct call *call)
{
    bool whole_process = call->number == SYS_exit_group;

    if (whole_process && (uint8_t)call->args[0])
        record_here(EVENT(exit_called, NULL, .status = (uint8_t)call->args[0]));
    turn_ask((struct request){.kind = REQUEST_EXIT, .args = {whole_process}});
    if (!whole_process && self->clone_flags & CLONE_THREAD)
        gate_exit(self->stack, THREAD_STACK_BYTES, (int)call->args[0]);
    return RAW(call->number, call->args[0]);
}

long on_wait(struct call *call)
{
    bool by_id = call->number == SYS_waitid;
    struct call trial = *call;
    long *options = &trial.args[by_id ? 3 : 2];
    struct rusage *usage = (struct rusage *)call->args[by_id ? 4 : 3];
    bool blocking = !(*options & WNOHANG);
    siginfo_t spare = {0}, *info = by_id && call->args[2] ? (siginfo_t *)call->args[2] : &spare;

    *options |= WNOHANG;
    if (by_id)
        trial.args[2] = (long)info;
    for (bool interrupted = false;;) {
        long result = pass(&trial);

        if (result >= 0 && usage)
            *usage = (struct rusage){0};
        if (result || info->si_pid)
            return result;
        if (!blocking) {
            call->idle = true;
            return 0;
        }
        if (interrupted)
            return interruption(call, true);
        interrupted = wait_until(call, WAIT_CHILD, NEVER) == -EINTR;
    }
}
