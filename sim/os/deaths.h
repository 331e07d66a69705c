/* Kills from outside the run, at moments when the supervisor would not hear of them. */
#ifndef SIM_OS_DEATHS_H
#define SIM_OS_DEATHS_H

#include "sim/sched/task.h"

#define KILLED_FROM_OUTSIDE "a process was killed from outside"

bool newborn_is_dead(const struct thread *parent); /* so it will never report itself */
bool collect_unseen_death(void);                   /* between turns; false if there is none */

#endif
