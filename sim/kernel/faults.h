/* The run's fault rules under simulation: what each strikes, and how often it has. */
#ifndef SIM_KERNEL_FAULTS_H
#define SIM_KERNEL_FAULTS_H

#include "sim/fabric/qp.h"

void faults_start(void);

/* Fills in `effects` and returns it, or NULL if no rule strikes. `qp` is NULL for an SRQ. */
const struct effects *faults_on_work(const struct nic *nic, const struct qp *qp,
                                     enum event_kind call, const struct work *work,
                                     struct effects *effects);

/* A rule fires when its effect happens, which may be long after it struck, or never. */
void faults_note_fired(const struct rule *rule, uint32_t host, uint32_t qpn, uint64_t wr_id);
uint64_t faults_fired(size_t rule);
void faults_report_unfired(void);

#endif
