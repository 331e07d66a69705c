/*
 * Why packets got no response, or datagrams did not arrive. Mistakes in the setup are tried first,
 * and then the peer's state. See why.h.
 */
#include "traces/checks/connectx.h"
#include "traces/checks/phrases.h"
#include "traces/checks/why.h"
#include "traces/checks/why_network.h"

/* A partition key: the top bit says full membership, and the rest names the partition. */
enum { PKEY_FULL_MEMBER = 0x8000, PKEY_PARTITION = 0x7fff };

/* A WR whose qkey has this bit sends its QP's own qkey instead. */
#define QKEY_CONTROLLED (UINT64_C(1) << 31)

/*
 * How far sq_psn may lie behind the peer's rq_psn for a report at the first post. Only a near
 * miss is reported so early, since a false alarm is worse than a miss.
 */
enum { MAX_PSN_LAG = 1 << 16 };

enum { MULTICAST_QPN = 0xffffff };

/* A message that did not get through, and the finding that is to say why. */
struct lost_message {
    struct finding *finding;
    struct model_qp *qp, *peer; /* the second may be NULL */
    const struct model_wr *wr;
    struct model_address *address;
    uint64_t dest_qpn;
    struct event_location addressed;
    const char *loss; /* why the device says that it was lost, or NULL */
};

static bool too_large_for(const struct lost_message *c, const struct model_port *port, bool own)
{
    uint64_t mtu = c->qp->attr.mtu;

    if (!port || mtu <= port->attr.mtu || c->wr->attr.length <= port->attr.mtu)
        return false;
    finding_set_kind(c->finding, CHECK_PATH_MTU_TOO_LARGE);
    finding_explain(c->finding,
                    "Its %" PRIu64 "-byte packets were dropped%s, because path_mtu is %" PRIu64
                    " and %s carries %" PRIu64 ".%s",
                    MIN(mtu, c->wr->attr.length),
                    c->wr->failed ? phrase(" %s", counted(c->qp->attr.retry_cnt + 1, "time")) : "",
                    mtu, own ? "the port" : phrase("host%u's port", port->device->host->number),
                    port->attr.mtu, c->qp->has_succeeded ? " Smaller messages got through." : "");
    finding_relate(c->finding, "MTU set", c->qp->to_rtr);
    if (own) { /* it replaces the warning that was made at RTR */
        c->finding->key = hash64(c->qp->to_rtr.host, c->qp->to_rtr.stack);
        c->finding->severity = SEVERITY_WARNING;
        c->finding->count = 0;
    }
    return true;
}

static bool why_mtu(struct checks *checks, const struct lost_message *c)
{
    return too_large_for(c, model_qp_port(c->qp), true) ||
           too_large_for(c, port_addressed(checks, c->qp->base.device, c->address, NULL), false);
}

static bool by_lid(const struct model_qp *qp)
{
    return qp->base.device && qp->base.device->attr.link == LINK_IB;
}

static const char *format_target(char *text, const struct model_qp *qp,
                                 const struct model_address *address)
{
    return by_lid(qp) ? format_text(text, "LID %" PRIu64, address->dlid)
                      : format_text(text, "GID %s", address->dgid);
}

static const char *format_source(char *text, const struct model_qp *qp)
{
    const struct model_port *port = model_qp_port(qp);
    const struct model_gid *gid = gid_at(port, qp->address.sgid_index);

    if (by_lid(qp))
        return format_text(text, "LID %" PRIu64, port ? port->attr.lid : 0);
    return gid ? format_text(text, "GID %s", gid->text) : NULL;
}

/*
 * A QP that is connected to this one or, failing that, one on the destination port that may be
 * meant.
 */
static const struct model_qp *partner_of(struct checks *checks, const struct lost_message *c)
{
    const struct model_port *port = port_addressed(checks, c->qp->base.device, c->address, NULL);
    const struct model_qp *likely = NULL;

    EACH_OBJECT (checks, qp, other, OBJ_QP) {
        if (other == c->qp || other->caps.type != c->qp->caps.type)
            continue;
        if (other->attr.dest_qpn == c->qp->base.id && other->to_rtr.event)
            return other;
        if (!likely && port && other->base.device == port->device)
            likely = other;
    }
    return likely;
}

/* Such a number comes from a variable that was filled in from the wrong side, or not renewed. */
static void explain_own_qp(const struct lost_message *c)
{
    const struct model_qp *own = model_host_qp(c->qp->base.process->host, c->dest_qpn);

    if (!own || own == c->qp)
        return;
    finding_explain(c->finding, "That is the number of this host's own %s%s.", qp_text(own),
                    own->base.destroyed.event ? ", which has been destroyed" : "");
    finding_relate(c->finding, "that QP created", own->base.created);
    finding_relate(c->finding, "it was destroyed", own->base.destroyed);
}

static bool why_destination(struct checks *checks, const struct lost_message *c)
{
    const struct model_port *port = port_addressed(checks, c->qp->base.device, c->address, NULL);

    if (why_unreachable(checks, c->finding, c->qp->base.device, c->address)) {
        finding_relate(c->finding, "address set", c->addressed);
        return true;
    }
    if ((c->peer && c->peer != c->qp) || !c->qp->base.device ||
        (!port && !checks->config.all_hosts))
        return false;

    const struct model_qp *partner = partner_of(checks, c);

    if (!port || (partner && partner->base.id == c->dest_qpn)) {
        finding_set_kind(c->finding, CHECK_WRONG_ADDRESS);
        finding_explain(c->finding, "It went to %s, which %s.",
                        format_target(TEXT_BUFFER, c->qp, c->address),
                        port ? phrase("is host%u's", port->device->host->number) : "no host has");
    } else if (!c->peer && (checks->config.all_hosts || partner)) {
        finding_set_kind(c->finding, CHECK_WRONG_QP_NUMBER);
        finding_explain(c->finding,
                        "It went to QP number 0x%" PRIx64 ", and host%u has no such QP.%s",
                        c->dest_qpn, port->device->host->number,
                        c->dest_qpn == c->qp->base.id ? " That is the sender's own number." : "");
        explain_own_qp(c);
    } else {
        return false;
    }
    if (partner)
        finding_explain(c->finding, "%s is at %s%s.", peer_text(partner),
                        format_source(TEXT_BUFFER, partner) ?: "another address",
                        partner->attr.dest_qpn == c->qp->base.id ? ", and is connected to this one"
                                                                 : "");
    finding_relate(c->finding, "address set", c->addressed);
    return true;
}

/* Whether the peer has reached RTR by ibv_modify_qp, so that its attributes can be compared. */
static bool is_connected(struct checks *checks, const struct lost_message *c)
{
    return c->peer && c->peer->to_rtr.event && !checks->has_iwarp && c->qp->caps.type != IBV_QPT_UD;
}

/* Whether the peer's responses go elsewhere. */
static bool why_return_path(struct checks *checks, const struct lost_message *c)
{
    if (c->peer && c->peer->caps.type != c->qp->caps.type) {
        finding_set_kind(c->finding, CHECK_WRONG_QP_NUMBER);
        finding_explain(c->finding, "It went to %s, which is of type %s.", peer_text(c->peer),
                        name_of("qp_type", c->peer->caps.type));
        return true;
    }
    if (!is_connected(checks, c) || c->qp->has_succeeded)
        return false;

    const char *own = format_source(TEXT_BUFFER, c->qp),
               *expected = format_target(TEXT_BUFFER, c->peer, &c->peer->address);

    if (own && strcmp(own, expected) != 0) {
        finding_set_kind(c->finding, CHECK_WRONG_ADDRESS);
        finding_explain(c->finding, "It came from %s, and %s is connected to %s.", own,
                        peer_text(c->peer), expected);
    } else if (c->peer->attr.dest_qpn != c->qp->base.id) {
        finding_set_kind(c->finding, CHECK_WRONG_QP_NUMBER);
        finding_explain(c->finding,
                        "%s answers to dest_qp_num 0x%" PRIx64 ", and this QP is 0x%" PRIx64 ".",
                        peer_text(c->peer), c->peer->attr.dest_qpn, c->qp->base.id);
    } else if (!why_unreachable(checks, c->finding, c->peer->base.device, &c->peer->address)) {
        return false;
    }
    finding_relate(c->finding, "peer connected", c->peer->to_rtr);
    finding_relate(c->finding, "address set", c->addressed);
    return true;
}

static uint64_t pkey_of(const struct model_qp *qp)
{
    const struct model_port *port = model_qp_port(qp);

    return port && qp->attr.pkey_index < MAX_PKEYS ? port->pkeys[qp->attr.pkey_index] : UINT16_MAX;
}

static bool pkeys_agree(uint64_t a, uint64_t b)
{
    return (a & PKEY_PARTITION) && (a & PKEY_PARTITION) == (b & PKEY_PARTITION) &&
           (a | b) & PKEY_FULL_MEMBER;
}

static bool why_partition(const struct lost_message *c)
{
    const struct model_port *own = model_qp_port(c->qp),
                            *theirs = c->peer ? model_qp_port(c->peer) : NULL;

    if (!own || !theirs || !c->peer->to_init.event || pkeys_agree(pkey_of(c->qp), pkey_of(c->peer)))
        return false;
    finding_set_kind(c->finding, CHECK_PARTITION_MISMATCH);
    finding_explain(c->finding,
                    "pkey_index %" PRIu64 " is the partition key 0x%04" PRIx64
                    " here, and %s has 0x%04" PRIx64 "%s.",
                    c->qp->attr.pkey_index, pkey_of(c->qp), peer_text(c->peer), pkey_of(c->peer),
                    pkey_of(c->qp) == pkey_of(c->peer) ? "; two limited members cannot talk" : "");
    for (size_t i = 0; i < (size_t)MAX_PKEYS * MAX_PKEYS; i++) {
        if (pkeys_agree(own->pkeys[i / MAX_PKEYS], theirs->pkeys[i % MAX_PKEYS])) {
            finding_explain(c->finding,
                            "Index %zu here (0x%04" PRIx64 ") would match the peer's index %zu.",
                            i / MAX_PKEYS, own->pkeys[i / MAX_PKEYS], i % MAX_PKEYS);
            break;
        }
    }
    finding_relate(c->finding, "partition set", c->qp->to_init);
    return true;
}

static bool why_psn(struct checks *checks, const struct lost_message *c)
{
    if (!is_connected(checks, c) || c->qp->has_succeeded || c->qp->caps.type != IBV_QPT_RC ||
        c->peer->attr.rq_psn == c->qp->attr.sq_psn)
        return false;
    finding_set_kind(c->finding, CHECK_PSN_MISMATCH);
    finding_explain(c->finding, "sq_psn is 0x%" PRIx64 " here, and %s has rq_psn 0x%" PRIx64 ".",
                    c->qp->attr.sq_psn, peer_text(c->peer), c->peer->attr.rq_psn);
    finding_relate(c->finding, "sq_psn set", c->qp->to_rts);
    finding_relate(c->finding, "rq_psn set", c->peer->to_rtr);
    return true;
}

static bool why_qkey(const struct lost_message *c)
{
    uint64_t qkey = c->wr->attr.qkey & QKEY_CONTROLLED ? c->qp->attr.qkey : c->wr->attr.qkey;

    if (c->qp->caps.type != IBV_QPT_UD || !c->peer || !c->peer->to_init.event ||
        qkey == c->peer->attr.qkey)
        return false;
    finding_set_kind(c->finding, CHECK_QKEY_MISMATCH);
    finding_explain(c->finding, "Its qkey is 0x%" PRIx64 ", and %s has 0x%" PRIx64 ".", qkey,
                    peer_text(c->peer), c->peer->attr.qkey);
    finding_relate(c->finding, "peer's qkey set", c->peer->to_init);
    return true;
}

static bool why_setup(struct checks *checks, const struct lost_message *c)
{
    if (why_not_carried(checks, c->finding, c->qp, c->address, c->loss)) {
        finding_relate(c->finding, "address set", c->addressed);
        return true;
    }
    return why_mtu(checks, c) || why_destination(checks, c) || why_return_path(checks, c) ||
           why_partition(c) || why_psn(checks, c) || why_qkey(c);
}

static bool why_peer_state(struct checks *checks, const struct lost_message *c)
{
    const struct model_qp *peer = c->peer;
    struct finding *finding = c->finding;

    if (!peer)
        return false;
    if (!checks->has_iwarp &&
        (!peer->to_rtr.event ||
         (peer->to_rtr.event > c->wr->posted.event && !c->qp->has_succeeded)) &&
        !(peer->base.destroyed.event && peer->base.destroyed.event < c->wr->posted.event)) {
        finding_set_kind(finding, CHECK_PEER_NOT_READY);
        if (peer->to_rtr.event)
            finding_explain(finding, "%s reached RTR only %s after the post.", peer_text(peer),
                            time_text(peer->to_rtr.time_ns - c->wr->posted.time_ns));
        else
            finding_explain(finding, "%s %s, and drops all that comes before RTR.", peer_text(peer),
                            peer->to_reset.event
                                ? "had been reset"
                                : phrase("was still in %s", name_of("state", peer->attr.state)));
        finding_relate(finding, peer->to_rtr.event ? "peer ready" : "peer reset",
                       peer->to_rtr.event ? peer->to_rtr : peer->to_reset);
    } else if (peer->device_error.event || (peer->to_err.event && !peer->base.abandoned)) {
        finding_set_kind(finding, CHECK_PEER_IN_ERROR);
        finding_explain(finding,
                        "%s had %s at event %" PRIu64 ", and answers nothing in the error state.",
                        peer_text(peer), peer->device_error.event ? "failed" : "been moved to ERR",
                        peer->device_error.event ?: peer->to_err.event);
        finding_relate(finding, "peer stopped", peer->to_err);
    } else if (peer->base.destroyed.event) {
        finding_set_kind(finding, CHECK_PEER_GONE);
        finding_explain(finding, "%s had %s at event %" PRIu64 ".", peer_text(peer),
                        peer->base.abandoned ? "gone with its process or its device"
                                             : "been destroyed",
                        peer->base.destroyed.event);
        if (peer->base.process == c->qp->base.process)
            finding_explain(finding, "That was a QP of the sender's own process.");
        finding_relate(finding, "peer destroyed", peer->base.destroyed);
    } else {
        return false;
    }
    return true;
}

static void explain_retries(struct checks *checks, struct finding *finding,
                            const struct model_qp *qp)
{
    if (checks->has_iwarp)
        return;
    if (qp->attr.timeout && has_adaptive_retries(qp))
        finding_explain(finding,
                        "retry_cnt is %" PRIu64 " and timeout is %" PRIu64
                        ". After some quick tries a ConnectX waits %s for each.",
                        qp->attr.retry_cnt, qp->attr.timeout, time_text(adaptive_wait_ns(qp)));
    else if (qp->attr.timeout)
        finding_explain(finding,
                        "retry_cnt is %" PRIu64 " and timeout is %" PRIu64
                        ", so it waits %s for each try.",
                        qp->attr.retry_cnt, qp->attr.timeout, time_text(qp_timeout_ns(qp)));
    else
        finding_explain(finding, "timeout is 0, so it waits for ever.");
    finding_relate(finding, "retries set", qp->cm_call.event ? qp->cm_call : qp->to_rts);
}

bool why_no_response(struct checks *checks, struct finding *finding, struct model_qp *qp,
                     const struct model_wr *wr)
{
    struct lost_message c = {finding,           qp,        peer_of(checks, qp), wr, &qp->address,
                             qp->attr.dest_qpn, qp->to_rtr};

    c.loss = *qp->last_loss ? qp->last_loss : NULL;
    if (!checks->has_iwarp && why_setup(checks, &c))
        return true;
    if (!why_peer_state(checks, &c) && !why_lost_or_late(checks, finding, qp, c.peer, wr)) {
        finding_set_kind(finding, CHECK_NO_ANSWER);
        if (*qp->last_loss)
            finding_explain(finding, "Its packets were lost: %s.", qp->last_loss);
        else if (c.peer)
            finding_explain(
                finding,
                "%s was set up to match, so the packets or their answers were lost or late.",
                peer_text(c.peer));
        else
            finding_explain(finding,
                            "Nothing came back from QP 0x%" PRIx64
                            " at %s, whose trace would say more.",
                            c.dest_qpn, format_target(TEXT_BUFFER, qp, c.address));
    }
    if (finding->kind == CHECK_NO_ANSWER || finding->kind == CHECK_PEER_NOT_READY ||
        finding->kind == CHECK_CONGESTION)
        explain_retries(checks, finding, qp);
    return false;
}

/*
 * A responder takes a packet whose PSN is behind its own for a duplicate: it acknowledges it, and
 * drops it.
 */
void check_first_send(struct checks *checks, struct model_qp *qp, const struct model_wr *wr)
{
    struct lost_message c = {NULL, qp, peer_of(checks, qp), wr};

    if (!is_connected(checks, &c) || c.peer->attr.dest_qpn != qp->base.id ||
        qp->caps.type != IBV_QPT_RC ||
        ((c.peer->attr.rq_psn - qp->attr.sq_psn - 1) & PSN_MASK) >= MAX_PSN_LAG)
        return;

    struct finding finding =
        finding_draft(CHECK_PSN_MISMATCH, checks->here,
                      "The first packets of %s will be taken for copies, and dropped", qp_text(qp));

    c.finding = &finding;
    finding_relate(&finding, "posted", checks->here);
    why_psn(checks, &c);
    finding.rank = RANK_HAZARD;
    finding_report(checks, &finding);
}

void datagram_lost(struct checks *checks, struct model_qp *qp, const struct model_wr *wr,
                   const char *device_reason)
{
    struct finding finding =
        finding_draft(CHECK_DATAGRAM_DROPPED, checks->here,
                      "%s on %s was dropped, and its sender is not told", wr_text(wr), qp_text(qp));
    struct model_ah *ah =
        qp->caps.type == IBV_QPT_UD ? model_sibling(&qp->base, OBJ_AH, wr->attr.ah) : NULL;
    struct lost_message c = {&finding,          qp,        peer_of(checks, qp), wr, &qp->address,
                             qp->attr.dest_qpn, qp->to_rtr};
    const struct model_fault *fault = NULL;

    if (ah)
        c = (struct lost_message){
            &finding,
            qp,
            qp_addressed(checks, qp->base.device, &ah->address, wr->attr.remote_qpn),
            wr,
            &ah->address,
            wr->attr.remote_qpn,
            ah->base.created};
    c.loss = device_reason;
    finding_relate(&finding, "posted", wr->posted);
    if (device_reason)
        finding.at.host = qp->base.created.host;
    if (c.dest_qpn == MULTICAST_QPN || !why_setup(checks, &c)) {
        if (!device_reason) {
            finding_discard(&finding);
            return;
        }
        if (!why_peer_state(checks, &c) && !(c.peer && qp->caps.type == IBV_QPT_UC &&
                                             why_remote_key(checks, &finding, c.peer, wr)))
            finding_explain(&finding, "At %s, %s.", c.peer ? peer_text(c.peer) : "its destination",
                            device_reason);
        if (finding.kind != CHECK_DATAGRAM_DROPPED || strstr(device_reason, "injected") ||
            strstr(device_reason, "down"))
            fault = fault_between(checks, qp->base.process->host,
                                  c.peer ? c.peer->base.process->host : NULL);
    }
    finding.rank = RANK_HAZARD;
    if (fault)
        blame_fault(&finding, fault);
    finding_report(checks, &finding);
}
