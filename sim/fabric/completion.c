/* Completing a WR: what goes into its CQE, and the faults that are injected at that moment. */
#include "sim/fabric/transport.h"

/* Fills the fields that ibv_poll_cq(3) calls undefined, so that a program that reads them fails. */
#define JUNK 0x5a5a5a5aU
/* It lacks the IBV_WC_RECV bit, so a program that tests that bit takes a failed receive for a send.
 */
#define JUNK_OPCODE ((enum ibv_wc_opcode)(JUNK & (IBV_WC_RECV - 1)))

enum {
    FLUSHED_BY_PROGRAM = 0xf5,   /* a ConnectX's syndrome, after ibv_modify_qp(3) to ERR */
    KERNEL_WC_WITH_INV = 1 << 2, /* rxe passes it on; libibverbs calls it IBV_WC_IP_CSUM_OK */
};

/* Returns the rule, if one injects this fault into the WR, and reports that it has fired. */
static const struct rule *fire_fault(const struct qp *qp, const struct wqe *wqe, enum fault fault)
{
    const struct rule *rule = wqe_fault(wqe, fault);

    if (rule)
        wqe_fault_fired(qp, wqe, rule);
    return rule;
}

/* Adds the fields that are valid whatever the status. */
static struct cqe make_cqe(struct qp *qp, const struct wqe *wqe, struct ibv_wc wc, bool receive)
{
    const uint8_t *vendor_errors = qp->nic->setup->vendor_errors;

    wc.wr_id = wqe->wr.wr_id;
    wc.qp_num = qp->qpn;
    wc.vendor_err = vendor_errors ? vendor_errors[wc.status] : 0;
    if (wc.status == IBV_WC_WR_FLUSH_ERR && qp->moved_to_error && quirks_of(qp)->mlx5_provider)
        wc.vendor_err = FLUSHED_BY_PROGRAM;
    if (wc.status != IBV_WC_SUCCESS && !quirks_of(qp)->fills_all_wc_fields) {
        wc.opcode = JUNK_OPCODE;
        wc.byte_len = wc.imm_data = wc.src_qp = JUNK;
    }
    return (struct cqe){.qp = qp,
                        .wc = wc,
                        .receive = receive,
                        .freed = receive ? qp->receives_done : qp->sends_done,
                        .serial = wqe->wr.serial};
}

/* Returns false on an overrun. */
static bool generate_cqe(struct qp *qp, const struct wqe *wqe, struct ibv_wc wc, bool receive,
                         bool solicited)
{
    struct pending_cqe cqe = {.entry = make_cqe(qp, wqe, wc, receive), .solicited = solicited};
    enum ibv_wc_status injected;
    const struct rule *rule = wqe_failure_fault(wqe, &injected);

    if (rule && injected == wc.status)
        wqe_fault_fired(qp, wqe, rule);
    if (wqe->status)
        nic_record(qp->nic,
                   EVENT(work_failed, wqe->why, .qpn = qp->qpn, .receive = receive,
                         .index = receive && qp->srq ? 0 : cqe.entry.freed, .wr_id = wqe->wr.wr_id,
                         .status = wqe->status, .serial = wqe->wr.serial));
    if (fire_fault(qp, wqe, FAULT_DROP_COMPLETION))
        return true;
    if (fire_fault(qp, wqe, FAULT_CQ_OVERRUN))
        return false;
    if ((rule = fire_fault(qp, wqe, FAULT_DELAY_COMPLETION)))
        cqe.due_ns = fabric_of(qp->nic)->timeline->now_ns + rule->for_ns;
    return cq_post(&cqe) && (!fire_fault(qp, wqe, FAULT_DUPLICATE_COMPLETION) || cq_post(&cqe));
}

/* An overrun is reported last, because it flushes the WQEs that follow this one. */
static bool release_wqe(struct qp *qp, struct wqe *wqe, struct cq *cq, bool posted)
{
    wqe_free(wqe);
    fabric_of(qp->nic)->hooks->qp_changed(qp);
    if (!posted)
        cq_overrun(cq, qp);
    return posted;
}

static struct ibv_wc send_wc(const struct qp *qp, const struct wr_desc *wr)
{
    struct ibv_wc wc = {.opcode = opcode_info(wr->opcode)->completion};

    /* A bind's length is that of the MW, and not of a transfer. */
    wc.byte_len = wc.opcode == IBV_WC_BIND_MW ? 0 : (uint32_t)wr->length;
    if (quirks_of(qp)->fills_all_wc_fields || quirks_of(qp)->mlx5_provider) {
        wc.wc_flags = opcode_has(wr->opcode, OPCODE_IMMEDIATE) ? IBV_WC_WITH_IMM : 0;
    } else {
        wc.imm_data = wc.src_qp = JUNK;
        wc.byte_len = opcode_has(wr->opcode, OPCODE_RD_ATOMIC) ? wc.byte_len : JUNK;
    }
    return wc;
}

void complete_send(struct qp *qp, struct wqe *wqe, enum ibv_wc_status status)
{
    struct ibv_wc wc = send_wc(qp, &wqe->wr);
    bool signaled = status != IBV_WC_SUCCESS || qp->signal_all || wqe->wr.flags & IBV_SEND_SIGNALED;

    wc.status = status;
    qp->sends_done++;
    assert(qp->sends_done == wqe->index); /* sends complete in order */
    release_wqe(qp, wqe, qp->send_cq, !signaled || generate_cqe(qp, wqe, wc, false, false));
}

struct ibv_wc receive_wc(const struct qp *qp, const struct packet *packet, uint64_t length)
{
    bool no_junk = quirks_of(qp)->fills_all_wc_fields;
    struct ibv_wc wc = {
        .opcode = opcode_op(packet->opcode) == OP_WRITE ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV,
        .byte_len = (uint32_t)length,
        .imm_data = no_junk ? 0 : JUNK,
        .src_qp = qp->type == IBV_QPT_UD || quirks_of(qp)->mlx5_provider ? packet->source_qpn
                                                                         : (no_junk ? 0 : JUNK),
        .wc_flags = no_junk || (qp->type == IBV_QPT_UD && packet->path.global) ? IBV_WC_GRH : 0,
        .pkey_index = qp->attr.pkey_index,
        .slid = packet->path.from->lid,
        .sl = packet->path.sl,
    };

    assert(opcode_has(packet->opcode, OPCODE_CONSUMES_RECV));
    if (opcode_has(packet->opcode, OPCODE_IMMEDIATE)) {
        wc.imm_data = packet->immediate;
        wc.wc_flags |= IBV_WC_WITH_IMM;
    } else if (opcode_has(packet->opcode, OPCODE_INVALIDATES)) {
        wc.invalidated_rkey = packet->immediate;
        wc.wc_flags |= quirks_of(qp)->hides_invalidation ? KERNEL_WC_WITH_INV : IBV_WC_WITH_INV;
    }
    return wc;
}

bool complete_receive(struct qp *qp, struct wqe *wqe, struct ibv_wc wc, bool solicited)
{
    if (wc.status != IBV_WC_SUCCESS)
        wc.opcode = IBV_WC_RECV;
    /* A flush is no failure of this WR, so it gives no work_failed event. */
    wqe->status = wc.status == IBV_WC_WR_FLUSH_ERR ? IBV_WC_SUCCESS : wc.status;
    qp->receives_done++;
    return release_wqe(qp, wqe, qp->recv_cq, generate_cqe(qp, wqe, wc, true, solicited));
}
