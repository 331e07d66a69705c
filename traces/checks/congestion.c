#include "traces/checks/congestion.h"

#include "traces/checks/phrases.h"
#include "traces/checks/why_network.h"

void on_congestion(struct checks *checks)
{
    struct queue_report report = {checks->here, *AS(congestion, checks->event)};

    if (report.attr.lost) {
        checks->host->congestion.loss = report;
        return;
    }
    checks->host->congestion.sending = report;
    model_get_host(checks, report.attr.to)->congestion.receiving = report;
}

static const char *format_speed(char *text, uint64_t megabits)
{
    return megabits >= 1000 ? format_text(text, "%g Gb/s", (double)megabits / 1000)
                            : format_text(text, "%" PRIu64 " Mb/s", megabits);
}

static void explain_queue(struct checks *checks, struct finding *finding,
                          const struct queue_report *report)
{
    const struct congestion_fields *queue = &report->attr;
    const struct model_device *device;
    const char *name = "a device";

    TAILQ_FOREACH (device, &checks->devices, link)
        if (device->host->number == queue->to && device->attr.device == queue->device)
            name = device->name;
    finding_set_kind(finding, CHECK_CONGESTION);
    finding_explain(finding,
                    "%s sent more than the %s that host%" PRIu64 "'s %s port %" PRIu64 " takes in.",
                    counted(queue->senders, "sender"), format_speed(TEXT_BUFFER, queue->megabits),
                    queue->to, name, queue->port);
    finding_explain(finding,
                    "At event %" PRIu64 " the switch's queue for it held %" PRIu64
                    " KiB, so packets from host%u %s.",
                    report->at.event, queue->queued >> 10, report->at.host,
                    queue->lost ? "were dropped"
                                : phrase("waited %s%s", time_text(queue->wait_ns),
                                         queue->paused_ns ? ", and their port was paused" : ""));
}

void explain_congestion_loss(struct checks *checks, struct finding *finding,
                             const struct model_qp *sender)
{
    explain_queue(checks, finding, &sender->base.process->host->congestion.loss);
}

/* Whether it came late enough to have cost the QP one of the tries that have just run out. */
static bool is_recent(const struct checks *checks, const struct queue_report *report,
                      const struct model_qp *qp, const struct model_wr *wr)
{
    uint64_t ends_ns = report->at.time_ns + 2 * report->attr.wait_ns;

    /* A card's timer may run for several times its nominal timeout, and has a floor. */
    return report->at.event && ends_ns >= wr->posted.time_ns &&
           (qp->retry.index ? ends_ns + qp->retry_waited_ns >= qp->retry_began.time_ns
                            : ends_ns + 4 * qp_timeout_ns(qp) >= checks->here.time_ns);
}

static bool why_congested(struct checks *checks, struct finding *finding, const struct model_qp *qp,
                          const struct model_qp *peer, const struct model_wr *wr)
{
    const struct model_qp *const ends[] = {qp, peer};
    const struct queue_report *worst = NULL;

    for (size_t i = 0; i < COUNT(ends) && ends[i]; i++) {
        const struct model_congestion *known = &ends[i]->base.process->host->congestion;
        const struct queue_report *const waits[] = {&known->sending, &known->receiving};
        const struct model_qp *other = ends[1 - i];

        /* Only a host's latest loss is kept, so one of another QP on the same path counts too. */
        if ((known->loss.attr.qpn == ends[i]->base.id ||
             (other && *ends[i]->last_loss && known->loss.attr.to == other->base.created.host)) &&
            is_recent(checks, &known->loss, qp, wr)) {
            explain_queue(checks, finding, &known->loss);
            return true;
        }
        for (size_t n = 0; n < COUNT(waits); n++)
            if (is_recent(checks, waits[n], qp, wr) &&
                (!worst || waits[n]->attr.wait_ns > worst->attr.wait_ns))
                worst = waits[n];
    }
    /* A wait is recorded only when it has doubled, so it may have been twice as long. */
    if (!worst || 2 * worst->attr.wait_ns < qp_timeout_ns(qp))
        return false;
    explain_queue(checks, finding, worst);
    return true;
}

static bool why_too_far(struct finding *finding, const struct model_qp *qp,
                        const struct model_qp *peer, const struct model_wr *wr)
{
    const struct model_port *own = model_qp_port(qp), *theirs = peer ? model_qp_port(peer) : NULL;
    uint64_t megabits = own && theirs ? MIN(own->attr.megabits, theirs->attr.megabits) : 0;

    if (!megabits || *qp->last_loss || *peer->last_loss)
        return false;

    uint64_t delay_ns = own->attr.delay_ns + theirs->attr.delay_ns;
    uint64_t sending_ns = 8 * MIN(wr->attr.length, qp->attr.mtu) * MICROSECOND / megabits;

    if (delay_ns + sending_ns < qp_timeout_ns(qp))
        return false;
    finding_set_kind(finding, CHECK_NO_ANSWER);
    finding_explain(finding,
                    "The link is too slow for the timeout: a packet and its answer are %s on their "
                    "way, and it takes %s to send one at %s.",
                    time_text(delay_ns), time_text(sending_ns),
                    format_speed(TEXT_BUFFER, megabits));
    return true;
}

bool why_lost_or_late(struct checks *checks, struct finding *finding, const struct model_qp *qp,
                      const struct model_qp *peer, const struct model_wr *wr)
{
    return why_congested(checks, finding, qp, peer, wr) ||
           (qp->attr.timeout && why_too_far(finding, qp, peer, wr));
}
