#include "sim/os/deaths.h"

#include <poll.h>
#include <stdio.h>

#include "sim/os/lifecycle.h"
#include "sim/os/memory.h"

enum { DYING_TIMEOUT_MS = 1000 }; /* to free a large address space on a busy machine */

bool newborn_is_dead(const struct thread *parent)
{
    /* Until it sleeps, it may have yet to fork. */
    if (thread_kernel_state(parent) != 'S')
        return false;

    char *path = xasprintf("/proc/%d/task/%d/children", parent->process->pid, parent->tid),
         *word = NULL;
    FILE *children = fopen(path, "re");
    bool dead = children;
    size_t size = 0;

    while (dead && getdelim(&word, &size, ' ', children) > 0) {
        pid_t pid = (pid_t)strtol(word, NULL, 10);

        dead = process_with_pid(run_of(parent), pid) || strchr("ZX", pid_kernel_state(pid));
    }
    if (children)
        fclose(children);
    free(word);
    free(path);
    return dead;
}

/* A thread that is not running sleeps. One that does not is about to, or is dying. */
static bool has_died(const struct process *process)
{
    const struct thread *thread = TAILQ_FIRST(&process->threads);

    for (int waited = 0;
         waited < DYING_TIMEOUT_MS && !(thread && strchr("STtD", thread_kernel_state(thread)));
         waited++)
        if (poll(&(struct pollfd){process->os->pidfd, POLLIN}, 1, 1) == 1)
            return true;
    return false;
}

bool collect_unseen_death(struct run *run)
{
    struct process *process;

    TAILQ_FOREACH (process, processes_of(run), link) {
        if (has_died(process)) {
            result_not_replayable(run, KILLED_FROM_OUTSIDE);
            process_exited(process);
            return true;
        }
    }
    return false;
}
