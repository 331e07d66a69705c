/* Loops that make no call: which get breakpoints when their code is mapped, and how to name one. */
#ifndef SIM_OS_X86_64_LOOPS_H
#define SIM_OS_X86_64_LOOPS_H

#include "sim/os/os.h"

/* "is in a loop ...", with what the user can do about it. `jump` closes the loop, or is 0. */
char *loop_in_words(struct thread *thread, uint64_t jump);

/* Answers a REQUEST_YIELD_POINT. `files` keeps what has been found in each file, by its inode. */
void loops_publish_jumps(struct process *process, struct map *files, uint64_t start,
                         uint64_t length);

#endif
