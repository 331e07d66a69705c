/*
 * Kills from outside the run, such as the OOM killer's, at the two moments when the supervisor is
 * not waiting on the process's pidfd. Missing one would turn it into a false hang.
 */
#ifndef SIM_OS_DEATHS_H
#define SIM_OS_DEATHS_H

#include "sim/os/os.h"

#define KILLED_FROM_OUTSIDE "a process was killed from outside"

/* The child that this thread has forked is dead, so it will never report itself. */
bool newborn_is_dead(const struct thread *parent);

/* While no thread runs: takes in the exit of one dead process. False if there is none. */
bool collect_unseen_death(struct run *run);

#endif
