/*
 * Faults on the WRs of a real device, by plain verbs alone.
 *
 * A WR that a rule matches is posted under a substitute wr_id, by which its completion is known
 * again. To make it fail, it gets a bad lkey. To spoil its data, it gets a scratch MR in place of
 * the program's buffers. The program's own WR is never changed, and its wr_id is put back before it
 * sees the completion.
 */
#ifndef SHIM_DEVICE_WR_FAULTS_H
#define SHIM_DEVICE_WR_FAULTS_H

#include "shim/device/device.h"
#include "shim/verbs/wrappers.h"

/* backend.c: what rules need to know of a QP. It is all zero for one that a vendor's call made. */
struct qp_info {
    uint32_t ordinal; /* on its host, from 1; what qp= selects */
    bool signal_all;
};

const struct qp_info *qp_info_of(const struct ibv_qp *qp);

/* A WR that a rule has matched, from its post until its completion is polled. */
struct faulted_wr {
    uint64_t wr_id, substitute_id, serial;
    const void *queue; /* its QP or SRQ */
    struct faulted_wr *next_in_batch;
    struct wr_faults faults;
    bool is_receive, has_grh;
    bool unsignaled; /* the program asked for no completion */
    bool incoming;   /* the device writes to the scratch MR, and the data is copied on polling */
    struct ibv_sge substitute; /* posted in place of the program's SGEs, if its address is set */
    struct ibv_mr *scratch;
    uint64_t length;
    int sge_count;
    struct ibv_sge sges[]; /* the program's */
};

/*
 * faulted_posts.c. Applies the rules to the preload's own copy of a WR. Returns NULL if its
 * completion needs no attention. `may_write`: the QP can post an RDMA WRITE.
 */
struct faulted_wr *inject_into_send(struct ibv_qp *qp, struct ibv_send_wr *wr, uint64_t serial,
                                    bool may_write);

struct faulted_wr *faulted_wr_take(uint64_t wr_id); /* by a completion's wr_id; or NULL */
void faulted_wr_cancel(struct faulted_wr *faulted); /* it was not posted after all; takes NULL */
void faulted_wr_free(struct faulted_wr *faulted);
void faulted_wrs_drop_scratch(const void *destroyed_queue);

/* faulted_completions.c */
void backlog_discard(const struct ibv_cq *destroyed);

/* Members of struct backend_ops, which describes them. */
int post_send_with_faults(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad,
                          struct wr_serials *serials);
int post_recv_with_faults(struct recv_target target, struct ibv_recv_wr *wr,
                          struct ibv_recv_wr **bad, struct wr_serials *serials);
int post_batch_to_provider(struct ibv_qp_ex *qp, const struct ibv_qp_ex *provider,
                           const struct ibv_send_wr *list, struct wr_serials *serials);
int poll_with_faults(struct ibv_cq *cq, int wanted, struct ibv_wc *wcs);

#endif
