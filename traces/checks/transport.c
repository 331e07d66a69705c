#include "traces/checks/transport.h"

#include "traces/checks/why.h"

void stop_retrying(struct checks *checks, struct model_qp *qp)
{
    assert(checks->retrying_qps || !qp->retry.index);
    checks->retrying_qps -= qp->retry.index != 0;
    qp->retry.index = 0;
}

void on_qp_failed(struct checks *checks)
{
    struct model_qp *qp = model_find_qp(checks, AS(qp_failed, checks->event)->qpn);

    if (!qp || qp->caps.type != IBV_QPT_RC)
        return;
    stop_retrying(checks, qp);
    qp->attr.state = IBV_QPS_ERR;
    qp->device_error = checks->here;
}

void on_retry(struct checks *checks)
{
    struct model_qp *qp = model_find_qp(checks, AS(retry, checks->event)->qpn);

    if (!qp || !AS(retry, checks->event)->index)
        return;
    if (!qp->retry.index)
        qp->retry_began = checks->here;
    checks->retrying_qps += !qp->retry.index;
    qp->retry = *AS(retry, checks->event);
}

/* PSNs wrap, so half of their space counts as ahead, and half as behind. */
static bool psn_at_or_after(uint64_t psn, uint64_t other)
{
    return ((psn - other) & PSN_MASK) <= PSN_MASK / 2;
}

void on_packet(struct checks *checks)
{
    const struct packet_fields *packet = AS(packet, checks->event);
    const char *what = checks->event->text ?: "";
    struct model_qp *qp;

    /* On iWARP no call says who the peer is. */
    if (checks->has_iwarp && packet->to && (qp = model_find_qp(checks, packet->qpn)) &&
        !qp->address.host) {
        qp->address.host = model_get_host(checks, packet->to);
        qp->attr.dest_qpn = packet->dest_qpn;
    }
    if (checks->retrying_qps &&
        (qp = model_host_qp(model_get_host(checks, packet->to), packet->dest_qpn)) &&
        (strcmp(what, "ACK") == 0 || strcmp(what, "READ_RESPONSE") == 0 ||
         strcmp(what, "ATOMIC_ACK") == 0) &&
        psn_at_or_after(packet->psn, qp->retry.psn))
        stop_retrying(checks, qp);
}

void on_packet_lost(struct checks *checks)
{
    struct model_qp *qp = model_find_qp(checks, AS(packet_lost, checks->event)->qpn);

    if (!qp)
        return;
    snprintf(qp->last_loss, sizeof(qp->last_loss), "%s", checks->event->text ?: "");
    if (qp->caps.type != IBV_QPT_RC && qp->last_sent)
        datagram_lost(checks, qp, qp->last_sent, qp->last_loss);
}
