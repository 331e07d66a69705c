/* Mistakes that no verb refuses, and that show only in the order of calls. See misuse.h. */
#include "traces/checks/misuse.h"
#include "traces/checks/phrases.h"

/* A process that uses a device without having opened it has its parent's. */
static bool is_inherited(const struct model_mr *mr, const struct model_process *process)
{
    return mr && mr->base.process != process && !map_get(&process->contexts, mr->base.context);
}

static void report_inherited(struct checks *checks, const struct model_mr *mr)
{
    struct finding finding =
        finding_draft(CHECK_INHERITED_REGION, checks->here,
                      "A child of fork uses %s, which its parent on host%u registered",
                      object_text(&mr->base), mr->base.created.host);

    finding_explain(&finding, "The device goes on using the parent's pages. Unless they are "
                              "MAP_SHARED, the child has a copy that the device never sees.");
    finding_relate(&finding, "registered", mr->base.created);
    finding_relate(&finding, "posted", checks->here);
    finding.rank = RANK_HAZARD;
    finding_report(checks, &finding);
}

void check_inherited_lkey(struct checks *checks, uint64_t lkey)
{
    if (!checks->config.simulated || current_device(checks))
        return;

    const struct model_mr *mr = map_get(&checks->host->keys, lkey);

    if (is_inherited(mr, checks->process))
        report_inherited(checks, mr);
}

static void check_inherited_rkey(struct checks *checks, const struct model_qp *peer, uint64_t rkey)
{
    const struct model_mr *mr = map_get(&peer->base.process->host->keys, rkey);

    if (is_inherited(mr, peer->base.process))
        report_inherited(checks, mr);
}

/*
 * In a protocol where each message makes its receiver READ a buffer, two messages that name one
 * buffer are safe only if the first READ is over before the second message is posted.
 */
static void check_second_read(struct checks *checks, const struct model_qp *qp,
                              const struct model_wr *wr)
{
    const struct overlapped_read *first = &qp->overlapped_read;

    if (qp->messages_received <= first->received || qp->messages_received > first->offered ||
        wr->attr.remote_addr != first->addr || wr->attr.rkey != first->rkey)
        return;

    struct finding finding = finding_draft(
        CHECK_BUFFER_REUSED, checks->here,
        "%s reads 0x%" PRIx64 " for message %" PRIu64 ", as it did for message %" PRIu64,
        qp_text(qp), first->addr, qp->messages_received, first->received);

    finding_explain(&finding, "The peer had posted the later message before the first READ was "
                              "over, so both READs may get the later data.");
    finding_relate(&finding, "offered again", first->peer_posted);
    finding_relate(&finding, "first READ", first->posted);
    finding.rank = RANK_HAZARD;
    finding_report(checks, &finding);
}

void check_remote_access(struct checks *checks, struct model_qp *qp, struct model_wr *wr)
{
    const struct model_qp *peer = checks->config.simulated ? peer_of(checks, qp) : NULL;

    if (peer && !peer->base.device)
        check_inherited_rkey(checks, peer, wr->attr.rkey);
    wr->received_before = qp->messages_received;
    if (wr->attr.opcode == IBV_WR_RDMA_READ)
        check_second_read(checks, qp, wr);
}

void note_read_done(struct checks *checks, struct model_qp *qp, const struct model_wr *wr)
{
    const struct model_qp *peer = wr->received_before ? peer_of(checks, qp) : NULL;

    if (peer && peer->last_sent && peer->messages_sent > wr->received_before && !checks->has_gaps)
        qp->overlapped_read = (struct overlapped_read){.posted = wr->posted,
                                                       .peer_posted = peer->last_sent->posted,
                                                       .addr = wr->attr.remote_addr,
                                                       .rkey = wr->attr.rkey,
                                                       .received = wr->received_before,
                                                       .offered = peer->messages_sent};
}

/* memcpy() and libibverbs read those bytes too, and make nothing of them. */
void report_undefined_grh(struct checks *checks)
{
    const struct model_qp *qp = model_find(checks, OBJ_QP, AS(buffer_touched, checks->event)->qpn);
    const struct stack *stack = stack_at(checks->config.stacks, checks->here.stack);
    const struct module *module = stack ? module_of(checks->config.stacks, stack->frames[0]) : NULL;

    if (!qp || qp->caps.type != IBV_QPT_UD || !module || is_system_library(basename(module->path)))
        return;

    struct finding finding = finding_draft(
        CHECK_UNDEFINED_GRH, checks->here,
        "The program read the first 20 bytes of the GRH of a datagram on %s", qp_text(qp));

    finding_explain(&finding, "With RoCE v2 over IPv4 they are undefined, and the IP header is in "
                              "the other 20.");
    finding_relate(&finding, "read", checks->here);
    finding.rank = RANK_HAZARD;
    finding_report(checks, &finding);
}

static const struct model_cq *other_on_channel(struct checks *checks, const struct model_cq *cq)
{
    EACH_OBJECT (checks, cq, other, OBJ_CQ)
        if (other != cq && other->base.process == cq->base.process && other->channel == cq->channel)
            return other;
    return NULL;
}

void check_last_cq_event(struct checks *checks)
{
    EACH_OBJECT (checks, cq, cq, OBJ_CQ) {
        const struct model_cq *other = cq->base.process == checks->process &&
                                               cq->event_unanswered &&
                                               cq->notified.event == checks->thread->last_work
                                           ? other_on_channel(checks, cq)
                                           : NULL;

        if (!other)
            continue;

        struct finding finding = finding_draft(CHECK_EVENT_FOR_OTHER_CQ, cq->notified,
                                               "ibv_get_cq_event gave CQ %" PRIu64
                                               ", and the thread gave up without polling that one",
                                               cq->base.id);

        finding_explain(&finding,
                        "CQ %" PRIu64 " has the same channel, and their events come in any order.",
                        other->base.id);
        finding_relate(&finding, "event fetched", cq->notified);
        finding_relate(&finding, "gave up", checks->here);
        finding.rank = RANK_HAZARD;
        finding_report(checks, &finding);
    }
}
