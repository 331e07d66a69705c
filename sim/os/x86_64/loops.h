/* Loops that make no call and cannot be proved to only spin: naming them, and --yield-at. */
#ifndef SIM_OS_X86_64_LOOPS_H
#define SIM_OS_X86_64_LOOPS_H

#include "sim/os/os.h"

/* "is in a loop ...", with what the user can do about it. `jump` closes the loop, or is 0. */
char *loop_in_words(struct thread *thread, uint64_t jump);

/* Serves a REQUEST_YIELD_POINT, with the next jump that its process has yet to plant. */
void loops_give_yield_point(struct thread *thread);

#endif
