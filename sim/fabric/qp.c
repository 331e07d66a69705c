/* A QP's life: creation, posting, the error states with their flush, and reset. */
#include "sim/fabric/cm.h"
#include "sim/fabric/transport.h"

uint32_t qp_mtu(const struct qp *qp)
{
    bool negotiated = qp->type != IBV_QPT_UD && qp->attr.path_mtu;

    return negotiated ? 128U << qp->attr.path_mtu : (uint32_t)qp_port(qp)->setup->mtu;
}

struct port *qp_port(const struct qp *qp)
{
    return &qp->nic->ports[qp->attr.port_num ? qp->attr.port_num - 1 : 0];
}

uint16_t qp_pkey(const struct qp *qp)
{
    return qp_port(qp)->setup->pkeys[qp->attr.pkey_index < MAX_PKEYS ? qp->attr.pkey_index : 0];
}

void qp_async(struct qp *qp, enum ibv_event_type type)
{
    node_flush_deferred(qp->nic->node);
    fabric_of(qp->nic)->hooks->async(qp->nic, qp->owner, type, 0);
}

struct wqe *wqe_create(const struct wr_desc *wr, const struct wr_faults *faults)
{
    _Static_assert(offsetof(struct wqe, wr) + sizeof(*wr) == sizeof(struct wqe),
                   "the SGEs follow the WQE");
    struct wqe *wqe = xzalloc(offsetof(struct wqe, wr) + wr_desc_bytes(wr));

    memcpy(&wqe->wr, wr, wr_desc_bytes(wr));
    if (faults) {
        wqe->faults = NEW(struct wr_faults);
        *wqe->faults = *faults;
    }
    return wqe;
}

void wqe_free(struct wqe *wqe)
{
    if (wqe)
        free(wqe->faults);
    free(wqe);
}

static int check_init_attr(const struct nic *nic, const struct qp_init_attr *init)
{
    bool unreliable = init->type == IBV_QPT_UC || init->type == IBV_QPT_UD;

    if (init->type != IBV_QPT_RC && (!unreliable || nic->setup->link == LINK_IWARP))
        return -EOPNOTSUPP;
    return qp_check_sizes(nic->setup, init);
}

static void clear_transport(struct qp *qp)
{
    qp->attr = (struct ibv_qp_attr){.cap = qp->attr.cap};
    qp->path = (struct path){0};
    qp->requester =
        (struct requester){.timer.fire = retry_timer_fire, .fetch_timer.fire = fetch_timer_fire};
    qp->responder = (struct responder){0};
    qp->sends_before_reset += qp->sends_posted;
    qp->receives_before_reset += qp->receives_done;
    qp->sends_posted = qp->sends_done = qp->receives_done = 0;
    qp->moved_to_error = false;
    TAILQ_INIT(&qp->requester.queue);
    TAILQ_INIT(&qp->responder.responses);
    TAILQ_INIT(&qp->receives);
    TAILQ_INIT(&qp->deferred[false].entries);
    TAILQ_INIT(&qp->deferred[true].entries);
}

static void count_user(struct qp *qp, int change)
{
    qp->pd->users += change;
    qp->send_cq->users += change;
    qp->recv_cq->users += change;
    if (qp->srq)
        qp->srq->users += change;
}

int qp_create(const struct qp_init_attr *init, struct qp **qp)
{
    struct nic *nic = init->pd->nic;
    int error = check_init_attr(nic, init);

    if (error || (error = NIC_TAKE(nic, qps)))
        return error;

    struct qp *new = *qp = NEW(struct qp);
    uint32_t ordinal = ++nic->node->qps_created;

    *new = (struct qp){.nic = nic,
                       .pd = init->pd,
                       .ordinal = ordinal,
                       .type = init->type,
                       .signal_all = init->signal_all,
                       .send_cq = init->send_cq,
                       .recv_cq = init->recv_cq,
                       .srq = init->srq,
                       .attr.cap = qp_granted_sizes(nic, init, ordinal)};
    clear_transport(new);
    do
        new->qpn = nic->next_qpn++ % MULTICAST_QPN;
    while (new->qpn <= GSI_QPN || map_get(&nic->qps, new->qpn));
    map_put(&nic->qps, new->qpn, new);
    TAILQ_INSERT_TAIL(&nic->all_qps, new, on_nic);
    count_user(new, +1);
    return 0;
}

/* Ends the QP's activity on the wire, and its iWARP connection. Its WQEs stay. */
static void stop_transport(struct qp *qp)
{
    retry_timer_stop(qp);
    timer_cancel(fabric_of(qp->nic)->timeline, &qp->requester.fetch_timer);
    responses_drop(qp);
    port_unschedule_qp(qp);
    fabric_changed(fabric_of(qp->nic));
    if (qp->connection)
        cm_iwarp_qp_stopped(qp);
}

void qp_reset(struct qp *qp)
{
    stop_transport(qp);
    qp_drop_pending_cqes(qp);
    TAILQ_DRAIN (wqe, &qp->requester.queue, link)
        wqe_free(wqe);
    TAILQ_DRAIN (wqe, &qp->receives, link)
        wqe_free(wqe);
    wqe_free(qp->responder.receive);
    free(qp->responder.atomic_results);
    /* Nothing may point into what is cleared next. */
    assert(!timer_armed(&qp->requester.timer) && !timer_armed(&qp->requester.fetch_timer) &&
           !qp->requester.parked_period_ns);
    clear_transport(qp);
}

int qp_destroy(struct qp *qp)
{
    if (qp->attachments || (qp->bound_mws && quirks_of(qp)->mw_holds_qp))
        return -EBUSY;
    qp_reset(qp);
    count_user(qp, -1);
    map_remove(&qp->nic->qps, qp->qpn);
    TAILQ_REMOVE(&qp->nic->all_qps, qp, on_nic);
    qp->nic->used.qps--;
    free(qp);
    return 0;
}

static void flush_sends(struct qp *qp)
{
    qp->requester.next = NULL;
    TAILQ_DRAIN (wqe, &qp->requester.queue, link) {
        wqe->status = IBV_WC_SUCCESS; /* its own error was never reached, so is not reported */
        complete_send(qp, wqe, IBV_WC_WR_FLUSH_ERR);
    }
}

static void flush_receives(struct qp *qp)
{
    const struct ibv_wc flushed = {.status = IBV_WC_WR_FLUSH_ERR};

    /* A receive that is partly filled is the oldest. */
    if (qp->responder.receive)
        TAILQ_INSERT_HEAD(&qp->receives, qp->responder.receive, link);
    qp->responder.receive = NULL;
    TAILQ_DRAIN (wqe, &qp->receives, link)
        complete_receive(qp, wqe, flushed, false);
}

static void enter_error(struct qp *qp, enum ibv_qp_state state, const char *why)
{
    if (why)
        nic_record(qp->nic, EVENT(qp_failed, why, .qpn = qp->qpn));
    qp_flush_deferred_cqes(qp, false);
    node_flush_deferred(qp->nic->node);
    qp->attr.qp_state = state;
    qp->attr.sq_draining = false;
    fabric_of(qp->nic)->hooks->qp_changed(qp);
    flush_sends(qp);
}

void qp_fail(struct qp *qp, const char *why)
{
    if (qp->attr.qp_state == IBV_QPS_ERR)
        return;
    enter_error(qp, IBV_QPS_ERR, why);
    stop_transport(qp);
    flush_receives(qp);
    if (qp->srq && !quirks_of(qp)->no_last_wqe_event)
        qp_async(qp, IBV_EVENT_QP_LAST_WQE_REACHED);
}

/* After a send error, a UC or UD QP enters SQE and can still receive. */
void qp_fail_sending(struct qp *qp, const char *why)
{
    if (qp->type == IBV_QPT_RC || quirks_of(qp)->no_send_queue_error)
        qp_fail(qp, why);
    else if (qp->attr.qp_state != IBV_QPS_ERR)
        enter_error(qp, IBV_QPS_SQE, why);
}

void qp_post_send(struct qp *qp, const struct wr_desc *wr, const struct ah *ah,
                  const struct wr_faults *faults)
{
    struct wqe *wqe = wqe_create(wr, faults);

    wqe->index = ++qp->sends_posted;
    wqe->posted_ns = fabric_of(qp->nic)->timeline->now_ns;
    if (ah && ah->pd == qp->pd)
        wqe->path = ah->path;
    TAILQ_INSERT_TAIL(&qp->requester.queue, wqe, link);
    if (!qp->requester.next)
        qp->requester.next = wqe;
    if (qp->attr.qp_state != IBV_QPS_ERR && qp->attr.qp_state != IBV_QPS_SQE)
        port_schedule_qp(qp, DOORBELL_NS);
    else if (quirks_of(qp)->holds_late_sends)
        qp->requester.next = NULL;
    else
        flush_sends(qp);
}

void qp_post_receive(struct qp *qp, const struct wr_desc *wr, const struct wr_faults *faults)
{
    struct wqe *wqe = wqe_create(wr, faults);

    TAILQ_INSERT_TAIL(&qp->receives, wqe, link);
    if (qp->attr.qp_state == IBV_QPS_ERR && !quirks_of(qp)->holds_late_receives)
        flush_receives(qp);
    fabric_changed(fabric_of(qp->nic));
}
