/* Buffers that are touched, unmapped or deregistered while the device owns them. See misuse.h. */
#include "traces/checks/misuse.h"
#include "traces/checks/phrases.h"
#include "traces/checks/special_mrs.h"

/* A WRITE of up to this size may be a counter or a flag, which is often harmless to overwrite. */
enum { MAX_COUNTER_BYTES = 16 };

/* No simulated call takes this long, so what is older came before the call began. */
#define MAX_CALL_NS (500 * MICROSECOND)

static bool overlap(const struct model_sge *sge, uint64_t addr, uint64_t length)
{
    return sge->length && length && (sge->addr - addr < length || addr - sge->addr < sge->length);
}

static struct finding draft_about_buffer(struct checks *checks, enum check kind,
                                         const struct model_object *owner,
                                         const struct model_wr *wr, const char *verdict)
{
    return finding_draft(kind, checks->here, "The buffer of the %s on %s %s", wr_text(wr),
                         object_text(owner), verdict);
}

static void key_by_post(struct finding *finding, const struct model_wr *wr)
{
    finding->key = hash64(wr->posted.host, wr->posted.stack);
    finding->rank = RANK_HAZARD;
}

/* The event names an SRQ's WR by an index of 0, the SRQ's handle in `qpn`, and the wr_id. */
void on_buffer_touched(struct checks *checks)
{
    const struct buffer_touched_fields *touch = AS(buffer_touched, checks->event);
    struct model_qp *qp = touch->index ? model_find(checks, OBJ_QP, touch->qpn) : NULL;
    struct model_srq *srq = touch->index ? NULL : model_find(checks, OBJ_SRQ, touch->qpn);
    struct model_queue *queue =
        qp ? (touch->receive ? &qp->receives : &qp->sends) : (srq ? &srq->receives : NULL);
    struct model_wr *wr =
        queue ? queue_find(queue, (struct wr_ref){.index = touch->index, .wr_id = touch->wr_id})
              : NULL;

    if (touch->in_grh)
        report_undefined_grh(checks);
    if (!wr || touch->in_grh)
        return;

    bool outgoing = !wr->receive && !wr_is_rd_atomic(wr);
    struct finding finding =
        draft_about_buffer(checks,
                           outgoing ? CHECK_SEND_BUFFER_CHANGED
                                    : (touch->writing ? CHECK_BUFFER_WRITTEN : CHECK_EARLY_READ),
                           qp ? &qp->base : &srq->base, wr,
                           touch->writing ? "was written before its completion was polled"
                                          : "was read before its completion was polled");

    finding_explain(&finding,
                    outgoing         ? "The device may read 0x%" PRIx64 " at any time until then."
                    : touch->writing ? "The device may write 0x%" PRIx64 " at any time until then."
                                     : "Until then, 0x%" PRIx64
                                       " may hold old data, new data or a mix.",
                    touch->addr);
    finding_relate(&finding, touch->writing ? "written" : "read", checks->here);
    finding_relate(&finding, "posted", wr->posted);
    finding.severity = SEVERITY_WARNING;
    finding.rank = RANK_HAZARD;
    wr->touched = checks->here;
    if (outgoing)
        key_by_post(&finding, wr);
    finding_report(checks, &finding);
}

void on_buffer_changed(struct checks *checks)
{
    struct model_qp *qp = model_find_qp(checks, AS(buffer_changed, checks->event)->qpn);
    const struct model_wr *wr =
        qp ? queue_at(&qp->sends, AS(buffer_changed, checks->event)->index) : NULL;

    if (!wr)
        return;

    struct finding finding =
        draft_about_buffer(checks, CHECK_SEND_BUFFER_CHANGED, &qp->base, wr,
                           "changed between the post and the device's reading it");

    finding_explain(&finding, "The peer gets other data than was posted.");
    finding_relate(&finding, "written", wr->touched);
    finding_relate(&finding, "posted", wr->posted);
    key_by_post(&finding, wr);
    finding.count = !wr->touched.event;
    if (!wr_consumes_recv(wr) && wr->attr.length <= MAX_COUNTER_BYTES)
        finding.severity = SEVERITY_WARNING;
    finding_report(checks, &finding);
}

/* An outstanding WR with an SGE in the range or, if the range has an lkey, with that key.
 * The first `finished` WRs for the wire are left out: the device is done with their buffers. */
static const struct model_wr *wr_using(const struct model_queue *queue, struct model_sge range,
                                       uint64_t finished)
{
    EACH_WR (wr, queue) {
        /* An unsignalled WR stays listed long after it is done. */
        if (!wr->signalled || wr->failed || (wr->on_wire && wr->on_wire <= finished))
            continue;
        for (const struct model_sge *sge = wr->sges; sge < wr->sges + wr->sge_count; sge++)
            if (range.lkey ? sge->lkey == range.lkey : overlap(sge, range.addr, range.length))
                return wr;
    }
    return NULL;
}

/* Only pinned pages stay with the device when the program unmaps them. */
static bool uses_pinned_memory(const struct model_object *owner, const struct model_wr *wr)
{
    for (const struct model_sge *sge = wr->sges; sge < wr->sges + wr->sge_count; sge++) {
        const struct model_mr *mr = model_sibling(owner, OBJ_MR, sge->lkey);

        if (!mr || mr_pinned_bytes(&mr->attr))
            return true;
    }
    return false;
}

static void report_buffer_in_use(struct checks *checks, enum check kind, const char *verb,
                                 const struct model_object *owner, const struct model_wr *wr)
{
    if (!wr || (kind == CHECK_BUFFER_UNMAPPED && !uses_pinned_memory(owner, wr)))
        return;

    struct finding finding =
        draft_about_buffer(checks, kind, owner, wr, phrase("was %s while it was posted", verb));

    finding_explain(
        &finding, kind == CHECK_BUFFER_UNMAPPED
                      ? "The device goes on using the old pages, which the program no longer sees."
                      : "If the device gets to the request now, the QP fails.");
    finding_relate(&finding, verb, checks->here);
    finding_relate(&finding, "posted", wr->posted);
    /* Idle receives at shutdown are the usual case. */
    if (wr->receive && kind == CHECK_BUFFER_DEREGISTERED)
        finding.severity = SEVERITY_NOTE;
    /* A simulated device reports the harm itself, if any comes of it. */
    else if (!checks->config.simulated)
        finding.rank = RANK_HAZARD;
    finding_report(checks, &finding);
}

/* A call's event comes when it returns, and the device may have finished only in the meantime. */
static uint64_t finished_before_call(const struct checks *checks, const struct model_qp *qp)
{
    const struct event_location *at = &qp->wire.finished_at;

    return at->event < checks->thread->last_call || checks->here.time_ns - at->time_ns > MAX_CALL_NS
               ? qp->wire.finished
               : 0;
}

static void check_buffer_in_use(struct checks *checks, enum check kind, const char *verb,
                                struct model_sge range)
{
    EACH_OBJECT (checks, qp, qp, OBJ_QP)
        if (qp->base.process == checks->process && qp->attr.state != IBV_QPS_ERR)
            report_buffer_in_use(checks, kind, verb, &qp->base,
                                 wr_using(&qp->sends, range, finished_before_call(checks, qp))
                                     ?: wr_using(&qp->receives, range, 0));
    EACH_OBJECT (checks, srq, srq, OBJ_SRQ)
        if (srq->base.process == checks->process)
            report_buffer_in_use(checks, kind, verb, &srq->base,
                                 wr_using(&srq->receives, range, 0));
}

void check_deregistration(struct checks *checks, const struct model_mr *mr)
{
    if (mr->attr.lkey && mr->was_posted)
        check_buffer_in_use(checks, CHECK_BUFFER_DEREGISTERED, "deregistered",
                            (struct model_sge){.lkey = mr->attr.lkey});
}

static struct finding draft_stale_mr(struct checks *checks, const struct model_mr *mr,
                                     const char *what)
{
    struct finding finding = finding_draft(CHECK_STALE_REGISTRATION, checks->here, "%s", what);

    finding_explain(&finding,
                    "The region with lkey 0x%" PRIx64 " keeps the old pages of 0x%" PRIx64
                    " to 0x%" PRIx64 ", whatever is mapped there now.",
                    mr->attr.lkey, mr->unmapped_range.addr,
                    mr->unmapped_range.addr + mr->unmapped_range.length);
    finding.key = hash64(mr->unmapped.host, mr->unmapped.stack);
    return finding;
}

static void report_stale(struct checks *checks, struct finding *finding, const struct model_mr *mr)
{
    finding_relate(finding, "unmapped", mr->unmapped);
    finding_relate(finding, "registered", mr->base.created);
    finding_report(checks, finding);
}

void on_unmapped(struct checks *checks)
{
    const struct unmapped_fields *range = AS(unmapped, checks->event);

    EACH_OBJECT (checks, mr, mr, OBJ_MR) {
        if (mr->base.process != checks->process || mr->attr.off_host ||
            !overlap(&(struct model_sge){mr->attr.addr, mr->attr.length}, range->addr,
                     range->length))
            continue;
        mr->unmapped_range = (struct model_sge){range->addr, range->length};
        mr->unmapped = checks->here;
        if (mr_is_paged(mr))
            continue;

        struct finding finding = draft_stale_mr(checks, mr, "Registered memory was unmapped");

        finding.severity = SEVERITY_NOTE;
        report_stale(checks, &finding, mr);
    }
    check_buffer_in_use(checks, CHECK_BUFFER_UNMAPPED, "unmapped",
                        (struct model_sge){range->addr, range->length});
}

void check_mapped(struct checks *checks, const struct model_object *owner,
                  const struct model_wr *wr)
{
    for (const struct model_sge *sge = wr->sges; sge < wr->sges + wr->sge_count; sge++) {
        struct model_mr *mr = model_sibling(owner, OBJ_MR, sge->lkey);

        if (!mr)
            continue;
        mr->was_posted = true;
        if (mr_is_paged(mr))
            check_paging_offered(checks, owner, wr, mr);
        if (mr->base.destroyed.event || mr_is_paged(mr) || mr->attr.iova != mr->attr.addr ||
            !overlap(sge, mr->unmapped_range.addr, mr->unmapped_range.length))
            continue;

        struct finding finding = draft_stale_mr(
            checks, mr,
            phrase("%s was posted with the key of memory that had been unmapped", wr_text(wr)));

        finding_relate(&finding, "posted", checks->here);
        finding.count = 0;
        report_stale(checks, &finding, mr);
    }
}

void on_orphan_dma(struct checks *checks)
{
    EACH_OBJECT (checks, mr, mr, OBJ_MR) {
        if (mr->base.process != checks->process || mr_is_paged(mr) ||
            mr->attr.addr != AS(orphan_dma, checks->event)->addr || !mr->unmapped.event)
            continue;

        struct finding finding = draft_stale_mr(
            checks, mr,
            phrase("The device %s registered memory that had been unmapped",
                   AS(orphan_dma, checks->event)->writing ? "wrote to" : "read from"));

        finding.severity = SEVERITY_WARNING;
        finding.rank = RANK_HAZARD;
        finding.count = 0;
        report_stale(checks, &finding, mr);
    }
}

void on_overtaken(struct checks *checks)
{
    const struct overtaken_fields *write = AS(overtaken, checks->event);
    const struct model_mr *mr = map_get(&checks->host->keys, write->rkey);
    struct finding finding =
        finding_draft(CHECK_RELAXED_ORDER, checks->here,
                      "%s of an RDMA WRITE reached 0x%" PRIx64 " after data that was sent later",
                      counted(write->length, "byte"), write->addr);

    finding_explain(&finding, "The region has IBV_ACCESS_RELAXED_ORDERING, which allows that.");
    if (mr)
        finding_relate(&finding, "registered", mr->base.created);
    finding.rank = RANK_HAZARD;
    finding_report(checks, &finding);
}
