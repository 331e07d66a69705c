/*
 * Which QP state transitions are allowed, and with which attributes: see ibv_modify_qp(3). The
 * simulated device enforces this table, and the checks use it to explain a real device's EINVAL.
 */
#ifndef TRACES_TRANSITIONS_H
#define TRACES_TRANSITIONS_H

#include <infiniband/verbs.h>
#include <stdbool.h>

struct qp_attr_masks {
    unsigned required, allowed; /* of enum ibv_qp_attr_mask */
};

/* False: a QP of this type cannot go from the one state to the other. */
bool transition_masks(uint64_t type, uint64_t from, uint64_t to, struct qp_attr_masks *masks);

#endif
