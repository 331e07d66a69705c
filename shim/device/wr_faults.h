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

/* faulted_qps.c: what rules need to know of a QP. Its counts are updated atomically. */
struct qp_info {
    struct ibv_qp *qp; /* NULL: it is being destroyed, or a call with no wrapper made it */
    uint32_t ordinal;  /* on its host, from 1; what qp= selects */
    bool signal_all;
    bool failed;      /* since its last RESET, a WR has failed or the program has moved it to ERR */
    int32_t signaled; /* its signalled sends that have not completed */
    int32_t failing[2]; /* its sends and its receives that are made to fail, and have not yet */
};

struct qp_info *qp_info_by_number(const struct ibv_context *context, uint32_t qpn);
void qp_info_create(struct ibv_qp *qp, const struct ibv_qp_init_attr *attr);
void qp_info_moving(const struct ibv_qp *qp, enum ibv_qp_state to);
void qp_count(int32_t *counter, int32_t change);

static inline struct qp_info *qp_info_of(const struct ibv_qp *qp)
{
    return qp_info_by_number(qp->context, qp->qp_num);
}

/* Both wait, within a limit, and meanwhile poll the QP's CQs into their backlogs. */
void qp_await_earlier_sends(struct qp_info *info);
void qp_await_injected_errors(struct qp_info *info);

/* host_memory.c: where the CPU finds the bytes of an SGE. */
void host_mr_add(const struct ibv_mr *mr, uint64_t iova);
void host_mr_update(const struct ibv_mr *mr, uint32_t old_lkey, bool moved);
void host_mr_remove(const struct ibv_mr *mr);

/* Turns each SGE's address into a pointer. False: the CPU cannot reach some of the bytes. */
bool host_locate(const struct ibv_context *context, struct ibv_sge *sges, int count);

/* Through the kernel, since the program may have unmapped its buffer. False: it has. */
bool host_copy(void *target, const void *source, size_t length);

/* mlx5 puts up to this much of a message in the CQE, and its provider copies that, with no key. */
enum { MAX_CQE_DATA_BYTES = 64 };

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
    struct qp_info *failing_on;           /* the QP that counts it as `failing`, or NULL */
    uint8_t cqe_data[MAX_CQE_DATA_BYTES]; /* the address of an SGE with a bad lkey */
    uint64_t length;
    int sge_count;
    struct ibv_sge sges[]; /* the program's; under a data fault, with pointers for addresses */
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
void backlog_fill(struct ibv_cq *cq); /* with all that the device has completed */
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
