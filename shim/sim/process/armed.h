/* The table of a process's armed instructions (preemption.h), and their breakpoints. */
#ifndef SHIM_SIM_PROCESS_ARMED_H
#define SHIM_SIM_PROCESS_ARMED_H

#include "shim/abi/x86_64.h"

enum armed_state { ARMED_OFF, ARMED_SET, ARMED_RESTING };

struct armed {
    struct instruction_point point;
    enum armed_state state;
    uint32_t hits, visits;
    uint32_t streak; /* what its hits in `streak_epoch` have cost */
    uint64_t streak_epoch, last_hit_ns;
    uint64_t rest_epochs, wake_epoch; /* the length of its last rest, and when that ends */
};

void armed_add(const struct instruction_point *points, size_t count);
void armed_forget(uint64_t start, uint64_t length); /* other code has been mapped there */
struct armed *armed_at(uintptr_t address);          /* NULL unless its breakpoint is set */

/* These take the breakpoint out, for good or until an epoch. */
void armed_drop(struct armed *armed);
void armed_rest(struct armed *armed, uint64_t wake_epoch);

void armed_wake(uint64_t epoch); /* ends the rests that are due. NEVER also forgets their lengths */

/* Counts a visit of the running thread, and returns its ordinal. 0: there is no room to count. */
uint64_t armed_count_visit(const struct armed *armed);

#endif
