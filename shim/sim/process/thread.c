#include "shim/sim/process/thread.h"

#include <assert.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "shim/sim/process/raw.h"
#include "shim/sim/process/x86_64/cpu.h"

enum { BUILTIN_JMPBUF_WORDS = 5 }; /* fixed by the compiler */

_Static_assert(sizeof(struct program_thread) + sizeof(struct program_process) <
                   THREAD_STACK_BYTES / 16,
               "these lie on the alternate stack, and must leave most of it to the handlers");

THREAD_LOCAL struct program_thread *self;

struct program_thread *thread_create(struct program_process *process)
{
    long stack = RAW(SYS_mmap, NULL, THREAD_STACK_BYTES, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    if (raw_failed(stack))
        return NULL;
    RAW(SYS_mprotect, stack, PAGE_BYTES, PROT_NONE); /* an overflow must fault */

    struct program_thread *thread = (struct program_thread *)(stack + THREAD_STACK_BYTES) - 1;

    *thread = (struct program_thread){
        .process = process, .stack = (void *)stack, .alternate_stack.ss_flags = SS_DISABLE};
    return thread;
}

/* Neither a new thread, nor a forked child, nor a new image inherits Syscall User Dispatch. */
void thread_enter(struct program_thread *thread)
{
    assert(thread->process);
    self = thread;
    if (thread->clone_flags & CLONE_THREAD)
        thread->stack_top = cpu_sp(thread->first_context);
    if (RAW(SYS_prctl, PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, gate_start,
            gate_end - gate_start, NULL))
        give_up("this kernel has no Syscall User Dispatch; simulation needs Linux 5.11");
}

static _Noreturn void recover(void)
{
    __builtin_longjmp(self->recovery, 1);
}

bool try_access(void (*action)(void *), void *data)
{
    void *recovery[BUILTIN_JMPBUF_WORDS], **outer = self->recovery;

    if (__builtin_setjmp(recovery)) {
        self->recovery = outer;
        return false;
    }
    self->recovery = recovery;
    action(data);
    self->recovery = outer;
    return true;
}

/* The jump is made after the handler has returned, so that the kernel restores the signal mask. */
bool thread_abandon_access(ucontext_t *context)
{
    if (self->recovery)
        cpu_set_pc(context, (uintptr_t)recover);
    return self->recovery != NULL;
}
