/* Which changes of a QP's state are allowed, and with which attributes. */
#ifndef TRACES_TRANSITIONS_H
#define TRACES_TRANSITIONS_H

#include <infiniband/verbs.h>
#include <stdbool.h>

struct masks {
    unsigned required, allowed;
};

/* False: a QP of this type cannot go from the one state to the other. */
bool transition_masks(uint64_t type, uint64_t from, uint64_t to, struct masks *masks);

#endif
