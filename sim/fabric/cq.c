/*
 * CQs, and the delivery of CQEs to them. A CQE passes three stages, each of which keeps order:
 *
 * - cq_post(): jitter may defer it, and with it the later CQEs of its work queue
 * - post_in_order(): an injected delay holds it, and with it the later CQEs of its CQ
 * - post_now(): the `post_cqe` hook makes it visible, and an armed CQ raises its event
 */
#include "sim/fabric/transport.h"

uint32_t queue_size(const struct nic *nic, uint32_t wanted)
{
    uint32_t size = 0;

    if (!nic->setup->quirks.rounds_queues)
        return wanted;
    while (size < wanted)
        size = 2 * size + 1;
    return size;
}

static uint32_t cq_size(const struct nic *nic, uint32_t wanted)
{
    const struct grants *grants = &nic->setup->grants;

    for (uint32_t i = 0; i < grants->cq_count; i++)
        if (grants->cqs[i].asked == wanted)
            return MAX(wanted, grants->cqs[i].given);
    return queue_size(nic, wanted);
}

static bool size_allowed(const struct nic *nic, uint32_t wanted)
{
    return wanted >= 1 && wanted <= nic->setup->limits.cqes;
}

int cq_create(struct nic *nic, uint32_t wanted, struct cq **cq)
{
    int error = size_allowed(nic, wanted) ? NIC_TAKE(nic, cqs) : -EINVAL;

    if (error)
        return error;
    *cq = NEW(struct cq);
    **cq = (struct cq){.nic = nic, .size = cq_size(nic, wanted)};
    TAILQ_INIT(&(*cq)->delayed);
    return 0;
}

int cq_resize(struct cq *cq, uint32_t wanted, uint64_t unpolled)
{
    if (!size_allowed(cq->nic, wanted) || wanted < unpolled)
        return -EINVAL;
    cq->size = cq_size(cq->nic, wanted);
    return 0;
}

int cq_destroy(struct cq *cq)
{
    if (cq->users)
        return -EBUSY;
    assert(TAILQ_EMPTY(&cq->delayed)); /* each QP took its own with it */
    timer_cancel(fabric_of(cq->nic)->timeline, &cq->notify_timer);
    cq->nic->used.cqs--;
    free(cq);
    return 0;
}

void cq_arm(struct cq *cq, bool solicited_only)
{
    _Static_assert(ARMED_NONE < ARMED_SOLICITED && ARMED_SOLICITED < ARMED_ALL,
                   "the wider request wins");

    cq->armed = MAX(cq->armed, solicited_only ? ARMED_SOLICITED : ARMED_ALL);
}

void cq_overrun(struct cq *cq, struct qp *qp)
{
    if (!cq->overrun) {
        cq->overrun = true;
        nic_record(cq->nic, EVENT(cq_overrun, NULL, .size = cq->size, .qpn = qp->qpn,
                                  .receive = cq != qp->send_cq,
                                  .flushing = qp->attr.qp_state == IBV_QPS_ERR));
        fabric_of(cq->nic)->hooks->async(cq->nic, cq->owner, IBV_EVENT_CQ_ERR, 0);
    }
    if (qp->attr.qp_state == IBV_QPS_ERR)
        return;
    if (!quirks_of(qp)->few_async_events)
        qp_async(qp, IBV_EVENT_QP_FATAL);
    qp_fail(qp, "its CQ overran");
}

void cq_notify(struct cq *cq)
{
    cq->armed = ARMED_NONE;
    fabric_of(cq->nic)->hooks->notify(cq);
}

static void notify_timer_fire(struct timer *timer)
{
    struct cq *cq = CONTAINER_OF(timer, struct cq, notify_timer);

    timer_cancel(fabric_of(cq->nic)->timeline, timer);
    fabric_of(cq->nic)->hooks->notify(cq);
}

/* The CQ is disarmed at once, even if the event comes later. An earlier event is raised first. */
static void notify_with_jitter(struct cq *cq, struct qp *qp)
{
    struct timeline *timeline = fabric_of(cq->nic)->timeline;
    uint64_t delay_ns = jitter_ns(qp, JITTER_NOTIFY, ++qp->notifications, cq == qp->recv_cq);

    if (timer_armed(&cq->notify_timer))
        notify_timer_fire(&cq->notify_timer);
    if (!delay_ns) {
        cq_notify(cq);
        return;
    }
    cq->armed = ARMED_NONE;
    cq->notify_timer.fire = notify_timer_fire;
    timer_arm(timeline, &cq->notify_timer, timeline->now_ns + delay_ns);
}

/* Returns false on an overrun. An error counts as solicited; see ibv_req_notify_cq(3). */
static bool post_now(struct cq *cq, const struct pending_cqe *cqe)
{
    struct qp *qp = cqe->entry.qp;

    node_flush_deferred(cq->nic->node);
    if (fabric_of(cq->nic)->records_steps)
        nic_record(cq->nic,
                   EVENT(device_step, "completes", .posted_on = cq->nic->node->number,
                         .qpn = qp->qpn, .receive = cqe->entry.receive, .index = cqe->entry.freed));
    if ((cq->overrun && !quirks_of(qp)->few_async_events) ||
        !fabric_of(cq->nic)->hooks->post_cqe(cq, &cqe->entry))
        return cq->ignores_overrun;
    if (cq->armed == ARMED_ALL || (cq->armed == ARMED_SOLICITED &&
                                   (cqe->solicited || cqe->entry.wc.status != IBV_WC_SUCCESS)))
        notify_with_jitter(cq, qp);
    return true;
}

static struct pending_cqe *copy_cqe(const struct pending_cqe *cqe)
{
    return memcpy(NEW(struct pending_cqe), cqe, sizeof(*cqe));
}

static void arm_delay_timer(struct cq *cq, const struct pending_cqe *first)
{
    timer_arm(fabric_of(cq->nic)->timeline, &cq->delay_timer, first ? first->due_ns : NEVER);
}

static void delay_timer_fire(struct timer *timer)
{
    struct cq *cq = CONTAINER_OF(timer, struct cq, delay_timer);
    struct pending_cqe *first = TAILQ_FIRST(&cq->delayed);

    assert(first);
    arm_delay_timer(cq, TAILQ_NEXT(first, link));
    TAILQ_REMOVE(&cq->delayed, first, link);
    if (!post_now(cq, first))
        cq_overrun(cq, first->entry.qp);
    free(first);
}

static bool post_in_order(struct cq *cq, const struct pending_cqe *cqe)
{
    bool is_first = TAILQ_EMPTY(&cq->delayed);

    if (is_first && !cqe->due_ns)
        return post_now(cq, cqe);

    struct pending_cqe *copy = copy_cqe(cqe);

    TAILQ_INSERT_TAIL(&cq->delayed, copy, link);
    if (is_first) {
        cq->delay_timer.fire = delay_timer_fire;
        arm_delay_timer(cq, copy);
    }
    return true;
}

/* The caller may be in the middle of one of the QP's WQEs, so an overrun is left to the timer. */
void qp_flush_deferred_cqes(struct qp *qp, bool receive)
{
    struct timeline *timeline = fabric_of(qp->nic)->timeline;
    struct deferred_cqes *deferred = &qp->deferred[receive];

    if (TAILQ_EMPTY(&deferred->entries))
        return;
    if (receive)
        qp->nic->node->deferred_recv_qp = NULL;
    TAILQ_DRAIN (cqe, &deferred->entries, link) {
        deferred->overran |= !post_in_order(qp_cq(qp, receive), cqe);
        free(cqe);
    }
    timer_arm(timeline, &deferred->timer, deferred->overran ? timeline->now_ns : NEVER);
}

static void deferral_timer_fire(struct timer *timer)
{
    struct deferred_cqes *deferred = CONTAINER_OF(timer, struct deferred_cqes, timer);
    struct qp *qp = deferred->qp;
    bool receive = deferred == &qp->deferred[true], overran = deferred->overran;

    deferred->overran = false;
    qp_flush_deferred_cqes(qp, receive);
    if (overran)
        cq_overrun(qp_cq(qp, receive), qp);
}

static void drop_delayed(struct cq *cq, const struct qp *qp)
{
    const struct pending_cqe *first_kept = NULL;

    TAILQ_FOREACH_SAFE (cqe, &cq->delayed, link) {
        if (cqe->entry.qp == qp) {
            TAILQ_REMOVE(&cq->delayed, cqe, link);
            free(cqe);
        } else if (!first_kept) {
            first_kept = cqe;
        }
    }
    arm_delay_timer(cq, first_kept);
}

void qp_drop_pending_cqes(struct qp *qp)
{
    if (qp->nic->node->deferred_recv_qp == qp)
        qp->nic->node->deferred_recv_qp = NULL;
    for (size_t i = 0; i < COUNT(qp->deferred); i++) {
        struct deferred_cqes *deferred = &qp->deferred[i];

        TAILQ_DRAIN (cqe, &deferred->entries, link)
            free(cqe);
        timer_cancel(fabric_of(qp->nic)->timeline, &deferred->timer);
        deferred->overran = false;
    }
    drop_delayed(qp->send_cq, qp);
    drop_delayed(qp->recv_cq, qp);
}

static uint64_t cqe_jitter_ns(const struct cqe *cqe)
{
    const struct qp *qp = cqe->qp;

    if (cqe->wc.status != IBV_WC_SUCCESS)
        return 0;
    if (cqe->receive)
        return jitter_ns(qp, JITTER_RECV_CQE, qp->receives_before_reset + cqe->freed,
                         cqe->wc.opcode);
    return jitter_ns(qp, JITTER_SEND_CQE, qp->sends_before_reset + cqe->freed, cqe->wc.opcode);
}

/*
 * A send's CQE may be as late as its ACK could have been, so other queues may overtake it. Nothing
 * overtakes a receive's CQE: the sender may have its own CQE already, and may have told this host
 * by another way that the message is there. Jitter never defers an error.
 */
bool cq_post(const struct pending_cqe *cqe)
{
    struct qp *qp = cqe->entry.qp;
    bool receive = cqe->entry.receive;
    struct timeline *timeline = fabric_of(qp->nic)->timeline;
    struct deferred_cqes *deferred = &qp->deferred[receive];

    if (cqe->entry.wc.status != IBV_WC_SUCCESS)
        qp_flush_deferred_cqes(qp, receive);
    if (TAILQ_EMPTY(&deferred->entries)) {
        uint64_t delay_ns = cqe_jitter_ns(&cqe->entry);

        if (!delay_ns)
            return post_in_order(qp_cq(qp, receive), cqe);
        if (receive) {
            node_flush_deferred(qp->nic->node);
            assert(!qp->nic->node->deferred_recv_qp);
            qp->nic->node->deferred_recv_qp = qp;
        }
        deferred->qp = qp;
        deferred->timer.fire = deferral_timer_fire;
        timer_arm(timeline, &deferred->timer, timeline->now_ns + delay_ns);
    }

    struct pending_cqe *copy = copy_cqe(cqe);

    TAILQ_INSERT_TAIL(&deferred->entries, copy, link);
    return true;
}
