/*
 * The fabric's internal interface: what its files call in each other.
 *
 * A `why` is a static string that explains a failure to the user. It goes into an event, and so
 * into the digest. Anything that completes a WR may overrun the CQ and so fail the QP, which frees
 * all its WQEs: check the QP's state again afterwards.
 */
#ifndef SIM_FABRIC_TRANSPORT_H
#define SIM_FABRIC_TRANSPORT_H

#include "sim/fabric/packet.h"
#include "sim/fabric/qp.h"
#include "traces/opcodes.h"

_Static_assert(IBV_QPS_RESET < IBV_QPS_INIT && IBV_QPS_INIT < IBV_QPS_RTR &&
                   IBV_QPS_RTR < IBV_QPS_RTS && IBV_QPS_RTS < IBV_QPS_SQD &&
                   IBV_QPS_SQD < IBV_QPS_SQE && IBV_QPS_SQE < IBV_QPS_ERR,
               "QP states are compared by their order");

enum {
    MAX_RETRY_COUNT = 7, /* retry_cnt and rnr_retry have 3 bits */
    MAX_TIMER_CODE = 31, /* timeout and min_rnr_timer have 5 */
};

/*
 * A WR whose Q_Key has this bit is sent with the QP's own Q_Key instead. Only a privileged program
 * may give a QP such a key.
 */
#define CONTROLLED_QKEY 0x80000000U

/* The local ACK timeout is 4.096 us times 2 to the power of its code; see ibv_modify_qp(3). */
static inline uint64_t ack_timeout_ns(unsigned code)
{
    return UINT64_C(4096) << code;
}

static inline const struct quirks *quirks_of(const struct qp *qp)
{
    return &qp->nic->setup->quirks;
}

static inline uint64_t jitter_ns(const struct qp *qp, enum jitter what, uint64_t index,
                                 uint32_t variant)
{
    const struct fabric *fabric = fabric_of(qp->nic);

    return fabric->has_jitter ? fabric->hooks->jitter(qp, what, index, variant) : 0;
}

/* packet.c. A packet is released with free(). Its payload starts uninitialised. */
struct packet *packet_create(const struct path *path, enum packet_kind kind, uint32_t length);
struct packet *packet_from_qp(const struct qp *qp, enum packet_kind kind, uint32_t psn,
                              uint32_t length);
struct packet *packet_copy(const struct packet *packet);
bool packet_fits_mtu(const struct packet *packet, uint32_t mtu);
void packet_skip(struct packet *packet, uint32_t count); /* drops the burst's first packets */
void packet_record(const struct packet *packet);
void packet_record_arrival(const struct packet *packet, const struct nic *nic);
void packet_record_loss(const struct packet *packet, const char *why);

/* wire.c */
void wire_send(struct packet *packet); /* sends it ahead of the port's waiting QPs, and frees it */
uint32_t packets_per_burst(const struct qp *qp);
void port_schedule_qp(struct qp *qp, uint64_t delay_ns); /* the QP may have something to send */
void port_unschedule_qp(struct qp *qp);
void port_transmit(struct timer *timer);

/* qp.c */
uint32_t qp_mtu(const struct qp *qp);
uint16_t qp_pkey(const struct qp *qp);
void qp_async(struct qp *qp, enum ibv_event_type type);
void qp_fail(struct qp *qp, const char *why); /* enters ERR; with NULL, no qp_failed is recorded */
void qp_fail_sending(struct qp *qp, const char *why); /* enters SQE if the QP has that state */
void qp_reset(struct qp *qp);
struct wqe *wqe_create(const struct wr_desc *wr, const struct wr_faults *faults);
void wqe_free(struct wqe *wqe);

/* qp_sizes.c. `ordinal` is the new QP's. */
int qp_check_sizes(const struct host_setup *setup, const struct qp_init_attr *init);
struct ibv_qp_cap qp_granted_sizes(const struct nic *nic, const struct qp_init_attr *init,
                                   uint32_t ordinal);

/* ack_timeout.c */
bool qp_count_timeout(struct qp *qp, unsigned code); /* false: no retry is left */

/* srq.c */
const struct pd *qp_receive_pd(const struct qp *qp); /* that the keys of its receives belong to */
struct wqe *qp_take_receive(struct qp *qp); /* from its SRQ if it has one; NULL if none is posted */

/* cq.c */
struct pending_cqe {
    TAILQ_ENTRY(pending_cqe) link;
    struct cqe entry;
    bool solicited;
    uint64_t due_ns; /* the end of an injected delay, or 0 */
};

static inline struct cq *qp_cq(const struct qp *qp, bool receive)
{
    return receive ? qp->recv_cq : qp->send_cq;
}

bool cq_post(const struct pending_cqe *cqe); /* false: the caller must call cq_overrun() */
void cq_overrun(struct cq *cq, struct qp *qp);
void qp_flush_deferred_cqes(struct qp *qp, bool receive);
void qp_drop_pending_cqes(struct qp *qp);

/* completion.c. The first two free the WQE, which must be off its queue. */
void complete_send(struct qp *qp, struct wqe *wqe, enum ibv_wc_status status);
/* `wc` has the status and, on success, the rest. Returns false if the CQ overran. */
bool complete_receive(struct qp *qp, struct wqe *wqe, struct ibv_wc wc, bool solicited);
struct ibv_wc receive_wc(const struct qp *qp, const struct packet *packet, uint64_t length);

/* A fault to inject into a message's data. */
struct data_fault {
    const struct rule *rule; /* NULL: none */
    uint64_t offset;         /* of the bytes at hand, in the message */
    uint64_t total;          /* the message's length */
};

/* dma.c. The first three return NULL, or why the WR's SGEs do not allow the access. */
const char *dma_check(const struct pd *pd, const struct wr_desc *wr, unsigned access);
const char *dma_gather(const struct pd *pd, const struct wr_desc *wr, uint64_t offset,
                       uint8_t *bytes, size_t length);
const char *dma_scatter(const struct pd *pd, const struct wr_desc *wr, uint64_t offset,
                        const uint8_t *bytes, size_t length, struct data_fault fault);
/* Whether the WR's data still has the hash taken at the post. `first_bytes` is its first burst. */
bool dma_is_as_posted(const struct pd *pd, const struct wr_desc *wr, const uint8_t *first_bytes,
                      size_t length);
void dma_place(struct mr_range range, const uint8_t *bytes, size_t length, struct data_fault fault);

/* deferred_dma.c */
void deferred_dma_write(struct qp *qp, struct mr_range range, const uint8_t *bytes, size_t length);
void deferred_dma_flush(struct node *node);
void deferred_dma_flush_mr(const struct mr *mr); /* flushes all, if any write is to this MR */

/* inject.c. The first three return the rule that matched the WR, or NULL. */
const struct rule *wqe_fault(const struct wqe *wqe /* or NULL */, enum fault fault);
const struct rule *wqe_data_fault(const struct wqe *wqe);
const struct rule *wqe_failure_fault(const struct wqe *wqe /* or NULL */,
                                     enum ibv_wc_status *status);
bool wqe_must_fail_with(const struct wqe *wqe /* or NULL */, enum ibv_wc_status status);
void wqe_fault_fired(const struct qp *qp, const struct wqe *wqe, const struct rule *rule);
void packet_fault_fired(const struct packet *packet);
void inject_data_fault(struct mr_range range, const uint8_t *bytes, size_t length,
                       struct data_fault fault);

/* requester.c */
void requester_start(struct qp *qp); /* takes its first PSN from attr.sq_psn */
void fetch_timer_fire(struct timer *timer);
struct packet *requester_next(struct qp *qp);     /* NULL if it can send nothing now */
void requester_seek(struct qp *qp, uint32_t psn); /* makes this the next PSN to send */
void requester_retire(struct qp *qp); /* completes the WQEs at the head that are done or failed */
void requester_check_drained(struct qp *qp);

/* completer.c */
void completer_receive(struct qp *qp, struct packet *packet);
void retry_timer_fire(struct timer *timer);
void retry_timer_update(struct qp *qp, bool restart); /* it runs while packets await a response */
void retry_timer_stop(struct qp *qp);

/* responder.c */
void responder_receive(struct qp *qp, struct packet *packet);

/* responses.c */
void respond_ack_or_nak(struct qp *qp, enum packet_kind kind, uint32_t psn, unsigned syndrome);
void respond_fatal_nak(struct qp *qp, uint32_t psn, enum nak nak, const char *why);
void respond_read(struct qp *qp, const struct packet *request, bool duplicate);
void respond_atomic(struct qp *qp, uint32_t psn, uint64_t original);
void respond_duplicate_atomic(struct qp *qp, uint32_t psn);
struct packet *responses_next(struct qp *qp); /* NULL if none is queued */
void responses_drop(struct qp *qp);

/* datagram.c */
void datagram_receive(struct qp *qp, const struct packet *packet);

/* multicast.c */
void multicast_deliver(const struct packet *packet);

#endif
