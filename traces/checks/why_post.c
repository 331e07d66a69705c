/* Why a post was refused. See why.h. */
#include "traces/checks/phrases.h"
#include "traces/checks/why.h"

static bool why_full(struct checks *checks, struct finding *finding, struct model_queue *queue,
                     const char *name, const char *field)
{
    const struct model_wr *oldest = TAILQ_FIRST(&queue->wrs);

    if (!oldest || (event_error(checks->event) != ENOMEM && queue->length < queue->size))
        return false;
    finding_set_kind(finding, CHECK_QUEUE_FULL);
    finding_explain(
        finding, "The %s is full: %s is %" PRIu64 ", and %s not been completed and polled.", name,
        field, queue->size,
        queue->length == 1 ? "1 request has" : phrase("%" PRIu64 " requests have", queue->length));
    finding_explain(finding,
                    "The oldest is the %s with wr_id 0x%" PRIx64 "; %" PRIu64
                    " of them will give a completion.",
                    wr_text(oldest), oldest->attr.wr_id, queue->signalled);
    finding_relate(finding, "oldest posted", oldest->posted);
    return true;
}

static bool why_too_large(struct finding *finding, const char *what, uint64_t value,
                          const char *field, uint64_t limit, struct event_location created)
{
    if (value <= limit)
        return false;
    finding_set_kind(finding, CHECK_REQUEST_TOO_LARGE);
    finding_explain(finding, "The request has %" PRIu64 " %s, and %s is %" PRIu64 ".", value, what,
                    field, limit);
    finding_relate(finding, "queue created", created);
    return true;
}

/* On iWARP the kernel moves a connected QP to RTS, and no call shows that. */
static bool why_state(struct checks *checks, struct finding *finding, const struct model_qp *qp,
                      uint64_t needed)
{
    uint64_t error = event_error(checks->event); /* mlx5 gives ENOMEM for a send */

    if (qp->attr.state >= needed || (error != EINVAL && error != ENOMEM) ||
        (qp->address.host && checks->has_iwarp))
        return false;
    finding_set_kind(finding, CHECK_QP_NOT_READY);
    finding_explain(finding, "%s is in %s, and must have reached %s.", qp_text(qp),
                    name_of("state", qp->attr.state), name_of("state", needed));
    finding_relate(finding, "QP created", qp->base.created);
    return true;
}

bool why_post_send(struct checks *checks, struct finding *finding)
{
    const struct ibv_post_send_fields *wr = AS(ibv_post_send, checks->event);
    struct model_qp *qp = model_find(checks, OBJ_QP, wr->qpn);
    bool atomic = opcode_op(wr->opcode) == OP_ATOMIC;

    if (!qp)
        return false;
    if (why_too_large(finding, "list entries", wr->extra_sges + (wr->length || wr->extra_sges),
                      "cap.max_send_sge", qp->caps.max_send_sge, qp->base.created) ||
        (wr->flags & IBV_SEND_INLINE && !wr->lkey &&
         why_too_large(finding, "inline bytes", wr->length, "cap.max_inline_data",
                       qp->caps.max_inline, qp->base.created)) ||
        why_state(checks, finding, qp, IBV_QPS_RTS))
        return true;
    if (atomic && wr->error == EINVAL &&
        (wr->remote_addr % ATOMIC_BYTES || wr->length < ATOMIC_BYTES)) {
        finding_set_kind(finding, CHECK_BAD_VALUE);
        finding_explain(finding,
                        "An atomic needs 8 bytes at a multiple of 8, and has %" PRIu64
                        " at 0x%" PRIx64 ".",
                        wr->length, wr->remote_addr);
        return true;
    }
    if (!why_full(checks, finding, &qp->sends, phrase("send queue of %s", qp_text(qp)),
                  "cap.max_send_wr"))
        return false;
    if (!qp->sends.signalled) {
        finding_set_kind(finding, CHECK_SEND_QUEUE_ONLY_FILLS);
        finding_explain(finding,
                        "None is signalled, and only a polled completion frees their slots.");
    }
    return true;
}

bool why_post_recv(struct checks *checks, struct finding *finding)
{
    const struct ibv_post_recv_fields *wr = AS(ibv_post_recv, checks->event);
    struct model_qp *qp = model_find(checks, OBJ_QP, wr->qpn);

    if (qp && receives_of(qp) != &qp->receives) {
        finding_explain(finding,
                        "%s takes its receives from an SRQ; post them with ibv_post_srq_recv.",
                        qp_text(qp));
        return true;
    }
    return qp && (why_state(checks, finding, qp, IBV_QPS_INIT) ||
                  why_too_large(finding, "list entries", wr->extra_sges + 1, "cap.max_recv_sge",
                                qp->caps.max_recv_sge, qp->base.created) ||
                  why_full(checks, finding, &qp->receives,
                           phrase("receive queue of %s", qp_text(qp)), "cap.max_recv_wr"));
}

bool why_post_srq_recv(struct checks *checks, struct finding *finding)
{
    const struct ibv_post_srq_recv_fields *wr = AS(ibv_post_srq_recv, checks->event);
    struct model_srq *srq = model_find(checks, OBJ_SRQ, wr->srq);

    return srq && (why_too_large(finding, "list entries", wr->extra_sges + 1, "attr.max_sge",
                                 srq->max_sge, srq->base.created) ||
                   why_full(checks, finding, &srq->receives, "SRQ", "attr.max_wr"));
}
