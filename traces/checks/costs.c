#include "traces/checks/costs.h"

#include "traces/checks/cm.h"
#include "traces/checks/phrases.h"
#include "traces/checks/special_mrs.h"

/* A loss that a user would notice. The usual timeout, 14, costs 67 ms for one lost packet. */
#define NOTICEABLE_LOSS_NS (100 * MILLISECOND)

/* With fewer connections, growth cannot be told from a pool that is filled as it is needed. */
enum { MIN_GROWTH_STEPS = 4 };

static void explain_rnr_timer(struct checks *checks, struct finding *finding, struct model_qp *qp)
{
    const struct model_qp *peer = peer_of(checks, qp);

    if (!peer)
        return;
    finding_explain(finding, "%s has a min_rnr_timer of %" PRIu64 "%s.", peer_text(peer),
                    peer->attr.min_rnr_timer,
                    peer->attr.min_rnr_timer ? ""
                    : peer->cm_call.event    ? ", as rdma_cm leaves it, which means 655 ms"
                                             : ", which means 655 ms");
    finding_relate(finding, "timer set", peer->to_rtr);
}

void report_retries(struct checks *checks, struct model_qp *qp)
{
    const struct model_wr *wr = queue_at(&qp->sends, qp->retry.index);

    if (!wr)
        return;

    const char *waited = met_slow_fault(checks, qp, wr)
                             ? "met a page fault at the peer, and waited after an RNR NAK"
                             : "found no receive, and waited after an RNR NAK";
    struct finding finding = finding_draft(qp->retry.rnr ? CHECK_RNR_WAIT : CHECK_RETRANSMISSION,
                                           qp->retry_began, "%s on %s %s", wr_text(wr), qp_text(qp),
                                           qp->retry.rnr ? waited : "had to be sent again");

    finding_relate(&finding, "posted", wr->posted);
    finding.lost_ns = checks->here.time_ns - qp->retry_began.time_ns + qp->retry_waited_ns;
    if (qp->retry.rnr)
        explain_rnr_timer(checks, &finding, qp);
    else if (*qp->last_loss)
        finding_explain(&finding, "Its packets were lost: %s.", qp->last_loss);
    finding_report(checks, &finding);
}

void report_full_backlog(struct checks *checks)
{
    uint64_t to = AS(packet_lost, checks->event)->to;
    const struct model_cm_id *connecting = NULL;
    struct finding finding = finding_draft(
        CHECK_CONNECT_RESENT, checks->here,
        "A connect request was dropped, because the backlog of host%" PRIu64 "'s listener was full",
        to);

    finding_explain(&finding, checks->has_iwarp
                                  ? "On iWARP the connect is then rejected."
                                  : "Nobody is told, and rdma_cm sends it again after about 4 s.");
    EACH_OBJECT (checks, cm_id, id, OBJ_CM_ID) {
        if (id->listening.event && id->base.created.host == to) {
            finding_explain(&finding, "The listener at %s has a backlog of %" PRId64 ".",
                            id->address, id->backlog);
            finding_relate(&finding, "listening", id->listening);
        }
        if (id->connecting.event && id->base.process->host == checks->host)
            connecting = id;
    }
    if (connecting)
        finding_relate(&finding, "connecting", connecting->connecting);
    finding.rank = RANK_HAZARD;
    finding_report(checks, &finding);
}

void check_retry_counts(struct checks *checks, const struct model_qp *qp, const struct model_wr *wr)
{
    bool for_loss = !qp->sends.posted && !qp->attr.retry_cnt && qp->attr.timeout;
    bool for_receive = wr->message == 1 && !qp->attr.rnr_retry;

    if ((!for_loss && !for_receive) || qp->caps.type != IBV_QPT_RC || !qp->to_rts.event ||
        checks->has_iwarp)
        return;

    struct finding finding = finding_draft(
        CHECK_NO_RETRIES, checks->here, "%s has %s", qp_text(qp),
        for_loss ? "a retry_cnt of 0, so one lost packet breaks its connection"
                 : "an rnr_retry of 0, so one receive that is posted late breaks its connection");

    if (qp->cm_call.event)
        finding_explain(&finding, "rdma_cm takes it from %s.",
                        for_loss ? "the retry_count that rdma_connect is given"
                                 : "the rnr_retry_count that the peer gives");
    finding_relate(&finding, "retries set", qp->to_rts);
    /* A program that counts its peer's receives needs no RNR retries. */
    if (!for_loss)
        finding.severity = SEVERITY_NOTE;
    finding_report(checks, &finding);
}

void check_failed_destroy(const struct model_object *object)
{
    struct finding *finding = object->failed_destroy;

    if (!finding || finding->severity != SEVERITY_NOTE)
        return;
    finding_explain(finding, "%s call was never repeated, so %s was never destroyed.",
                    finding->count > 1 ? "At least once the" : "The", object_text(object));
    finding->severity = SEVERITY_WARNING;
}

/* The live objects that one stack has made since the first connection ended. */
struct creation_site {
    const struct model_object *last;
    uint64_t count, steps; /* the second counts the gaps between connections that have some */
};

static void report_growth(struct checks *checks, const struct creation_site *site)
{
    const struct model_object *last = site->last;
    struct finding finding = finding_draft(CHECK_GROWING_LEAK, last->created,
                                           "One call has left %s behind, over %s that ended",
                                           counted(site->count, name_of("thing", last->type)),
                                           counted(connections_ended(last->process), "connection"));

    finding_relate(&finding, "created", last->created);
    finding.key = hash64(hash64(last->created.host, last->created.stack), last->type);
    finding_report(checks, &finding);
}

static void check_growth_of(struct checks *checks, const struct model_process *process,
                            enum object_type type, uint64_t connected)
{
    uint64_t ended = connections_ended(process);
    struct creation_site *sites = NULL;
    const struct model_object *object;
    struct map by_stack = {0}; /* to the index, plus 1 */
    size_t count = 0;

    TAILQ_FOREACH (object, &checks->live[type], link) {
        if (object->process != process || !object->connections_before || object->failed_destroy)
            continue;

        uintptr_t number = (uintptr_t)map_get(&by_stack, object->created.stack);

        if (!number) {
            APPEND(sites, count, (struct creation_site){0});
            map_put(&by_stack, object->created.stack, (void *)(number = count));
        }

        struct creation_site *site = &sites[number - 1];

        site->steps += !site->last || site->last->connections_before != object->connections_before;
        site->count++;
        site->last = object;
    }
    /* The connections that still stand need their objects, and a pool stops growing. */
    for (size_t i = 0; i < count; i++)
        if (sites[i].steps >= MIN_GROWTH_STEPS + connected &&
            sites[i].last->connections_before + 1 >= ended - ended / MIN_GROWTH_STEPS)
            report_growth(checks, &sites[i]);
    map_clear(&by_stack);
    free(sites);
}

void check_growth(struct checks *checks, const struct model_process *process)
{
    uint64_t connected = 0;

    if (connections_ended(process) < MIN_GROWTH_STEPS || checks->has_gaps)
        return;
    EACH_OBJECT (checks, qp, qp, OBJ_QP)
        connected += qp->base.process == process && qp->attr.state != IBV_QPS_ERR;
    for (enum object_type type = 0; type < OBJ_CM_EVENT; type++)
        check_growth_of(checks, process, type, connected);
}

/* Time that is lost after an injected fault or delay is rdmasim's doing, and stays a note. */
void conclude_costs(struct checks *checks)
{
    for (size_t i = 0; i < checks->findings.count; i++) {
        struct finding *finding = checks->findings.all[i];

        if (finding->lost_ns >= NOTICEABLE_LOSS_NS && !checks->last_fault && !checks->has_choices)
            finding->severity = MIN(finding->severity, SEVERITY_WARNING);
    }
}
