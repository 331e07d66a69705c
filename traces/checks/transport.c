#include "traces/checks/transport.h"

#include "traces/checks/connectx.h"
#include "traces/checks/costs.h"
#include "traces/checks/why.h"
#include "traces/losses.h"

void on_qp_failed(struct checks *checks)
{
    struct model_qp *qp = model_find_qp(checks, AS(qp_failed, checks->event)->qpn);

    if (!qp || qp->caps.type != IBV_QPT_RC)
        return;
    stop_retrying(qp);
    qp->attr.state = IBV_QPS_ERR;
    qp->device_error = checks->here;
}

void on_retry(struct checks *checks)
{
    struct model_qp *qp = model_find_qp(checks, AS(retry, checks->event)->qpn);

    if (!qp || !AS(retry, checks->event)->index)
        return;
    if (!qp->retry.index) {
        qp->retry_began = checks->here;
        qp->retry_waited_ns =
            strcmp(checks->event->text ?: "", "timeout") == 0 ? first_wait_ns(qp) : 0;
    }
    qp->retry = *AS(retry, checks->event);
}

/* PSNs wrap, so half of their space counts as ahead, and half as behind. */
static bool psn_at_or_after(uint64_t psn, uint64_t other)
{
    return ((psn - other) & PSN_MASK) <= PSN_MASK / 2;
}

static void finish_sent(const struct checks *checks, struct model_qp *qp)
{
    qp->wire.finished = qp->wire.sent;
    qp->wire.finished_at = checks->here;
}

static void take_response(struct checks *checks, const struct packet_fields *packet)
{
    struct model_qp *qp = model_host_qp(model_get_host(checks, packet->to), packet->dest_qpn);

    if (!qp)
        return;
    if (qp->retry.index && psn_at_or_after(packet->psn, qp->retry.psn)) {
        report_retries(checks, qp);
        stop_retrying(qp);
    }
    if (packet->marks & PACKET_LAST &&
        psn_at_or_after(packet->psn + packet->count - 1, qp->wire.last_psn))
        finish_sent(checks, qp);
}

/* A request that is sent again counts once. UC and UD need no response. */
static void take_end_of_request(struct checks *checks, const struct packet_fields *packet)
{
    struct model_qp *qp = model_find_qp(checks, packet->qpn);
    uint64_t psn = packet->psn + packet->count - 1;

    if (!qp || qp->wire.sent == qp->wire.posted ||
        (qp->wire.sent && psn_at_or_after(qp->wire.last_psn, psn)))
        return;
    qp->wire.sent++;
    qp->wire.last_psn = psn;
    if (qp->caps.type != IBV_QPT_RC)
        finish_sent(checks, qp);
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
    if (strcmp(what, "ACK") == 0 || strcmp(what, "READ_RESPONSE") == 0 ||
        strcmp(what, "ATOMIC_ACK") == 0)
        take_response(checks, packet);
    else if (packet->marks & PACKET_LAST && !starts_with(what, "NAK") && !starts_with(what, "RNR"))
        take_end_of_request(checks, packet);
}

void on_packet_lost(struct checks *checks)
{
    struct model_qp *qp = model_find_qp(checks, AS(packet_lost, checks->event)->qpn);

    if (AS(packet_lost, checks->event)->qpn == GSI_QPN)
        snprintf(checks->host->cm_loss, sizeof(checks->host->cm_loss), "%s",
                 checks->event->text ?: "");
    if (strcmp(checks->event->text ?: "", LOST_TO_BACKLOG) == 0)
        report_full_backlog(checks);
    if (!qp)
        return;
    snprintf(qp->last_loss, sizeof(qp->last_loss), "%s", checks->event->text ?: "");
    if (qp->caps.type != IBV_QPT_RC && qp->last_sent)
        datagram_lost(checks, qp, qp->last_sent, qp->last_loss);
}
