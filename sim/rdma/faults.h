/* How the rules reach the simulated devices and hosts. */
#ifndef SIM_RDMA_FAULTS_H
#define SIM_RDMA_FAULTS_H

#include "sim/fabric/qp.h"

void faults_start(void);

/* Fills in `effects` and returns it, or NULL if no rule strikes. `qp` is NULL for an SRQ. */
const struct wr_faults *faults_on_work(const struct nic *nic, const struct qp *qp,
                                       enum event_kind call, const struct wr_desc *work,
                                       struct wr_faults *effects);

#endif
