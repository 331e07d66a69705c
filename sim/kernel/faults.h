/* How the rules reach the simulated devices and hosts. */
#ifndef SIM_KERNEL_FAULTS_H
#define SIM_KERNEL_FAULTS_H

#include "sim/fabric/qp.h"

void faults_start(void);

/* Fills in `effects` and returns it, or NULL if no rule strikes. `qp` is NULL for an SRQ. */
const struct effects *faults_on_work(const struct nic *nic, const struct qp *qp,
                                     enum event_kind call, const struct work *work,
                                     struct effects *effects);

#endif
