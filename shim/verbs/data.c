/* Posting and polling. These have no symbols: programs jump through the context's table. */
#include "shim/device/work.h"
#include "shim/sim/datapath/datapath.h"
#include "shim/sim/process/process.h"
#include "shim/verbs/verbs.h"

enum { MOST_SGES = 256, LONG_WAIT_POLLS = 1 << 16 };

static THREAD_LOCAL uint64_t empty_polls; /* since this thread's last completion */

/* A list's total length, with the address and key of its first entry. */
struct extent {
    uint64_t length, addr, lkey;
};

static struct extent extent_of(const struct ibv_sge *sges, int count, int error)
{
    struct extent extent = {0};

    /* A refused request may claim more entries than it has. */
    count = MIN(count, error ? 1 : MOST_SGES);
    extent.length = sge_list_length(sges, count);
    if (count > 0) {
        extent.addr = sges[0].addr;
        extent.lkey = sges[0].lkey;
    }
    return extent;
}

static void record_post(struct event *event, const struct ibv_sge *sges, int count)
{
    if (event->fields[0]) {
        record_once(event);
        return;
    }
    for (int i = 0; count > 1 && i < MIN(count, MOST_SGES); i++)
        RECORD(sge, NULL, .addr = sges[i].addr, .length = sges[i].length, .lkey = sges[i].lkey);
    record(event);
}

static uint64_t extra_sges(int count)
{
    return count ? (uint32_t)count - 1 : 0;
}

static void record_send(const struct ibv_qp *qp, const struct ibv_send_wr *wr, int error)
{
    struct extent extent = extent_of(wr->sg_list, wr->num_sge, error);
    enum op op = opcode_op(wr->opcode);
    bool remote = op == OP_WRITE || op == OP_READ || op == OP_ATOMIC;
    bool copied = wr->send_flags & IBV_SEND_INLINE && (op == OP_SEND || op == OP_WRITE);
    bool has_word = wr->opcode != IBV_WR_SEND && wr->opcode != IBV_WR_RDMA_WRITE &&
                    (op == OP_SEND || wr->opcode == IBV_WR_RDMA_WRITE_WITH_IMM ||
                     wr->opcode == IBV_WR_LOCAL_INV);
    bool datagram = qp->qp_type == IBV_QPT_UD && wr->wr.ud.ah && !error;
    uint64_t rkey = op == OP_ATOMIC ? wr->wr.atomic.rkey : (remote ? wr->wr.rdma.rkey : 0);

    record_post(EVENT(ibv_post_send, NULL, .error = (uint64_t)error, .qpn = qp->qp_num,
                      .wr_id = wr->wr_id, .opcode = wr->opcode, .flags = wr->send_flags,
                      .length = extent.length, .addr = extent.addr,
                      .lkey = copied ? 0 : extent.lkey,
                      .remote_addr = remote ? wr->wr.rdma.remote_addr : 0,
                      .rkey = wr->opcode == IBV_WR_BIND_MW ? wr->bind_mw.rkey : rkey,
                      .extra_sges = extra_sges(wr->num_sge), .imm = has_word ? wr->imm_data : 0,
                      .ah = datagram ? wr->wr.ud.ah->handle : 0,
                      .remote_qpn = datagram ? wr->wr.ud.remote_qpn : 0,
                      .qkey = datagram ? wr->wr.ud.remote_qkey : 0),
                wr->sg_list, copied ? 0 : wr->num_sge);
}

/* After an error with no request named, none was taken. */
void record_sends(const struct ibv_qp *qp, const struct ibv_send_wr *list,
                  const struct ibv_send_wr *bad, int error)
{
    on(qp->context);
    for (const struct ibv_send_wr *wr = list; wr; wr = wr->next) {
        bool refused = error && (wr == bad || !bad);

        record_send(qp, wr, refused ? error : 0);
        if (refused)
            break;
    }
}

/* With rules about, requests go to the device one at a time, and as copies. */
static bool goes_singly(const void *list, const void *bad)
{
    return list && bad && (simulated ? shared->may_fail[current.call] : real.rule_count != 0);
}

int send_error(const struct ibv_qp *qp, const struct ibv_send_wr *wr)
{
    return injected_error(
        (struct match_context){.qp = notes_of(qp)->ordinal,
                               .op = opcode_op(wr->opcode),
                               .size = extent_of(wr->sg_list, wr->num_sge, 0).length},
        qp->qp_num);
}

static int post_singly(struct ibv_qp *qp, struct ibv_send_wr *list, struct ibv_send_wr **bad)
{
    for (struct ibv_send_wr *wr = list; wr; wr = wr->next) {
        struct ibv_send_wr copy = *wr, *refused = &copy;
        int error = send_error(qp, wr);
        struct struck *struck =
            !error && real.strikes_work ? strike_send(qp, notes_of(qp), &copy, true) : NULL;

        copy.next = NULL;
        if (error || (error = device_of(qp->context)->ops.post_send(qp, &copy, &refused))) {
            struck_cancel(struck);
            *bad = refused ? wr : NULL;
            return error;
        }
    }
    return 0;
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *list, struct ibv_send_wr **bad)
{
    ENTER(ibv_post_send);
    int error = (goes_singly(list, bad) ? post_singly
                                        : device_of(qp->context)->ops.post_send)(qp, list, bad);

    record_sends(qp, list, error && list && bad ? *bad : NULL, error);
    return error;
}

/* One of the two is NULL. */
static int give_receives(struct ibv_qp *qp, struct ibv_srq *srq, struct ibv_recv_wr *list,
                         struct ibv_recv_wr **bad)
{
    return qp ? device_of(qp->context)->ops.post_recv(qp, list, bad)
              : device_of(srq->context)->ops.post_srq_recv(srq, list, bad);
}

static int give_receives_singly(struct ibv_qp *qp, struct ibv_srq *srq, struct ibv_recv_wr *list,
                                struct ibv_recv_wr **bad)
{
    for (struct ibv_recv_wr *wr = list; wr; wr = wr->next) {
        struct match_context subject = {.qp = qp ? notes_of(qp)->ordinal : 0,
                                        .call = current.call,
                                        .op = OP_RECV,
                                        .size = extent_of(wr->sg_list, wr->num_sge, 0).length};
        struct ibv_recv_wr copy = *wr, *refused = &copy;
        int error = injected_error(subject, qp ? qp->qp_num : 0);
        struct struck *struck = NULL;

        if (!error && real.strikes_work)
            struck = qp ? strike_receive(qp, qp->pd, subject, qp->qp_type == IBV_QPT_UD, &copy)
                        : strike_receive(srq, srq->pd, subject, false, &copy);
        copy.next = NULL;
        if (error || (error = give_receives(qp, srq, &copy, &refused))) {
            struck_cancel(struck);
            *bad = refused ? wr : NULL;
            return error;
        }
    }
    return 0;
}

static int post_receives(struct ibv_qp *qp, struct ibv_srq *srq, uint32_t queue,
                         struct ibv_recv_wr *list, struct ibv_recv_wr **bad)
{
    int error = (goes_singly(list, bad) ? give_receives_singly : give_receives)(qp, srq, list, bad);

    on(qp ? qp->context : srq->context);
    for (const struct ibv_recv_wr *wr = list; wr; wr = wr->next) {
        int own = error && (!bad || !*bad || wr == *bad) ? error : 0;
        struct extent extent = extent_of(wr->sg_list, wr->num_sge, own);
        struct event *event =
            EVENT(ibv_post_recv, NULL, .error = (uint64_t)own, .qpn = queue, .wr_id = wr->wr_id,
                  .length = extent.length, .addr = extent.addr, .lkey = extent.lkey,
                  .extra_sges = extra_sges(wr->num_sge));

        event->kind = current.call;
        record_post(event, wr->sg_list, wr->num_sge);
        if (own)
            break;
    }
    return error;
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *list, struct ibv_recv_wr **bad)
{
    ENTER(ibv_post_recv);
    return post_receives(qp, NULL, qp->qp_num, list, bad);
}

static int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *list, struct ibv_recv_wr **bad)
{
    ENTER(ibv_post_srq_recv);
    return post_receives(NULL, srq, srq->handle, list, bad);
}

void record_completion(const struct ibv_cq *cq, const struct ibv_wc *wc)
{
    bool good = wc->status == IBV_WC_SUCCESS;
    bool sized = good && (wc->opcode & IBV_WC_RECV || wc->opcode == IBV_WC_RDMA_READ ||
                          wc->opcode == IBV_WC_COMP_SWAP || wc->opcode == IBV_WC_FETCH_ADD);

    on(cq->context);
    RECORD(ibv_poll_cq, NULL, .cq = cq->handle, .qpn = wc->qp_num, .wr_id = wc->wr_id,
           .status = wc->status, .vendor_err = good ? 0 : wc->vendor_err,
           .opcode = good ? wc->opcode : UNKNOWN_OPCODE, .length = sized ? wc->byte_len : 0,
           .imm = good && wc->opcode & IBV_WC_RECV && wc->wc_flags & IBV_WC_WITH_IMM ? wc->imm_data
                                                                                     : 0,
           .empty_polls = empty_polls);
    empty_polls = 0;
}

void count_empty_poll(const struct ibv_cq *cq)
{
    if (++empty_polls == 1 && real.under_backend)
        real.state->polled = true;
    if (empty_polls == LONG_WAIT_POLLS) {
        on(cq->context);
        record_begun(cq->handle);
    }
}

static int record_poll(const struct ibv_cq *cq, int count, const struct ibv_wc *wcs)
{
    if (!count)
        count_empty_poll(cq);
    for (int i = 0; i < count; i++)
        record_completion(cq, &wcs[i]);
    return count;
}

int poll_wrapped(struct ibv_cq *cq, int wanted, struct ibv_wc *wcs)
{
    int (*poll)(struct ibv_cq *, int, struct ibv_wc *) = device_of(cq->context)->ops.poll_cq;
    int error = (simulated ? shared->may_fail[EVENT_ibv_poll_cq] : real.rule_count != 0)
                    ? injected_call_error()
                    : 0;

    if (error)
        return -error;
    return record_poll(
        cq, real.strikes_work ? poll_with_faults(cq, wanted, wcs, poll) : poll(cq, wanted, wcs),
        wcs);
}

static bool needs_only_counting(void)
{
    return empty_polls && empty_polls != LONG_WAIT_POLLS - 1;
}

static int poll_cq(struct ibv_cq *cq, int wanted, struct ibv_wc *wcs)
{
    if (simulated && needs_only_counting() && !shared->may_fail[EVENT_ibv_poll_cq] &&
        datapath_poll_in_vain(cq)) {
        empty_polls++;
        return 0;
    }
    ENTER(ibv_poll_cq);
    return poll_wrapped(cq, wanted, wcs);
}

/* On a real device with no rules. */
static int poll_cq_unstruck(struct ibv_cq *cq, int wanted, struct ibv_wc *wcs)
{
    int count = device_of(cq->context)->ops.poll_cq(cq, wanted, wcs);

    if (!count && needs_only_counting()) {
        empty_polls++;
        return 0;
    }
    ENTER(ibv_poll_cq);
    return record_poll(cq, count, wcs);
}

void wrap_data_path(struct ibv_context *context)
{
    context->ops.post_send = post_send;
    context->ops.post_recv = post_recv;
    context->ops.post_srq_recv = post_srq_recv;
    context->ops.poll_cq = simulated || real.rule_count ? poll_cq : poll_cq_unstruck;
}
