#include "sim/os/deaths.h"

#include <poll.h>
#include <stdio.h>

#include "sim/core/result.h"
#include "sim/os/memory.h"

enum { PATIENCE_MS = 1000 };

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

        dead = process_with_pid(pid) || strchr("ZX", pid_kernel_state(pid));
    }
    if (children)
        fclose(children);
    free(word);
    free(path);
    return dead;
}

/* A thread that waits for its turn sleeps. One that does not is about to, or is dying. */
static bool has_died(const struct process *process)
{
    const struct thread *thread = TAILQ_FIRST(&process->threads);

    for (int waited = 0;
         waited < PATIENCE_MS && !(thread && strchr("STtD", thread_kernel_state(thread))); waited++)
        if (poll(&(struct pollfd){process->pidfd, POLLIN}, 1, 1) == 1)
            return true;
    return false;
}

bool collect_unseen_death(void)
{
    struct process *process;

    TAILQ_FOREACH (process, &processes, link) {
        if (has_died(process)) {
            result_not_replayable(KILLED_FROM_OUTSIDE);
            process_exited(process);
            return true;
        }
    }
    return false;
}
