/* Why a WR ended in an error status. See why.h. */
#include "traces/checks/phrases.h"
#include "traces/checks/special_mrs.h"
#include "traces/checks/why.h"

static const struct model_object *receive_owner(const struct model_qp *qp)
{
    return model_sibling(&qp->base, OBJ_SRQ, qp->caps.srq) ?: &qp->base;
}

/*
 * The encoding of min_rnr_timer, as in ibv_modify_qp: 1 is 10 us, 2 is 20 us, 3 is 30 us, it
 * doubles with every two steps, and 0 stands for 32.
 */
static uint64_t rnr_delay_ns(uint64_t code)
{
    code = code % 32 ?: 32;
    return code == 1 ? 10 * MICROSECOND : (code % 2 ? 15 : 10) * MICROSECOND << code / 2;
}

void why_no_receive(struct checks *checks, struct finding *finding, struct model_qp *qp,
                    const struct model_wr *wr)
{
    struct model_qp *peer = peer_of(checks, qp);
    const struct model_queue *receives = peer ? receives_of(peer) : NULL;
    uint64_t budget = qp->attr.rnr_retry;

    if (why_slow_fault(checks, finding, qp, wr))
        return;
    finding_set_kind(finding, CHECK_RECEIVER_NOT_READY);
    if (!peer || checks->has_gaps)
        finding_explain(finding, "The peer had no receive posted.");
    else if (receives != &peer->receives)
        finding_explain(finding, "The SRQ of %s was empty, after %s in all.", peer_text(peer),
                        counted(receives->posted, "receive"));
    else
        finding_explain(finding,
                        "%s had no receive posted for it: this is message %" PRIu64
                        ", and the peer %s.",
                        peer_text(peer), wr->message,
                        receives->posted >= wr->message
                            ? "posted that receive too late"
                            : phrase("had posted %s", counted(receives->posted, "receive")));
    if (peer && peer->receives.discarded.event) {
        finding_explain(finding, "A reset of that QP threw its earlier receives away.");
        finding_relate(finding, "peer reset", peer->receives.discarded);
    }
    if (checks->has_iwarp)
        finding_explain(finding, "iWARP has no RNR retries, so that ends the connection.");
    else if (budget == RNR_RETRY_INFINITE)
        finding_explain(finding, "rnr_retry is 7, so it is tried for ever.");
    else
        finding_explain(
            finding, "rnr_retry is %" PRIu64 "%s, which allows %s.", budget,
            qp->cm_call.event ? " (from the rnr_retry_count that the peer gave to rdma_cm)" : "",
            budget && peer
                ? phrase("%s, %s apart by the peer's min_rnr_timer", counted(budget, "retry"),
                         time_text(rnr_delay_ns(peer->attr.min_rnr_timer)))
                : (budget ? counted(budget, "retry") : "no retry"));
    if (receives)
        finding_relate(finding, "last receive", receives->last_posted);
    if (budget != RNR_RETRY_INFINITE)
        finding_relate(finding, "retries set",
                       peer && qp->cm_call.event ? peer->cm_call : qp->to_rts);
}

static bool why_too_small(struct finding *finding, const struct model_qp *receiver,
                          const struct model_wr *receive, const struct model_wr *send)
{
    bool datagram = receiver->caps.type == IBV_QPT_UD;

    if (!send || !receive || !wr_is_send(send) ||
        send->attr.length + (datagram ? GRH_BYTES : 0) <= receive->attr.length)
        return false;
    finding_set_kind(finding, CHECK_RECEIVE_TOO_SMALL);
    finding_explain(
        finding, "The message has %s%s, and the receive on %s has room for %" PRIu64 ".",
        counted(send->attr.length, "byte"), datagram ? " and a 40-byte GRH before them" : "",
        peer_text(receiver), receive->attr.length);
    finding_relate(finding, receive->failed ? "sent" : "receive posted",
                   receive->failed ? send->posted : receive->posted);
    finding->key = hash64(receive->posted.host, receive->posted.stack);
    return true;
}

/* The peer's WR that met this receive. With an SRQ or on UD, it is the likeliest one. */
static const struct model_wr *message_for(struct checks *checks, struct model_qp *qp,
                                          const struct model_wr *receive)
{
    struct model_qp *peer = peer_of(checks, qp);

    if (!peer)
        return qp->last_datagram_in;
    EACH_WR (send, &peer->sends)
        if (receives_of(qp) == &qp->receives
                ? send->message == receive->index
                : wr_is_send(send) && send->attr.length > receive->attr.length)
            return send;
    return peer->last_sent;
}

/* The peer's receive WR that this WR met, or NULL. */
static const struct model_wr *receive_for(struct model_qp *peer, const struct model_wr *send)
{
    struct model_queue *receives = receives_of(peer);

    return receives == &peer->receives ? queue_at(receives, send->message)
                                       : TAILQ_FIRST(&receives->wrs);
}

static bool why_mtu_mismatch(struct finding *finding, const struct model_qp *qp,
                             const struct model_qp *peer, const struct model_wr *wr)
{
    if (qp->attr.mtu == peer->attr.mtu || wr->attr.length <= MIN(qp->attr.mtu, peer->attr.mtu))
        return false;
    finding_set_kind(finding, CHECK_PATH_MTU_MISMATCH);
    finding_explain(
        finding,
        "path_mtu is %" PRIu64 " here and %" PRIu64 " on %s, so a message of more than %" PRIu64
        " bytes is cut into packets that the other end refuses.",
        qp->attr.mtu, peer->attr.mtu, peer_text(peer), MIN(qp->attr.mtu, peer->attr.mtu));
    finding_relate(finding, "MTU set", qp->to_rtr);
    finding_relate(finding, "peer's MTU set", peer->to_rtr);
    return true;
}

static bool why_qp_rights(struct finding *finding, const struct model_qp *peer,
                          const struct model_wr *wr)
{
    if (!(remote_rights(wr) & ~peer->attr.access) || !peer->to_init.event)
        return false;
    finding_set_kind(finding, CHECK_MISSING_ACCESS);
    finding_explain(finding, "The qp_access_flags of %s lack %s; they are %s.%s", peer_text(peer),
                    access_text(remote_rights(wr)), access_text(peer->attr.access),
                    peer->cm_call.event && wr_is_rd_atomic(wr)
                        ? " rdma_cm grants it when responder_resources is at least 1."
                        : "");
    finding_relate(finding, "rights set", peer->cm_call.event ? peer->cm_call : peer->to_init);
    return true;
}

static bool why_depth(struct finding *finding, const struct model_qp *qp,
                      const struct model_qp *peer, const struct model_wr *wr)
{
    if (!wr_is_rd_atomic(wr) || qp->attr.max_rd_atomic <= peer->attr.max_dest_rd_atomic)
        return false;
    finding_set_kind(finding, CHECK_READ_DEPTH);
    finding_explain(finding,
                    "max_rd_atomic is %" PRIu64 " here, and %s has a max_dest_rd_atomic of %" PRIu64
                    ".",
                    qp->attr.max_rd_atomic, peer_text(peer), peer->attr.max_dest_rd_atomic);
    finding_relate(finding, "peer's depth set", peer->to_rtr);
    return true;
}

/* The responder sent a NAK, so the cause is on its side, or in what the two ends agreed. */
static bool why_refused(struct checks *checks, struct finding *finding, struct model_qp *qp,
                        const struct model_wr *wr, uint64_t status)
{
    struct model_qp *peer = peer_of(checks, qp);
    const struct model_wr *receive = peer ? receive_for(peer, wr) : NULL;

    if (remote_rights(wr) == IBV_ACCESS_REMOTE_ATOMIC && wr->attr.remote_addr % ATOMIC_BYTES &&
        status != IBV_WC_REM_ACCESS_ERR) {
        finding_set_kind(finding, CHECK_BAD_VALUE);
        finding_explain(finding,
                        "Its remote_addr is 0x%" PRIx64 ", and an atomic needs a multiple of 8.",
                        wr->attr.remote_addr);
        return true;
    }
    if (!peer)
        return false;
    if (status == IBV_WC_REM_ACCESS_ERR)
        return why_remote_key(checks, finding, peer, wr) || why_qp_rights(finding, peer, wr);
    if (checks->has_iwarp && wr_consumes_recv(wr) && !receive) {
        why_no_receive(checks, finding, qp, wr);
        return true;
    }
    return why_mtu_mismatch(finding, qp, peer, wr) || why_qp_rights(finding, peer, wr) ||
           why_too_small(finding, peer, receive, wr) || why_depth(finding, qp, peer, wr) ||
           (receive && why_local_keys(checks, finding, receive_owner(peer), receive));
}

static bool why_too_long(struct finding *finding, const struct model_qp *qp,
                         const struct model_wr *wr)
{
    const struct model_port *port = model_qp_port(qp);
    bool datagram = qp->caps.type == IBV_QPT_UD;
    uint64_t limit = port ? (datagram ? port->attr.mtu : port->attr.max_msg_sz) : UINT64_MAX;

    if (wr->attr.length <= limit)
        return false;
    finding_set_kind(finding, CHECK_REQUEST_TOO_LARGE);
    finding_explain(finding,
                    datagram ? "A datagram is one packet, and the port's MTU is %" PRIu64 "."
                             : "The port's max_msg_sz is %" PRIu64 ".",
                    limit);
    return true;
}

void explain_status(struct finding *finding, const struct model_qp *qp, const struct model_wr *wr,
                    uint64_t status, const char *device_reason)
{
    if (device_reason)
        finding_explain(finding, "On this %s QP, %s.", name_of("qp_type", qp->caps.type),
                        device_reason);
    else if (status == IBV_WC_REM_ACCESS_ERR)
        finding_explain(finding,
                        "The peer refused rkey 0x%" PRIx64 " for the address 0x%" PRIx64
                        "; its trace would say why.",
                        wr->attr.rkey, wr->attr.remote_addr);
    else
        finding_explain(finding, "The device says: %s.",
                        ibv_wc_status_str((enum ibv_wc_status)status));
}

bool why_wr_failed(struct checks *checks, struct finding *finding, struct model_qp *qp,
                   const struct model_wr *wr, uint64_t status)
{
    if (wr->receive)
        return (status != IBV_WC_LOC_PROT_ERR &&
                why_too_small(finding, qp, wr, message_for(checks, qp, wr))) ||
               why_local_keys(checks, finding, receive_owner(qp), wr);
    switch (status) {
    case IBV_WC_RETRY_EXC_ERR:
        return why_no_response(checks, finding, qp, wr);
    case IBV_WC_RNR_RETRY_EXC_ERR:
        why_no_receive(checks, finding, qp, wr);
        return false;
    case IBV_WC_REM_INV_REQ_ERR:
    case IBV_WC_REM_ACCESS_ERR:
    case IBV_WC_REM_OP_ERR:
    case IBV_WC_BAD_RESP_ERR:
        return why_refused(checks, finding, qp, wr, status);
    default:
        return why_too_long(finding, qp, wr) || why_local_keys(checks, finding, &qp->base, wr);
    }
}
