/* The supervisor's side of shim/abi/machine.h. */
#ifndef SIM_OS_MACHINE_H
#define SIM_OS_MACHINE_H

#include "shim/abi/machine.h"
#include "sim/sched/task.h"

struct machine *machine_new(struct machine_view *view);

/* Before the thread runs. */
void machine_publish(struct machine *machine, const struct thread *thread);

/* A new thread or process has the affinity of its parent. */
void machine_inherit(struct machine *machine, const struct thread *parent, pid_t child_tid);

/* Answers the question in the view. Returns 0 or a negative errno. */
long machine_serve(struct machine *machine, struct thread *thread);

#endif
