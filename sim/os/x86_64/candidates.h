/*
 * The instructions at which a thread can be preempted: those that may touch memory which another
 * thread or a device can reach, and the calls into other libraries, which may do so too.
 *
 * Left out are accesses to the function's own frame, to thread-local variables and to constants.
 */
#ifndef SIM_OS_X86_64_CANDIDATES_H
#define SIM_OS_X86_64_CANDIDATES_H

#include "shim/abi/x86_64.h"
#include "sim/os/code.h"

struct candidate_search {
    /* Asked first, since the rest costs more. */
    bool (*wanted)(uint64_t offset, bool is_locked, void *data);
    /* The address, and a displacement that is relative to the PC, are not yet relocated. */
    void (*found)(struct instruction_point *point, void *data);
    void *data;
};

void candidates_find(const struct code_file *file, struct span function,
                     const struct candidate_search *search);

#endif
