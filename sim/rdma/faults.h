/* Matches the fault rules against verbs calls and posted WRs. sim/run injects host faults. */
#ifndef SIM_RDMA_FAULTS_H
#define SIM_RDMA_FAULTS_H

#include "sim/core/run.h"
#include "sim/fabric/qp.h"

/* The preload asks only about the calls that this marks, so the others cost nothing. */
void faults_mark_calls(struct run *run);

/* Fills in `effects` and returns it, or NULL if no rule matches. `qp` is NULL for an SRQ. */
const struct wr_faults *faults_on_wr(const struct nic *nic, const struct qp *qp,
                                     enum event_kind call, const struct wr_desc *wr,
                                     struct wr_faults *effects);

/* For the kinds whose target is a step. They fire the rule that matches, if there is one. */
bool faults_on_cm_step(enum fault fault, const struct cm_id *id);
bool faults_on_arming(enum fault fault, const struct cq *cq);

/* `end` is NULL for a multicast, and if no port has the address. */
void faults_on_packet(const struct packet *packet, const struct port *end,
                      struct packet_verdict *verdict);

#endif
