/* The freedoms of a device's accesses to memory, as choices. device.h has the rest of jitter.c. */
#ifndef SIM_RDMA_JITTER_H
#define SIM_RDMA_JITTER_H

#include "sim/fabric/accesses.h"

uint64_t jitter_freedom(const struct qp *qp, enum freedom what, uint64_t index, struct wr_origin wr,
                        uint64_t max);

#endif
