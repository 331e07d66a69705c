/* Posting and polling. These have no symbols: programs jump through the context's table. */
#include "shim/faults/rule.h"
#include "shim/verbs/verbs.h"

enum { MOST_SGES = 256 };

/* A list's total length, with the address and key of its first entry. */
struct extent {
    uint64_t length, addr, lkey;
};

static struct extent extent_of(const struct ibv_sge *sges, int count, int error)
{
    struct extent extent = {0};

    /* A refused request may claim more entries than it has. */
    count = MIN(count, error ? 1 : MOST_SGES);
    for (int i = 0; i < count; i++)
        extent.length += sges[i].length;
    if (count > 0) {
        extent.addr = sges[0].addr;
        extent.lkey = sges[0].lkey;
    }
    return extent;
}

static void record_send(const struct ibv_qp *qp, const struct ibv_send_wr *wr, int error)
{
    struct extent extent = extent_of(wr->sg_list, wr->num_sge, error);
    enum rule_op op = rule_op_of(wr->opcode);
    bool remote = op == OP_WRITE || op == OP_READ || op == OP_ATOMIC;
    bool copied = wr->send_flags & IBV_SEND_INLINE;

    RECORD(ibv_post_send, NULL, (uint64_t)error, qp->qp_num, wr->wr_id, wr->opcode, wr->send_flags,
           extent.length, extent.addr, copied ? 0 : extent.lkey,
           remote ? wr->wr.rdma.remote_addr : 0,
           op == OP_ATOMIC ? wr->wr.atomic.rkey : (remote ? wr->wr.rdma.rkey : 0));
}

/* After an error with no request named, none was taken. */
void record_sends(const struct ibv_qp *qp, const struct ibv_send_wr *list,
                  const struct ibv_send_wr *bad, int error)
{
    for (const struct ibv_send_wr *wr = list; wr; wr = wr->next) {
        bool refused = error && (wr == bad || !bad);

        record_send(qp, wr, refused ? error : 0);
        if (refused)
            break;
    }
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *list, struct ibv_send_wr **bad)
{
    ENTER(ibv_post_send);
    int error = device_of(qp->context)->ops.post_send(qp, list, bad);

    record_sends(qp, list, error && list && bad ? *bad : NULL, error);
    return error;
}

static void record_receives(uint32_t queue, const struct ibv_recv_wr *list,
                            struct ibv_recv_wr *const *bad, int error)
{
    for (const struct ibv_recv_wr *wr = list; wr; wr = wr->next) {
        int own = error && (!bad || !*bad || wr == *bad) ? error : 0;
        struct extent extent = extent_of(wr->sg_list, wr->num_sge, own);
        struct event *event = EVENT(ibv_post_recv, NULL, (uint64_t)own, queue, wr->wr_id,
                                    extent.length, extent.addr, extent.lkey);

        event->kind = current_call;
        record(event);
        if (own)
            break;
    }
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *list, struct ibv_recv_wr **bad)
{
    ENTER(ibv_post_recv);
    int error = device_of(qp->context)->ops.post_recv(qp, list, bad);

    record_receives(qp->qp_num, list, bad, error);
    return error;
}

static int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *list, struct ibv_recv_wr **bad)
{
    ENTER(ibv_post_srq_recv);
    int error = device_of(srq->context)->ops.post_srq_recv(srq, list, bad);

    record_receives(srq->handle, list, bad, error);
    return error;
}

int poll_wrapped(struct ibv_cq *cq, int wanted, struct ibv_wc *wcs)
{
    int count = device_of(cq->context)->ops.poll_cq(cq, wanted, wcs);

    for (const struct ibv_wc *wc = wcs; wc < wcs + count; wc++) {
        bool good = wc->status == IBV_WC_SUCCESS;
        bool sized = wc->opcode & IBV_WC_RECV || wc->opcode == IBV_WC_RDMA_READ ||
                     wc->opcode == IBV_WC_COMP_SWAP || wc->opcode == IBV_WC_FETCH_ADD;

        RECORD(ibv_poll_cq, NULL, cq->handle, wc->qp_num, wc->wr_id, wc->status,
               good ? 0 : wc->vendor_err, good ? wc->opcode : UNKNOWN_OPCODE,
               good && sized ? wc->byte_len : 0);
    }
    return count;
}

static int poll_cq(struct ibv_cq *cq, int wanted, struct ibv_wc *wcs)
{
    ENTER(ibv_poll_cq);
    return poll_wrapped(cq, wanted, wcs);
}

void wrap_data_path(struct ibv_context *context)
{
    context->ops.post_send = post_send;
    context->ops.post_recv = post_recv;
    context->ops.post_srq_recv = post_srq_recv;
    context->ops.poll_cq = poll_cq;
}
