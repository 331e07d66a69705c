/*
 * Explainers: each tests the model for one family of reasons why something failed. One that finds a
 * reason sets the draft's kind, adds its lines and locations, and returns true. One that finds none
 * leaves the draft alone, so they chain with ||, likeliest reason first.
 */
#ifndef TRACES_CHECKS_WHY_H
#define TRACES_CHECKS_WHY_H

#include "traces/checks/verbs.h"

/* why_call.c. explain_call() is for the current call, and falls back on what its errno means. */
void explain_call(struct checks *checks, struct finding *finding);
bool over_limit(struct checks *checks, struct finding *finding, const char *field, uint64_t value,
                const char *limit_name, uint64_t limit);

/* why_post.c, why_modify.c and why_cm.c, for the current call */
bool why_cm_call(struct checks *checks, struct finding *finding);
bool why_post_send(struct checks *checks, struct finding *finding);
bool why_post_recv(struct checks *checks, struct finding *finding);
bool why_post_srq_recv(struct checks *checks, struct finding *finding);
bool why_modify(struct checks *checks, struct finding *finding);

/* why_address.c */
bool why_port(struct finding *finding, const char *field, const struct model_device *device,
              uint64_t port);
bool why_gid_index(struct finding *finding, const struct model_port *port, uint64_t index);
bool why_address(struct checks *checks, struct finding *finding, struct model_device *device,
                 const struct model_address *address);
bool why_unreachable(struct checks *checks, struct finding *finding, struct model_device *device,
                     const struct model_address *address);

/*
 * why_wr.c. why_wr_failed() returns true only if the reason lies in what the programs set up or
 * asked for, so that no injected fault is to blame. It may explain the draft and still return
 * false.
 */
bool why_wr_failed(struct checks *checks, struct finding *finding, struct model_qp *qp,
                   const struct model_wr *wr, uint64_t status);
void why_no_receive(struct checks *checks, struct finding *finding, struct model_qp *qp,
                    const struct model_wr *wr);
void explain_status(struct finding *finding, const struct model_qp *qp, const struct model_wr *wr,
                    uint64_t status, const char *device_reason);

/* why_no_response.c. why_no_response() always explains, and returns as why_wr_failed() does. */
bool why_no_response(struct checks *checks, struct finding *finding, struct model_qp *qp,
                     const struct model_wr *wr);

/*
 * These two make findings of their own, since the sender gets no error. Without `device_says`, a
 * datagram is reported only if the setup shows that it must be lost.
 */
void datagram_lost(struct checks *checks, struct model_qp *qp, const struct model_wr *wr,
                   const char *device_reason);
void check_first_send(struct checks *checks, struct model_qp *qp, const struct model_wr *wr);

/* why_key.c. `owner` is the QP or SRQ that the WR was posted to. */
bool why_local_keys(struct checks *checks, struct finding *finding,
                    const struct model_object *owner, const struct model_wr *wr);
bool why_remote_key(struct checks *checks, struct finding *finding, const struct model_qp *peer,
                    const struct model_wr *wr);
uint64_t remote_rights(const struct model_wr *wr); /* the IBV_ACCESS_* that it needs */

#endif
