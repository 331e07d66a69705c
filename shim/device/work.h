/*
 * Faults on the work requests of a real device, by plain verbs alone. A struck request is posted
 * under an id of the preload's own, by which its completion is known again.
 */
#ifndef SHIM_DEVICE_WORK_H
#define SHIM_DEVICE_WORK_H

#include "shim/device/real.h"

/* What is kept about each QP. */
struct qp_notes {
    uint32_t ordinal; /* on its host, from 1 */
    bool signal_all;
};

/* The preload's record of a struck request. */
struct struck {
    uint64_t wr_id, substitute_id;
    const void *queue;
    struct wr_faults effects;
    bool is_receive, has_grh;
    bool unwanted; /* the program asked for no completion */
    struct ibv_sge substitute;
    /* Where the device puts, or finds, the data in place of the program's buffer. */
    struct ibv_mr *scratch;
    bool incoming;
    uint64_t length;
    int sge_count;
    struct ibv_sge sges[];
};

/* Both change the request, which must be the preload's own copy. They return NULL for most. */
struct struck *strike_send(struct ibv_qp *qp, const struct qp_notes *notes, struct ibv_send_wr *wr,
                           bool may_write);
struct struck *strike_receive(const void *queue, struct ibv_pd *pd, struct match_context subject,
                              bool has_grh, struct ibv_recv_wr *wr);

struct struck *struck_take(uint64_t wr_id); /* the record behind a completion's id, or NULL */
void struck_cancel(struct struck *struck);  /* it was not posted after all */
void struck_free(struct struck *struck);
void struck_forget_queue(const void *queue);

/* completions.c: polls through `poll`, and gives what the rules make of the completions. */
int poll_with_faults(struct ibv_cq *cq, int wanted, struct ibv_wc *wcs,
                     int (*poll)(struct ibv_cq *, int, struct ibv_wc *));
void completions_forget(const void *cq); /* it has been destroyed */

#endif
