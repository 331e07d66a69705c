/* Why packets got no answer, or datagrams did not arrive: first the set-up, and then the peer's
 * state. */
#include "traces/checks/model.h"

struct case_at_hand {
    struct finding *finding;
    struct seen_qp *qp, *peer; /* the second may be NULL */
    const struct seen_work *work;
    struct seen_address *address;
    uint64_t dest_qpn;
    struct place addressed;
};

static bool too_large_for(const struct case_at_hand *c, const struct seen_port *port, bool own)
{
    uint64_t mtu = c->qp->attr.mtu;

    if (!port || mtu <= port->is.mtu || c->work->is.length <= port->is.mtu)
        return false;
    settle_kind(c->finding, CHECK_PATH_MTU_TOO_LARGE);
    explain(c->finding,
            "Its %" PRIu64 "-byte packets were dropped%s, because path_mtu is %" PRIu64
            " and %s carries %" PRIu64 ".%s",
            MIN(mtu, c->work->is.length),
            c->work->failed ? phrase(" %s", counted(c->qp->attr.retry_cnt + 1, "time")) : "", mtu,
            own ? "the port" : phrase("host%u's port", port->device->host->number), port->is.mtu,
            c->qp->proven ? " Smaller messages got through." : "");
    mark(c->finding, "MTU set", c->qp->ready);
    if (own) { /* it takes the place of the warning at RTR */
        c->finding->key = hash64(c->qp->ready.host, c->qp->ready.stack);
        c->finding->severity = SEVERITY_WARNING;
        c->finding->count = 0;
    }
    return true;
}

static bool check_mtu(const struct case_at_hand *c)
{
    return too_large_for(c, port_used_by(c->qp), true) ||
           too_large_for(c, port_addressed(c->qp->it.device, c->address, NULL), false);
}

static bool by_lid(const struct seen_qp *qp)
{
    return qp->it.device && qp->it.device->is.link == LINK_IB;
}

static const char *target_text(const struct seen_qp *qp, const struct seen_address *address)
{
    return by_lid(qp) ? phrase("LID %" PRIu64, address->dlid) : phrase("GID %s", address->dgid);
}

static const char *source_text(const struct seen_qp *qp)
{
    const struct seen_port *port = port_used_by(qp);
    const struct seen_gid *gid = gid_at(port, qp->address.sgid_index);

    if (by_lid(qp))
        return phrase("LID %" PRIu64, port ? port->is.lid : 0);
    return gid ? phrase("GID %s", gid->text) : NULL;
}

/* Some QP that is connected to this one, or failing that one that might be meant. */
static const struct seen_qp *partner_of(const struct case_at_hand *c)
{
    const struct seen_port *port = port_addressed(c->qp->it.device, c->address, NULL);
    const struct seen_qp *likely = NULL;

    EACH_THING (qp, other, OBJ_QP) {
        if (other == c->qp || other->caps.type != c->qp->caps.type)
            continue;
        if (other->attr.dest_qpn == c->qp->it.id && other->ready.event)
            return other;
        if (!likely && port && other->it.device == port->device)
            likely = other;
    }
    return likely;
}

static bool check_destination(const struct case_at_hand *c)
{
    const struct seen_port *port = port_addressed(c->qp->it.device, c->address, NULL);

    if (why_unreachable(c->finding, c->qp->it.device, c->address)) {
        mark(c->finding, "address set", c->addressed);
        return true;
    }
    if ((c->peer && c->peer != c->qp) || !c->qp->it.device || (!port && !model.setup.whole))
        return false;

    const struct seen_qp *partner = partner_of(c);

    if (!port || (partner && partner->it.id == c->dest_qpn)) {
        settle_kind(c->finding, CHECK_WRONG_ADDRESS);
        explain(c->finding, "It went to %s, which %s.", target_text(c->qp, c->address),
                port ? phrase("is host%u's", port->device->host->number) : "no host has");
    } else if (!c->peer && (model.setup.whole || partner)) {
        settle_kind(c->finding, CHECK_WRONG_QP_NUMBER);
        explain(c->finding, "It went to QP number 0x%" PRIx64 ", and host%u has no such QP.%s",
                c->dest_qpn, port->device->host->number,
                c->dest_qpn == c->qp->it.id ? " That is the sender's own number." : "");
    } else {
        return false;
    }
    if (partner)
        explain(c->finding, "%s is at %s%s.", peer_text(partner),
                source_text(partner) ?: "another address",
                partner->attr.dest_qpn == c->qp->it.id ? ", and is connected to this one" : "");
    mark(c->finding, "address set", c->addressed);
    return true;
}

/* A peer that was connected only later, or to someone else since, is not to blame for that. */
static bool is_connected(const struct case_at_hand *c)
{
    return c->peer && c->peer->ready.event && !model.has_iwarp && c->qp->caps.type != IBV_QPT_UD;
}

static bool check_way_back(const struct case_at_hand *c)
{
    if (c->peer && c->peer->caps.type != c->qp->caps.type) {
        settle_kind(c->finding, CHECK_WRONG_QP_NUMBER);
        explain(c->finding, "It went to %s, which is of type %s.", peer_text(c->peer),
                name_of("qp_type", c->peer->caps.type));
        return true;
    }
    if (!is_connected(c) || c->qp->proven)
        return false;

    const char *own = source_text(c->qp), *expected = target_text(c->peer, &c->peer->address);

    if (own && strcmp(own, expected) != 0) {
        settle_kind(c->finding, CHECK_WRONG_ADDRESS);
        explain(c->finding, "It came from %s, and %s is connected to %s.", own, peer_text(c->peer),
                expected);
    } else if (c->peer->attr.dest_qpn != c->qp->it.id) {
        settle_kind(c->finding, CHECK_WRONG_QP_NUMBER);
        explain(c->finding,
                "%s answers to dest_qp_num 0x%" PRIx64 ", and this QP is 0x%" PRIx64 ".",
                peer_text(c->peer), c->peer->attr.dest_qpn, c->qp->it.id);
    } else if (!why_unreachable(c->finding, c->peer->it.device, &c->peer->address)) {
        return false;
    }
    mark(c->finding, "peer connected", c->peer->ready);
    mark(c->finding, "address set", c->addressed);
    return true;
}

static uint64_t pkey_of(const struct seen_qp *qp)
{
    const struct seen_port *port = port_used_by(qp);

    return port && qp->attr.pkey_index < MOST_PKEYS ? port->pkeys[qp->attr.pkey_index] : UINT16_MAX;
}

static bool pkeys_agree(uint64_t a, uint64_t b)
{
    return (a & 0x7fff) && (a & 0x7fff) == (b & 0x7fff) && (a | b) & 0x8000;
}

static bool check_partition(const struct case_at_hand *c)
{
    const struct seen_port *own = port_used_by(c->qp),
                           *theirs = c->peer ? port_used_by(c->peer) : NULL;

    if (!own || !theirs || !c->peer->initialised.event ||
        pkeys_agree(pkey_of(c->qp), pkey_of(c->peer)))
        return false;
    settle_kind(c->finding, CHECK_PARTITION_MISMATCH);
    explain(c->finding,
            "pkey_index %" PRIu64 " is the partition key 0x%04" PRIx64
            " here, and %s has 0x%04" PRIx64 "%s.",
            c->qp->attr.pkey_index, pkey_of(c->qp), peer_text(c->peer), pkey_of(c->peer),
            pkey_of(c->qp) == pkey_of(c->peer) ? "; two limited members cannot talk" : "");
    for (size_t i = 0; i < (size_t)MOST_PKEYS * MOST_PKEYS; i++) {
        if (pkeys_agree(own->pkeys[i / MOST_PKEYS], theirs->pkeys[i % MOST_PKEYS])) {
            explain(c->finding,
                    "Index %zu here (0x%04" PRIx64 ") would match the peer's index %zu.",
                    i / MOST_PKEYS, own->pkeys[i / MOST_PKEYS], i % MOST_PKEYS);
            break;
        }
    }
    mark(c->finding, "partition set", c->qp->initialised);
    return true;
}

static bool check_psn(const struct case_at_hand *c)
{
    if (!is_connected(c) || c->qp->proven || c->qp->caps.type != IBV_QPT_RC ||
        c->peer->attr.rq_psn == c->qp->attr.sq_psn)
        return false;
    settle_kind(c->finding, CHECK_PSN_MISMATCH);
    explain(c->finding, "sq_psn is 0x%" PRIx64 " here, and %s has rq_psn 0x%" PRIx64 ".",
            c->qp->attr.sq_psn, peer_text(c->peer), c->peer->attr.rq_psn);
    mark(c->finding, "sq_psn set", c->qp->started);
    mark(c->finding, "rq_psn set", c->peer->ready);
    return true;
}

static bool check_qkey(const struct case_at_hand *c)
{
    uint64_t qkey = c->work->is.qkey >> 31 ? c->qp->attr.qkey : c->work->is.qkey;

    if (c->qp->caps.type != IBV_QPT_UD || !c->peer || !c->peer->initialised.event ||
        qkey == c->peer->attr.qkey)
        return false;
    settle_kind(c->finding, CHECK_QKEY_MISMATCH);
    explain(c->finding, "Its qkey is 0x%" PRIx64 ", and %s has 0x%" PRIx64 ".", qkey,
            peer_text(c->peer), c->peer->attr.qkey);
    mark(c->finding, "peer's qkey set", c->peer->initialised);
    return true;
}

static bool why_set_up(const struct case_at_hand *c)
{
    return check_mtu(c) || check_destination(c) || check_way_back(c) || check_partition(c) ||
           check_psn(c) || check_qkey(c);
}

static bool why_peer_state(const struct case_at_hand *c)
{
    const struct seen_qp *peer = c->peer;
    struct finding *finding = c->finding;

    if (!peer)
        return false;
    if (!model.has_iwarp &&
        (!peer->ready.event || (peer->ready.event > c->work->posted.event && !c->qp->proven)) &&
        !(peer->it.destroyed.event && peer->it.destroyed.event < c->work->posted.event)) {
        settle_kind(finding, CHECK_PEER_NOT_READY);
        if (peer->ready.event)
            explain(finding, "%s reached RTR only %s after the post.", peer_text(peer),
                    time_text(peer->ready.time_ns - c->work->posted.time_ns));
        else
            explain(finding, "%s %s, and drops all that comes before RTR.", peer_text(peer),
                    peer->reset.event
                        ? "had been reset"
                        : phrase("was still in %s", name_of("state", peer->attr.state)));
        mark(finding, peer->ready.event ? "peer ready" : "peer reset",
             peer->ready.event ? peer->ready : peer->reset);
    } else if (peer->broke.event || (peer->stopped.event && !peer->it.abandoned)) {
        settle_kind(finding, CHECK_PEER_IN_ERROR);
        explain(finding, "%s had %s at event %" PRIu64 ", and answers nothing in the error state.",
                peer_text(peer), peer->broke.event ? "failed" : "been moved to ERR",
                peer->broke.event ?: peer->stopped.event);
        mark(finding, "peer stopped", peer->stopped);
    } else if (peer->it.destroyed.event) {
        settle_kind(finding, CHECK_PEER_GONE);
        explain(finding, "%s had %s at event %" PRIu64 ".", peer_text(peer),
                peer->it.abandoned ? "gone with its process or its device" : "been destroyed",
                peer->it.destroyed.event);
        mark(finding, "peer destroyed", peer->it.destroyed);
    } else {
        return false;
    }
    return true;
}

static void explain_budget(struct finding *finding, const struct seen_qp *qp)
{
    if (model.has_iwarp)
        return;
    if (qp->attr.timeout)
        explain(finding,
                "retry_cnt is %" PRIu64 " and timeout is %" PRIu64 ", so it waits %s for each try.",
                qp->attr.retry_cnt, qp->attr.timeout,
                time_text(UINT64_C(4096) << qp->attr.timeout % 32));
    else
        explain(finding, "timeout is 0, so it waits for ever.");
    mark(finding, "retries set", qp->cm_call.event ? qp->cm_call : qp->started);
}

bool why_silence(struct finding *finding, struct seen_qp *qp, const struct seen_work *work)
{
    struct case_at_hand c = {finding,           qp,       peer_of(qp), work, &qp->address,
                             qp->attr.dest_qpn, qp->ready};

    if (!model.has_iwarp && why_set_up(&c))
        return true;
    if (!why_peer_state(&c)) {
        settle_kind(finding, CHECK_NO_ANSWER);
        if (*qp->last_loss)
            explain(finding, "Its packets were lost: %s.", qp->last_loss);
        else if (c.peer)
            explain(finding,
                    "%s was set up to match, so the packets or their answers were lost or late.",
                    peer_text(c.peer));
        else
            explain(finding,
                    "Nothing came back from QP 0x%" PRIx64 " at %s, whose trace would say more.",
                    c.dest_qpn, target_text(qp, c.address));
    }
    if (finding->kind == CHECK_NO_ANSWER || finding->kind == CHECK_PEER_NOT_READY)
        explain_budget(finding, qp);
    return false;
}

/* The peer takes packets from behind its PSN for copies, and acknowledges them unseen. */
void check_first_send(struct seen_qp *qp, const struct seen_work *work)
{
    struct case_at_hand c = {NULL, qp, peer_of(qp), work};

    if (!is_connected(&c) || c.peer->attr.dest_qpn != qp->it.id || qp->caps.type != IBV_QPT_RC ||
        (c.peer->attr.rq_psn - qp->attr.sq_psn - 1) % (1 << 24) >= 1 << 16)
        return;

    struct finding finding =
        draft(CHECK_PSN_MISMATCH, model.here,
              "The first packets of %s will be taken for copies, and dropped", qp_text(qp));

    c.finding = &finding;
    mark(&finding, "posted", model.here);
    check_psn(&c);
    finding.suspicion = SUSPECT_HAZARD;
    report(&finding);
}

/* Without the device's word that it was lost, only the set-up can say so. */
void datagram_lost(struct seen_qp *qp, const struct seen_work *work, const char *device_says)
{
    struct finding finding =
        draft(CHECK_DATAGRAM_DROPPED, model.here,
              "%s on %s was dropped, and its sender is not told", work_text(work), qp_text(qp));
    struct seen_ah *ah = qp->caps.type == IBV_QPT_UD ? sibling(&qp->it, OBJ_AH, work->is.ah) : NULL;
    struct case_at_hand c = {&finding,          qp,       peer_of(qp), work, &qp->address,
                             qp->attr.dest_qpn, qp->ready};
    const struct seen_fault *fault = NULL;

    if (ah)
        c = (struct case_at_hand){&finding,
                                  qp,
                                  qp_addressed(qp->it.device, &ah->address, work->is.remote_qpn),
                                  work,
                                  &ah->address,
                                  work->is.remote_qpn,
                                  ah->it.created};
    mark(&finding, "posted", work->posted);
    if (device_says)
        finding.at.host = qp->it.created.host;
    if (c.dest_qpn == 0xffffff || !why_set_up(&c)) {
        if (!device_says) {
            discard(&finding);
            return;
        }
        if (!why_peer_state(&c) &&
            !(c.peer && qp->caps.type == IBV_QPT_UC && why_remote_key(&finding, c.peer, work)))
            explain(&finding, "At %s, %s.", c.peer ? peer_text(c.peer) : "its destination",
                    device_says);
        if (finding.kind != CHECK_DATAGRAM_DROPPED || strstr(device_says, "injected") ||
            strstr(device_says, "down"))
            fault = fault_between(qp->it.process->host, c.peer ? c.peer->it.process->host : NULL);
    }
    finding.suspicion = SUSPECT_HAZARD;
    if (fault)
        blame_fault(&finding, fault);
    report(&finding);
}
