/* Queue pairs, completion queues and shared receive queues. */
#ifndef SIM_FABRIC_QP_H
#define SIM_FABRIC_QP_H

#include "sim/fabric/memory.h"

/* A work request in a queue. */
struct wqe {
    TAILQ_ENTRY(wqe) link;
    struct wr_faults *effects;    /* NULL for most */
    struct path path;             /* a datagram's; `from` is NULL if its address handle was bad */
    uint64_t posted_ns, fetch_ns; /* the second is 0 until the device has looked at it */
    uint32_t index;               /* in its queue, from 1 */
    uint32_t first_psn, packets;
    bool started;
    bool compared;             /* with its hash, since the peer last turned it away */
    enum ibv_wc_status status; /* a local error, which waits for the work before it */
    const char *why;
    struct wr_desc work;
};

TAILQ_HEAD(wqe_list, wqe);

enum cq_arming { ARMED_NOT, ARMED_SOLICITED, ARMED_ALL };

struct cq {
    struct nic *nic;
    void *owner;
    uint32_t size;
    unsigned users;
    enum cq_arming armed;
    bool overrun, ignores_overrun;
    TAILQ_HEAD(, pending_cqe) held; /* behind an injected delay */
    struct timer release, late_notice;
};

struct srq {
    struct pd *pd;
    void *owner;
    struct ibv_srq_attr attr;
    unsigned users;
    struct wqe_list queue;
    uint32_t queued, taken;
};

struct requester {
    struct wqe_list queue;
    struct wqe *next; /* holds next_psn, or has not started */
    uint32_t next_psn;
    uint32_t unacked_psn, sent_psn; /* the packets that await an answer lie between these */
    uint32_t fresh_psn;             /* where the next request to start begins */
    unsigned retries, rnr_retries;  /* used since the last progress */
    unsigned fetches;               /* reads and atomics under way */
    bool rnr_wait, replaying;
    struct timer timer;
    struct timer late_read;
    uint64_t futile, futile_since; /* retries with nothing changed, and fabric->changes then */
    uint64_t stall_ns;             /* the period of the retries that are being left out, or 0 */
    uint64_t stalled_at_ns;
};

struct responder {
    uint32_t expected_psn;
    bool nak_sent, halted, heard;
    bool owes_ack; /* its latest was lost, and is sent again when the QP goes */
    bool in_message;
    enum op message_op;
    uint64_t done; /* bytes of the message so far */
    uint64_t addr, length;
    uint32_t rkey;
    struct wqe *receive;
    TAILQ_HEAD(, answer) answers; /* waiting for the port, in order */
    unsigned fetches;             /* reads and atomics among them */
    struct atomic_result *results;
    unsigned result_count;
};

/* Completions that are late, and those of their queue that wait behind them. */
struct late_queue {
    TAILQ_HEAD(, pending_cqe) entries;
    struct timer timer;
    struct qp *qp;
    bool overran;
};

struct qp {
    struct nic *nic;
    struct pd *pd;
    void *owner;
    uint32_t qpn, ordinal; /* the second counts a host's QPs from 1 */
    enum ibv_qp_type type;
    bool signal_all;
    struct cq *send_cq, *recv_cq;
    struct srq *srq;
    struct ibv_qp_attr attr;
    struct path path;
    struct cm_id *connection; /* iWARP only */
    struct wqe_list receives;
    uint32_t sends_posted, sends_done, receives_done;
    struct requester requester;
    struct responder responder;
    struct late_queue late[2]; /* of sends, and of receives */
    /* These count on through a reset, and so name choices. */
    uint64_t earlier_sends, earlier_receives, placements, notices;
    unsigned attachments;
    struct port *waiting_at;
    TAILQ_ENTRY(qp) on_nic, on_port, on_stalled;
};

struct qp_request {
    struct pd *pd;
    struct cq *send_cq, *recv_cq;
    struct srq *srq;
    enum ibv_qp_type type;
    struct ibv_qp_cap cap;
    bool signal_all;
};

/* How many entries the device gives to a queue that asks for `wanted`. */
uint32_t queue_size(const struct nic *nic, uint32_t wanted);

int cq_create(struct nic *nic, uint32_t wanted, struct cq **cq);
int cq_resize(struct cq *cq, uint32_t wanted, uint64_t held);
int cq_destroy(struct cq *cq);
void cq_arm(struct cq *cq, bool solicited_only);
void cq_notify(struct cq *cq);

int srq_create(struct pd *pd, const struct ibv_srq_attr *attr, struct srq **srq);
int srq_modify(struct srq *srq, const struct ibv_srq_attr *attr, unsigned mask);
int srq_destroy(struct srq *srq);

int qp_create(const struct qp_request *request, struct qp **qp);
int qp_modify(struct qp *qp, const struct ibv_qp_attr *attr, unsigned mask);
int qp_destroy(struct qp *qp);
int qp_attach(struct qp *qp, const struct in6_addr *group, uint16_t lid);
int qp_detach(struct qp *qp, const struct in6_addr *group);
void qp_detach_all(struct qp *qp);

/* The work has been checked against the queue's sizes. `effects` may be NULL, and is copied. */
void qp_post_send(struct qp *qp, const struct wr_desc *work, const struct ah *ah,
                  const struct wr_faults *effects);
void qp_post_receive(struct qp *qp, const struct wr_desc *work, const struct wr_faults *effects);
void srq_post(struct srq *srq, const struct wr_desc *work, const struct wr_faults *effects);

#endif
