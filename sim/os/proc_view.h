/*
 * The files of the real /proc that differ from run to run. Those that runtimes commonly read are
 * rewritten, with fixed values for memory, virtual time for CPU time, and the simulated CPUs. To
 * open one of the others makes the run not replayable.
 */
#ifndef SIM_OS_PROC_VIEW_H
#define SIM_OS_PROC_VIEW_H

#include "shim/abi/machine.h"
#include "sim/sched/task.h"

struct proc_view {
    const struct thread *reader, *subject; /* the second is the one that the file describes */
    unsigned cpu, cpu_count;
    struct cpu_mask affinity;
};

/* Of one of the thread's descriptors, with "self" resolved. The caller frees it. */
char *proc_view_path(const struct thread *thread, int fd);

/* The thread or process that such a path describes, or 0. */
uint64_t proc_view_tid(const char *path);

/* Writes the rewritten file to the reader's descriptor. False if the real file is to be used. */
bool proc_view_fill(const struct proc_view *view, const char *path, int copy_fd);

#endif
