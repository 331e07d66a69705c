/* Explainers (see why.h) for what lies between two ports: subnets, a router, queues, slow links. */
#ifndef TRACES_CHECKS_WHY_NETWORK_H
#define TRACES_CHECKS_WHY_NETWORK_H

#include "traces/checks/verbs.h"

/* why_route.c. The first is for a call that found no neighbour. */
bool why_no_neighbour(struct checks *checks, struct finding *finding, struct model_device *device,
                      const struct model_address *address);
bool why_not_resolved(struct checks *checks, struct finding *finding, const char *endpoint);
bool why_not_carried(struct checks *checks, struct finding *finding, const struct model_qp *qp,
                     const struct model_address *address, const char *loss /* its text, or NULL */);

/* congestion.c. `peer` may be NULL. The first is for a WR whose retries have run out. */
bool why_lost_or_late(struct checks *checks, struct finding *finding, const struct model_qp *qp,
                      const struct model_qp *peer, const struct model_wr *wr);
void explain_congestion_loss(struct checks *checks, struct finding *finding,
                             const struct model_qp *sender);

#endif
