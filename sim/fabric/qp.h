/*
 * Queue pairs (QPs), completion queues (CQs) and shared receive queues (SRQs).
 *
 * The caller owns the CQs' rings, and checks each WR against its queue's limits before it posts it.
 * The fabric keeps a copy of the WR, the WQE, until the WR completes.
 *
 * - The WRs of a work queue complete in the order of their posting, each once, unless a fault is
 *   injected or the QP is reset.
 * - A WQE is in one location at a time: its queue, or the responder's `receive`.
 * - A CQ, SRQ or PD cannot be destroyed while a QP uses it.
 */
#ifndef SIM_FABRIC_QP_H
#define SIM_FABRIC_QP_H

#include "sim/fabric/memory.h"

/* A work queue element: a WR that has been posted. */
struct wqe {
    TAILQ_ENTRY(wqe) link;
    struct wr_faults *faults; /* the faults to inject, or NULL */
    struct path path;         /* UD only; `from` is NULL if the AH was not valid */
    uint64_t posted_ns;
    uint64_t fetch_ns; /* when the device reads it; 0 until that has been decided */
    uint32_t index;    /* in the send queue, from 1 */
    uint32_t first_psn;
    uint32_t packets;          /* how many PSNs it takes; 0 if it sends nothing */
    bool started;              /* it has been fetched and checked, and has its PSNs */
    bool hash_checked;         /* its data was compared with the WR's hash since the last RNR NAK */
    bool failed_to_send;       /* the requester found the error, and not the completer */
    enum ibv_wc_status status; /* an error, which is reported once the earlier WQEs are done */
    const char *why;           /* the cause of that error */
    struct wr_desc wr;         /* last, because its SGEs or inline data follow it */
};

TAILQ_HEAD(wqe_list, wqe);

/* Which CQEs raise a completion event; see ibv_req_notify_cq(3). */
enum cq_arming { ARMED_NONE, ARMED_SOLICITED, ARMED_ALL };

struct cq {
    struct nic *nic;
    void *owner;
    uint32_t size;
    unsigned users;
    enum cq_arming armed;
    bool overrun, ignores_overrun;
    uint32_t cqes_since_event;         /* for the hooks */
    TAILQ_HEAD(, pending_cqe) delayed; /* CQEs with an injected delay, and those behind them */
    struct timer delay_timer;          /* for the first of them */
    struct timer notify_timer;         /* armed while jitter delays a completion event */
};

struct srq {
    struct pd *pd;
    void *owner;
    struct ibv_srq_attr attr;
    unsigned users;
    struct wqe_list queue;
    uint32_t queued; /* the length of `queue` */
    uint32_t taken;  /* how many WQEs the QPs have consumed */
};

/* The sending side of a QP, shared by requester.c and completer.c. */
struct requester {
    struct wqe_list queue;          /* the send queue: every WQE that has not completed */
    struct wqe *next;               /* holds next_psn, or has not started; NULL if all is sent */
    uint32_t next_psn;              /* of the next packet; a retry moves it back */
    uint32_t unacked_psn, sent_psn; /* the packets in [unacked_psn, sent_psn) await a response */
    uint32_t unassigned_psn;        /* the first PSN of the next WQE to start */
    unsigned retries, rnr_retries;  /* used since the last progress */
    unsigned rd_atomics;            /* READs and atomics that have started and not completed */
    unsigned timeouts;              /* since then too; counted only for adaptive retries */
    bool started;                   /* the QP has reached RTS since its last reset */
    bool rnr_wait;                  /* `timer` is the RNR timer, and nothing is sent */
    bool gap_retried;               /* a PSN gap has caused a retry, with no progress since */
    struct timer timer;             /* the local ACK timeout, or the RNR delay */
    struct timer fetch_timer;       /* armed while the fetch of `next` is delayed */

    /* Endless retries are parked while nothing changes; see completer.c. */
    uint64_t futile_retries;   /* retries since the last change */
    uint64_t changes_seen;     /* fabric->changes at the last retry */
    uint64_t parked_period_ns; /* the period of the parked retries; 0: not parked */
    uint64_t parked_at_ns;
};

/* The receiving side of a connected QP, shared by responder.c and responses.c. */
struct responder {
    uint32_t expected_psn;
    uint32_t msn;     /* how many messages it has executed */
    bool nak_sent;    /* no further sequence NAK is sent until expected_psn arrives */
    bool halted;      /* a fatal NAK is queued, so requests are ignored */
    bool got_request; /* IBV_EVENT_COMM_EST is only for the first */

    /* The message that is being received. */
    bool in_message;
    enum op message_op;
    uint64_t bytes_done;
    uint64_t addr, length; /* from the RETH of its first packet, as is `rkey` */
    uint32_t rkey;
    struct wqe *receive; /* the WQE that it has consumed, or NULL */

    TAILQ_HEAD(, response) responses;     /* waiting for the port, in order */
    unsigned rd_atomics;                  /* those of them that count against max_dest_rd_atomic */
    struct atomic_result *atomic_results; /* a ring of the latest, for duplicate requests */
    unsigned atomic_count;
    struct late_write *late_write; /* the request that it is in the middle of, or NULL */
};

/* The CQEs of one work queue that jitter has deferred, and those that wait behind them. */
struct deferred_cqes {
    TAILQ_HEAD(, pending_cqe) entries;
    struct timer timer;
    struct qp *qp;
    bool overran; /* one of them found the CQ full, which the timer is to report */
};

struct qp {
    struct nic *nic;
    struct pd *pd;
    void *owner;
    uint32_t qpn;
    uint32_t ordinal; /* counts a host's QPs from 1, in order of creation */
    enum ibv_qp_type type;
    bool signal_all;
    struct cq *send_cq, *recv_cq;
    struct srq *srq;
    struct ibv_qp_attr attr;
    struct path path;         /* attr.ah_attr, resolved */
    struct cm_id *connection; /* iWARP only */
    struct wqe_list receives;
    uint32_t sends_posted, sends_done, receives_done; /* since the last reset */
    struct requester requester;
    struct responder responder;
    struct deferred_cqes deferred[2]; /* indexed by cqe.receive */
    /* These give the `jitter` hook its index. A reset keeps them, so no choice's name repeats. */
    uint64_t sends_before_reset, receives_before_reset, placements, notifications;
    uint64_t reads_served, atomics_served, writes_served;
    struct page_waits {              /* see paging.c */
        uint64_t count, until_ns[2]; /* the second is for outgoing WRs, then incoming ones */
    } page_waits;
    bool moved_to_error;       /* by ibv_modify_qp(3), and not by a failure */
    unsigned bound_mws;        /* the type 2 MWs that it has bound */
    unsigned attachments;      /* to multicast groups */
    struct port *scheduled_on; /* the port whose `senders` it is on, or NULL */
    TAILQ_ENTRY(qp) on_nic, on_port, on_parked;
};

struct qp_init_attr {
    struct pd *pd;
    struct cq *send_cq, *recv_cq;
    struct srq *srq;
    enum ibv_qp_type type;
    struct ibv_qp_cap cap;
    bool signal_all;
    uint64_t send_ops; /* of ibv_create_qp_ex(3), or 0 */
};

/* How many entries the device gives to a queue that asks for `wanted`. */
uint32_t queue_size(const struct nic *nic, uint32_t wanted);

int cq_create(struct nic *nic, uint32_t wanted, struct cq **cq);
int cq_resize(struct cq *cq, uint32_t wanted, uint64_t unpolled);
int cq_destroy(struct cq *cq);
void cq_arm(struct cq *cq, bool solicited_only);
void cq_notify(struct cq *cq); /* raises a completion event now, and disarms the CQ */

int srq_create(struct pd *pd, const struct ibv_srq_attr *attr, struct srq **srq);
int srq_modify(struct srq *srq, const struct ibv_srq_attr *attr, unsigned mask);
int srq_destroy(struct srq *srq);

int qp_create(const struct qp_init_attr *init, struct qp **qp);
int qp_modify(struct qp *qp, const struct ibv_qp_attr *attr, unsigned mask);
int qp_destroy(struct qp *qp);
struct port *qp_port(const struct qp *qp); /* the first, until the QP has been given one */

/* How long the requester next waits for a response, with this `timeout`, which is not 0. */
uint64_t qp_next_wait_ns(const struct qp *qp, unsigned code);
bool qp_retried_quickly(const struct qp *qp); /* its last timeout was a ConnectX's short one */

/* Multicast groups, for UD QPs. */
int qp_attach(struct qp *qp, const struct in6_addr *group, uint16_t lid);
int qp_detach(struct qp *qp, const struct in6_addr *group);
void qp_detach_all(struct qp *qp);

/* `wr` and `faults` are copied. `ah` and `faults` may be NULL. */
void qp_post_send(struct qp *qp, const struct wr_desc *wr, const struct ah *ah,
                  const struct wr_faults *faults);
void qp_post_receive(struct qp *qp, const struct wr_desc *wr, const struct wr_faults *faults);
void srq_post(struct srq *srq, const struct wr_desc *wr, const struct wr_faults *faults);

#endif
