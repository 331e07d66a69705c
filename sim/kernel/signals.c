/*
 * Sending signals. The signal is real, and stays pending while its target is descheduled; the
 * supervisor only has to wake the target, and to keep the sender to the processes of its own host.
 */
#include <sys/syscall.h>
#include <unistd.h>

#include "sim/kernel/call.h"

static bool is_target(const struct process *process, const struct process *sender, pid_t pid)
{
    if (process->host != sender->host)
        return false;
    if (pid > 0)
        return process->pid == pid;
    if (pid == -1)
        return process != sender;
    return getpgid(process->pid) == (pid ? -pid : getpgid(sender->pid));
}

static long check_signal(struct thread *thread, int signal)
{
    if (signal < 0 || signal >= _NSIG)
        return -EINVAL;
    return signal == SIGSTOP ? unsupported(thread, EPERM, "stopping a process with SIGSTOP") : 0;
}

/* A child that has ended, and that nobody has waited for, can still be sent a signal. */
static bool is_zombie(pid_t pid)
{
    return pid > 0 && pid_kernel_state(pid) == 'Z';
}

long sys_kill(struct thread *thread, const uint64_t *args)
{
    struct process *sender = thread->process;
    pid_t pid = (pid_t)args[0];
    int signal = (int)args[1];
    long error = check_signal(thread, signal);
    bool found = false, to_self = false;

    if (error)
        return error;
    TAILQ_FOREACH_SAFE (process, processes_of(run_of(thread)), link) {
        if (!is_target(process, sender, pid))
            continue;
        found = true;
        to_self |= process == sender;
        if (signal && pid == -1)
            kill(process->pid, signal);
        if (signal == SIGKILL && process != sender)
            process_kill(process);
        else if (signal)
            process_interrupt(process);
    }
    if (!found)
        return is_zombie(pid) ? 0 : -ESRCH;
    return pid == -1 || (signal == SIGKILL && !to_self) ? 0 : CALL_PASS;
}

long sys_tkill(struct thread *thread, const uint64_t *args)
{
    size_t first = thread->request.syscall == SYS_tkill ? 0 : 1;
    int signal = (int)args[first + 1];
    long error = check_signal(thread, signal);
    struct process *process;
    struct thread *target;

    if (error)
        return error;
    TAILQ_FOREACH (process, processes_of(run_of(thread)), link) {
        TAILQ_FOREACH (target, &process->threads, in_process) {
            if (process->host != host_of(thread) || target->tid != (pid_t)args[first])
                continue;
            if (signal == SIGKILL && process != thread->process) {
                process_kill(process);
                return 0;
            }
            if (signal)
                thread_interrupt(target);
            return CALL_PASS;
        }
    }
    return -ESRCH;
}
