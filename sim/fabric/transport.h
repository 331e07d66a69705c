/* What the parts of the fabric share among themselves: packets, and each other's entry points. */
#ifndef SIM_FABRIC_TRANSPORT_H
#define SIM_FABRIC_TRANSPORT_H

#include "sim/fabric/qp.h"

enum packet_kind {
    PACKET_REQUEST,
    PACKET_READ_RESPONSE,
    PACKET_ATOMIC_ACK,
    PACKET_ACK,
    PACKET_RNR_NAK,
    PACKET_NAK,
    PACKET_CM,
};

enum nak { NAK_SEQUENCE, NAK_INVALID_REQUEST, NAK_REMOTE_ACCESS, NAK_REMOTE_OPERATION };

/*
 * A train: `count` consecutive packets of one message, which travel and are copied as one.
 * All but the last packet of a message carry `mtu` bytes.
 */
struct packet {
    struct timer arrival;
    struct path path;
    enum packet_kind kind;
    enum ibv_qp_type service;
    enum ibv_wr_opcode opcode; /* of a request */
    uint32_t source_qpn, dest_qpn, psn, count, mtu;
    uint16_t pkey;
    bool first, last, solicited;
    bool parting;      /* an acknowledgement from a QP that is going */
    unsigned syndrome; /* a NAK's code, or an RNR NAK's timer */
    uint32_t qkey, immediate, rkey;
    uint64_t addr, total; /* of the whole write or read */
    uint64_t compare_add, swap;
    /* Injected faults ride along with the request that they struck. */
    bool doomed;
    enum ibv_wc_status refusal; /* the responder is to bring this status about */
    const struct rule *data_fault;
    uint64_t wr_id, serial;
    uint32_t length;
    uint8_t *data;
    uint8_t payload[];
};

enum { PSN_MASK = 0xffffff, MULTICAST_QPN = 0xffffff, GRH_BYTES = 40, ATOMIC_BYTES = 8 };

static inline uint32_t psn_add(uint32_t psn, uint32_t count)
{
    return (psn + count) & PSN_MASK;
}

/* How far `a` is ahead of `b`; negative if behind. */
static inline int32_t psn_ahead(uint32_t a, uint32_t b)
{
    return (int32_t)((a - b) << 8) / 256;
}

static inline uint32_t packets_for(uint64_t bytes, uint32_t mtu)
{
    return (uint32_t)MAX(1, (bytes + mtu - 1) / mtu);
}

static inline bool is_fetch(enum ibv_wr_opcode opcode)
{
    return opcode_op(opcode) == OP_READ || opcode_op(opcode) == OP_ATOMIC;
}

static inline bool has_immediate(enum ibv_wr_opcode opcode)
{
    return opcode == IBV_WR_SEND_WITH_IMM || opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

static inline const struct quirks *quirks_of(const struct qp *qp)
{
    return &qp->nic->setup->quirks;
}

static inline uint64_t leeway(const struct qp *qp, enum leeway what, uint64_t index, uint32_t sort)
{
    const struct fabric *fabric = fabric_of(qp->nic);

    return fabric->varies ? fabric->hooks->leeway(qp, what, index, sort) : 0;
}

/* lag.c */
void lag_place(struct qp *qp, struct span span, const uint8_t *bytes, size_t length);
void lag_land_bytes(struct node *node);
void lag_land_within(const struct region *region); /* all, if any is for this region */

/* wire.c */
struct packet *packet_create(const struct path *path, enum packet_kind kind, uint32_t length);
struct packet *packet_from(const struct qp *qp, enum packet_kind kind, uint32_t psn,
                           uint32_t length);
bool packet_fits_mtu(const struct packet *packet, uint32_t mtu);
void packet_skip(struct packet *packet, uint32_t count);        /* drops its first packets */
void packet_lose(const struct packet *packet, const char *why); /* only records it */
void wire_send(struct packet *packet); /* at once, and frees it when it has arrived */
uint32_t train_packets(const struct qp *qp);
void port_wake(struct qp *qp, uint64_t delay_ns); /* the QP may have something to send */
void port_forget(struct qp *qp);
void port_transmit(struct timer *timer);

/* qp.c */
uint32_t qp_mtu(const struct qp *qp);
struct port *qp_port(const struct qp *qp);
uint16_t qp_pkey(const struct qp *qp);
void qp_async(struct qp *qp, enum ibv_event_type type);
void qp_fail(struct qp *qp, const char *why); /* NULL: it was asked for */
void qp_fail_sending(struct qp *qp, const char *why);
void qp_reset(struct qp *qp);
struct wqe *wqe_create(const struct wr_desc *work, const struct wr_faults *effects);
void wqe_free(struct wqe *wqe);

/* srq.c */
struct wqe *qp_take_receive(struct qp *qp);

/* cq.c: both free the request. A receive's `wc` has its status and, on success, the rest. */
void complete_send(struct qp *qp, struct wqe *wqe, enum ibv_wc_status status);
bool complete_receive(struct qp *qp, struct wqe *wqe, struct ibv_wc wc, bool solicited);

void cq_forget_held(struct cq *cq, const struct qp *qp);
void cq_show_late(struct qp *qp, bool receive);
void cq_forget_late(struct qp *qp);

/* A rule that spoils a message, or NULL; and where in that message the bytes at hand begin. */
struct spoil {
    const struct rule *rule;
    uint64_t offset, total;
};

/* dma.c: these return NULL, or why the request's keys do not allow it. */
const char *dma_check(const struct pd *pd, const struct wr_desc *work, unsigned access);
const char *dma_gather(const struct pd *pd, const struct wr_desc *work, uint64_t offset,
                       uint8_t *bytes, size_t length);
const char *dma_scatter(const struct pd *pd, const struct wr_desc *work, uint64_t offset,
                        const uint8_t *bytes, size_t length, struct spoil spoil);
bool dma_is_as_posted(const struct pd *pd, const struct wr_desc *work, const uint8_t *first_bytes,
                      size_t length);
void dma_place(struct span span, const uint8_t *bytes, size_t length, struct spoil spoil);

/* inject.c */
const struct rule *struck_by(const struct wqe *wqe, enum fault fault);
const struct rule *spoiler_of(const struct wqe *wqe);
void fault_fired(const struct qp *qp, const struct wqe *wqe, const struct rule *rule);
void spoiler_fired(const struct packet *packet);
void place_spoiled(struct span span, const uint8_t *bytes, size_t length, struct spoil spoil);

/* The rule that makes this request fail, or NULL; and the status that it is to end in. */
const struct rule *failure_of(const struct wqe *wqe, enum ibv_wc_status *status);
bool is_to_end_in(const struct wqe *wqe, enum ibv_wc_status status);

/* requester.c */
void requester_start(struct qp *qp);
void late_read_fire(struct timer *timer);
struct packet *requester_next(struct qp *qp);
void requester_seek(struct qp *qp, uint32_t psn);
void requester_retire(struct qp *qp);
void requester_check_drained(struct qp *qp);

/* retry.c */
void retry_timer_fire(struct timer *timer);
void retry_watch(struct qp *qp, bool restart);
void retry_stop(struct qp *qp);
void requester_receive(struct qp *qp, struct packet *packet);

/* responder.c */
void responder_receive(struct qp *qp, struct packet *packet);
struct ibv_wc receive_wc(const struct qp *qp, const struct packet *packet, uint64_t length);

/* answers.c */
void answer_with(struct qp *qp, enum packet_kind kind, uint32_t psn, unsigned syndrome);
void answer_fatally(struct qp *qp, uint32_t psn, enum nak nak, const char *why);
void answer_read(struct qp *qp, const struct packet *request, bool again);
void answer_atomic(struct qp *qp, uint32_t psn, uint64_t original);
void answer_atomic_again(struct qp *qp, uint32_t psn);
struct packet *answers_next(struct qp *qp);
void answers_drop(struct qp *qp); /* but for an acknowledgement that it owes */

/* datagram.c */
void datagram_receive(struct qp *qp, const struct packet *packet);
void multicast_deliver(const struct packet *packet);

#endif
