/* Posting work requests. These calls have no symbols: programs jump through the context's table. */
#include "shim/abi/queues.h"
#include "shim/verbs/wrappers.h"

/* More than any device takes. It bounds the work on a list whose count is garbage. */
enum { MAX_RECORDED_SGES = 256 };

/* An SGE list's total length, with the address and key of its first entry. */
struct sge_summary {
    uint64_t length, addr, lkey;
};

static struct sge_summary summarize(const struct ibv_sge *sges, int count, int error)
{
    struct sge_summary summary = {0};

    /* A refused WR may claim more entries than it has. */
    count = MIN(count, error ? 1 : MAX_RECORDED_SGES);
    summary.length = sge_list_length(sges, count);
    if (count > 0) {
        summary.addr = sges[0].addr;
        summary.lkey = sges[0].lkey;
    }
    return summary;
}

/* Programs retry a refused post in a loop, so it is recorded only once. */
static void record_post(struct event *event, int error, const struct ibv_sge *sges, int count)
{
    if (error) {
        record_once(event);
        return;
    }
    for (int i = 0; count > 1 && i < MIN(count, MAX_RECORDED_SGES); i++)
        RECORD(sge, NULL, .addr = sges[i].addr, .length = sges[i].length, .lkey = sges[i].lkey);
    record(event);
}

static uint64_t extra_sges(int count)
{
    return count ? (uint32_t)count - 1 : 0;
}

/* Members that the opcode does not use may be uninitialised, and must not reach the digest. */
static void record_send(const struct ibv_qp *qp, const struct ibv_send_wr *wr, int error,
                        uint64_t serial)
{
    struct sge_summary data = summarize(wr->sg_list, wr->num_sge, error);
    const struct opcode_info *info = opcode_info(wr->opcode);
    bool remote = info->flags & OPCODE_REMOTE;
    bool is_inline = wr->send_flags & IBV_SEND_INLINE && info->flags & OPCODE_OUTGOING;
    bool has_imm_or_rkey = info->flags & (OPCODE_IMMEDIATE | OPCODE_INVALIDATES); /* one union */
    bool datagram = qp->qp_type == IBV_QPT_UD && wr->wr.ud.ah && !error;
    uint64_t rkey = info->op == OP_ATOMIC ? wr->wr.atomic.rkey : (remote ? wr->wr.rdma.rkey : 0);

    record_post(EVENT(ibv_post_send, NULL, .error = (uint64_t)error, .qpn = qp->qp_num,
                      .wr_id = wr->wr_id, .opcode = wr->opcode, .flags = wr->send_flags,
                      .length = data.length, .addr = data.addr, .lkey = is_inline ? 0 : data.lkey,
                      .remote_addr = remote ? wr->wr.rdma.remote_addr : 0,
                      .rkey = wr->opcode == IBV_WR_BIND_MW ? wr->bind_mw.rkey : rkey,
                      .extra_sges = extra_sges(wr->num_sge),
                      .imm = has_imm_or_rkey ? wr->imm_data : 0,
                      .ah = datagram ? wr->wr.ud.ah->handle : 0,
                      .remote_qpn = datagram ? wr->wr.ud.remote_qpn : 0,
                      .qkey = datagram ? wr->wr.ud.remote_qkey : 0, .serial = serial),
                error, wr->sg_list, is_inline ? 0 : wr->num_sge);
}

void record_sends(const struct ibv_qp *qp, const struct ibv_send_wr *list,
                  const struct ibv_send_wr *bad, int error, const struct wr_serials *serials)
{
    size_t index = 0;

    scope_set_device(qp->context);
    for (const struct ibv_send_wr *wr = list; wr; wr = wr->next) {
        if (error && (wr == bad || !bad)) {
            record_send(qp, wr, error, 0);
            break;
        }
        record_send(qp, wr, 0, serial_to_record(serials, index++));
    }
}

static int injected_wr_error(const struct ibv_qp *qp, enum op op, const struct ibv_sge *sges,
                             int count)
{
    return call_may_fail() ? backend.injected_error(qp, op, summarize(sges, count, 0).length) : 0;
}

int injected_send_error(const struct ibv_qp *qp, const struct ibv_send_wr *wr)
{
    return injected_wr_error(qp, opcode_op(wr->opcode), wr->sg_list, wr->num_sge);
}

static int submit_sends(struct ibv_qp *qp, struct ibv_send_wr *list, struct ibv_send_wr **bad,
                        struct wr_serials *serials)
{
    return backend.post_send ? backend.post_send(qp, list, bad, serials)
                             : provider_of(qp->context)->ops.post_send(qp, list, bad);
}

/* A rule may fail any WR of a list. Those before it must be posted, and those after it must not. */
static int submit_sends_singly(struct ibv_qp *qp, struct ibv_send_wr *list,
                               struct ibv_send_wr **bad, struct wr_serials *serials)
{
    for (struct ibv_send_wr *wr = list; wr; wr = wr->next) {
        struct ibv_send_wr copy = *wr, *refused = &copy;
        int error = injected_send_error(qp, wr);

        copy.next = NULL;
        if (error || (error = submit_sends(qp, &copy, &refused, serials))) {
            *bad = refused ? wr : NULL;
            return error;
        }
    }
    return 0;
}

/* Flattened: on the way to its event, the calls between these small functions cost a tenth. */
static __attribute__((flatten)) int post_send(struct ibv_qp *qp, struct ibv_send_wr *list,
                                              struct ibv_send_wr **bad)
{
    ENTER(ibv_post_send);
    struct wr_serials serials = {0};
    int error = list && bad && call_may_fail() ? submit_sends_singly(qp, list, bad, &serials)
                                               : submit_sends(qp, list, bad, &serials);

    record_sends(qp, list, error && list && bad ? *bad : NULL, error, &serials);
    serials_free(&serials);
    return error;
}

int provider_post_recv(struct recv_target target, struct ibv_recv_wr *list,
                       struct ibv_recv_wr **bad)
{
    return target.qp ? provider_of(target.qp->context)->ops.post_recv(target.qp, list, bad)
                     : provider_of(target.srq->context)->ops.post_srq_recv(target.srq, list, bad);
}

static int submit_receives(struct recv_target target, struct ibv_recv_wr *list,
                           struct ibv_recv_wr **bad, struct wr_serials *serials)
{
    return backend.post_recv ? backend.post_recv(target, list, bad, serials)
                             : provider_post_recv(target, list, bad);
}

static int submit_receives_singly(struct recv_target target, struct ibv_recv_wr *list,
                                  struct ibv_recv_wr **bad, struct wr_serials *serials)
{
    for (struct ibv_recv_wr *wr = list; wr; wr = wr->next) {
        struct ibv_recv_wr copy = *wr, *refused = &copy;
        int error = injected_wr_error(target.qp, OP_RECV, wr->sg_list, wr->num_sge);

        copy.next = NULL;
        if (error || (error = submit_receives(target, &copy, &refused, serials))) {
            *bad = refused ? wr : NULL;
            return error;
        }
    }
    return 0;
}

_Static_assert(sizeof(struct ibv_post_recv_fields) == sizeof(struct ibv_post_srq_recv_fields),
               "the two events differ only in the name of the queue's field");

/* `queue` is a QP's number or an SRQ's handle. */
static void record_receive(uint32_t queue, const struct ibv_recv_wr *wr, int error, uint64_t serial)
{
    struct sge_summary data = summarize(wr->sg_list, wr->num_sge, error);
    struct event *event =
        EVENT(ibv_post_recv, NULL, .error = (uint64_t)error, .qpn = queue, .wr_id = wr->wr_id,
              .length = data.length, .addr = data.addr, .lkey = data.lkey,
              .extra_sges = extra_sges(wr->num_sge), .serial = serial);

    event->kind = current.call;
    record_post(event, error, wr->sg_list, wr->num_sge);
}

static int post_receives(struct recv_target target, uint32_t queue, struct ibv_recv_wr *list,
                         struct ibv_recv_wr **bad)
{
    struct wr_serials serials = {0};
    size_t index = 0;
    int error = list && bad && call_may_fail() ? submit_receives_singly(target, list, bad, &serials)
                                               : submit_receives(target, list, bad, &serials);

    scope_set_device(target.qp ? target.qp->context : target.srq->context);
    for (const struct ibv_recv_wr *wr = list; wr; wr = wr->next) {
        if (error && (!bad || !*bad || wr == *bad)) {
            record_receive(queue, wr, error, 0);
            break;
        }
        record_receive(queue, wr, 0, serial_to_record(&serials, index++));
    }
    serials_free(&serials);
    return error;
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *list, struct ibv_recv_wr **bad)
{
    ENTER(ibv_post_recv);
    return post_receives((struct recv_target){.qp = qp}, qp->qp_num, list, bad);
}

static int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *list, struct ibv_recv_wr **bad)
{
    ENTER(ibv_post_srq_recv);
    return post_receives((struct recv_target){.srq = srq}, srq->handle, list, bad);
}

void wrap_posting(struct ibv_context *context)
{
    serials_start();
    context->ops.post_send = post_send;
    context->ops.post_recv = post_recv;
    context->ops.post_srq_recv = post_srq_recv;
}
