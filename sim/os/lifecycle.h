/*
 * Real processes and threads coming and going.
 *
 * An exit takes real time in the kernel, and others can see its effects: closed descriptors, a
 * cleared futex word, a zombie. So each function here waits until the kernel is done.
 */
#ifndef SIM_OS_LIFECYCLE_H
#define SIM_OS_LIFECYCLE_H

#include "sim/os/executions.h"

struct process *process_create(struct host *host, pid_t pid, const struct process *parent);
struct thread *thread_create(struct process *process, pid_t tid);

/* The thread is the first of a new program image. The process's other threads have gone. */
void process_execed(struct thread *thread);
void process_release_vfork_parent(struct process *process);

/* These three free their argument. */
void thread_exited(struct thread *thread);
void process_exited(struct process *process);
void process_kill(struct process *process);

#endif
