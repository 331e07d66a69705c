/* Buffers that are touched, unmapped or deregistered while they are the device's. */
#include "traces/checks/model.h"

/* A counter or a flag that is written again while an earlier value is on its way does no harm. */
enum { LONGEST_COUNTER = 16 };

static bool overlap(const struct piece *piece, uint64_t addr, uint64_t length)
{
    return piece->length && length &&
           (piece->addr - addr < length || addr - piece->addr < piece->length);
}

static struct finding about(enum check kind, const struct seen *owner, const struct seen_work *work,
                            const char *verdict)
{
    return draft(kind, model.here, "The buffer of the %s on %s %s", work_text(work),
                 thing_text(owner), verdict);
}

static void key_by_post(struct finding *finding, const struct seen_work *work)
{
    finding->key = hash64(work->posted.host, work->posted.stack);
    finding->suspicion = SUSPECT_HAZARD;
}

void on_buffer_touched(void)
{
    const struct buffer_touched_fields *touch = FIELDS(buffer_touched);
    struct seen_qp *qp = touch->index ? thing_named(OBJ_QP, touch->qpn) : NULL;
    struct seen_srq *srq = touch->index ? NULL : thing_named(OBJ_SRQ, touch->qpn);
    struct seen_queue *queue =
        qp ? (touch->receive ? &qp->receives : &qp->sends) : (srq ? &srq->receives : NULL);
    struct seen_work *work = queue ? work_numbered(queue, touch->index, touch->wr_id) : NULL;

    if (!work)
        return;

    bool outgoing = !work->receive && !work_fetches(work);
    struct finding finding =
        about(outgoing ? CHECK_SEND_BUFFER_CHANGED
                       : (touch->writing ? CHECK_BUFFER_WRITTEN : CHECK_EARLY_READ),
              qp ? &qp->it : &srq->it, work,
              touch->writing ? "was written before its completion was polled"
                             : "was read before its completion was polled");

    explain(&finding,
            outgoing         ? "The device may read 0x%" PRIx64 " at any time until then."
            : touch->writing ? "The device may write 0x%" PRIx64 " at any time until then."
                             : "Until then, 0x%" PRIx64 " may hold old data, new data or a mix.",
            touch->addr);
    mark(&finding, touch->writing ? "written" : "read", model.here);
    mark(&finding, "posted", work->posted);
    finding.severity = SEVERITY_WARNING;
    finding.suspicion = SUSPECT_HAZARD;
    work->touched = model.here;
    if (outgoing)
        key_by_post(&finding, work);
    report(&finding);
}

void on_buffer_changed(void)
{
    struct seen_qp *qp = qp_named(FIELDS(buffer_changed)->qpn);
    const struct seen_work *work =
        qp ? work_numbered(&qp->sends, FIELDS(buffer_changed)->index ?: UINT64_MAX, 0) : NULL;

    if (!work)
        return;

    struct finding finding = about(CHECK_SEND_BUFFER_CHANGED, &qp->it, work,
                                   "changed between the post and the device's reading it");

    explain(&finding, "The peer gets other data than was posted.");
    mark(&finding, "written", work->touched);
    mark(&finding, "posted", work->posted);
    key_by_post(&finding, work);
    finding.count = !work->touched.event;
    if (!work_takes_receive(work) && work->is.length <= LONGEST_COUNTER)
        finding.severity = SEVERITY_WARNING;
    report(&finding);
}

/* Any request that is the device's, and has memory in the range or, with an lkey, under that key.
 */
static const struct seen_work *user_in(const struct seen_queue *queue, struct piece range)
{
    EACH_WORK (work, queue) {
        /* An unsignalled request stays listed long after it is done. */
        if (!work->signalled || work->failed)
            continue;
        for (const struct piece *piece = work->pieces; piece < work->pieces + work->piece_count;
             piece++)
            if (range.lkey ? piece->lkey == range.lkey : overlap(piece, range.addr, range.length))
                return work;
    }
    return NULL;
}

static void report_user(enum check kind, const char *verb, const struct seen *owner,
                        const struct seen_work *work)
{
    if (!work)
        return;

    struct finding finding = about(kind, owner, work, phrase("was %s while it was posted", verb));

    explain(&finding,
            kind == CHECK_BUFFER_UNMAPPED
                ? "The device goes on using the old pages, which the program no longer sees."
                : "If the device gets to the request now, the QP fails.");
    mark(&finding, verb, model.here);
    mark(&finding, "posted", work->posted);
    /* Idle receives at shutdown are the usual case. */
    if (work->receive && kind == CHECK_BUFFER_DEREGISTERED)
        finding.severity = SEVERITY_NOTE;
    else
        finding.suspicion = SUSPECT_HAZARD;
    report(&finding);
}

static void check_users(enum check kind, const char *verb, struct piece range)
{
    EACH_THING (qp, qp, OBJ_QP)
        if (qp->it.process == model.process && qp->attr.state != IBV_QPS_ERR)
            report_user(kind, verb, &qp->it,
                        user_in(&qp->sends, range) ?: user_in(&qp->receives, range));
    EACH_THING (srq, srq, OBJ_SRQ)
        if (srq->it.process == model.process)
            report_user(kind, verb, &srq->it, user_in(&srq->receives, range));
}

void check_deregistration(const struct seen_mr *mr)
{
    if (mr->is.lkey && mr->was_posted)
        check_users(CHECK_BUFFER_DEREGISTERED, "deregistered", (struct piece){.lkey = mr->is.lkey});
}

static struct finding about_stale(const struct seen_mr *mr, const char *what)
{
    struct finding finding = draft(CHECK_STALE_REGISTRATION, model.here, "%s", what);

    explain(&finding,
            "The region with lkey 0x%" PRIx64 " keeps the old pages of 0x%" PRIx64 " to 0x%" PRIx64
            ", whatever is mapped there now.",
            mr->is.lkey, mr->gone.addr, mr->gone.addr + mr->gone.length);
    finding.key = hash64(mr->unmapped.host, mr->unmapped.stack);
    return finding;
}

static void report_stale(struct finding *finding, const struct seen_mr *mr)
{
    mark(finding, "unmapped", mr->unmapped);
    mark(finding, "registered", mr->it.created);
    report(finding);
}

void on_unmapped(void)
{
    const struct unmapped_fields *range = FIELDS(unmapped);

    EACH_THING (mr, mr, OBJ_MR) {
        if (mr->it.process != model.process ||
            !overlap(&(struct piece){mr->is.addr, mr->is.length}, range->addr, range->length))
            continue;
        mr->gone = (struct piece){range->addr, range->length};
        mr->unmapped = model.here;

        struct finding finding = about_stale(mr, "Registered memory was unmapped");

        finding.severity = SEVERITY_NOTE;
        report_stale(&finding, mr);
    }
    check_users(CHECK_BUFFER_UNMAPPED, "unmapped", (struct piece){range->addr, range->length});
}

void check_mapped(const struct seen *owner, const struct seen_work *work)
{
    for (const struct piece *piece = work->pieces; piece < work->pieces + work->piece_count;
         piece++) {
        struct seen_mr *mr = sibling(owner, OBJ_MR, piece->lkey);

        if (!mr)
            continue;
        mr->was_posted = true;
        if (mr->it.destroyed.event || mr->is.iova != mr->is.addr ||
            !overlap(piece, mr->gone.addr, mr->gone.length))
            continue;

        struct finding finding =
            about_stale(mr, phrase("%s was posted with the key of memory that had been unmapped",
                                   work_text(work)));

        mark(&finding, "posted", model.here);
        finding.count = 0;
        report_stale(&finding, mr);
    }
}

void on_orphan_dma(void)
{
    EACH_THING (mr, mr, OBJ_MR) {
        if (mr->it.process != model.process || mr->is.addr != FIELDS(orphan_dma)->addr ||
            !mr->unmapped.event)
            continue;

        struct finding finding =
            about_stale(mr, phrase("The device %s registered memory that had been unmapped",
                                   FIELDS(orphan_dma)->writing ? "wrote to" : "read from"));

        finding.severity = SEVERITY_WARNING;
        finding.suspicion = SUSPECT_HAZARD;
        finding.count = 0;
        report_stale(&finding, mr);
    }
}

void on_overtaken(void)
{
    const struct overtaken_fields *write = FIELDS(overtaken);
    const struct seen_mr *mr = map_get(&model.host->keys, write->rkey);
    struct finding finding =
        draft(CHECK_RELAXED_ORDER, model.here,
              "%s of an RDMA WRITE reached 0x%" PRIx64 " after data that was sent later",
              counted(write->length, "byte"), write->addr);

    explain(&finding, "The region has IBV_ACCESS_RELAXED_ORDERING, which allows that.");
    if (mr)
        mark(&finding, "registered", mr->it.created);
    finding.suspicion = SUSPECT_HAZARD;
    report(&finding);
}
