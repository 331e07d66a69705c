/* A queue pair's life: creation, posting, failure and flush. */
#include "sim/fabric/cm.h"
#include "sim/fabric/transport.h"

uint32_t qp_mtu(const struct qp *qp)
{
    bool negotiated = qp->type != IBV_QPT_UD && qp->attr.path_mtu;

    return negotiated ? 128U << qp->attr.path_mtu : (uint32_t)qp->nic->setup->mtu;
}

struct port *qp_port(const struct qp *qp)
{
    return &qp->nic->ports[qp->attr.port_num ? qp->attr.port_num - 1 : 0];
}

uint16_t qp_pkey(const struct qp *qp)
{
    return qp->nic->setup->pkeys[qp->attr.pkey_index < MAX_PKEYS ? qp->attr.pkey_index : 0];
}

void qp_async(struct qp *qp, enum ibv_event_type type)
{
    node_catch_up(qp->nic->node);
    fabric_of(qp->nic)->hooks->async(qp->nic, qp->owner, type, 0);
}

struct wqe *wqe_create(const struct wr_desc *work, const struct wr_faults *effects)
{
    struct wqe *wqe = xzalloc(offsetof(struct wqe, work) + wr_desc_bytes(work));

    memcpy(&wqe->work, work, wr_desc_bytes(work));
    if (effects) {
        wqe->effects = NEW(struct wr_faults);
        *wqe->effects = *effects;
    }
    return wqe;
}

void wqe_free(struct wqe *wqe)
{
    if (wqe)
        free(wqe->effects);
    free(wqe);
}

static int check_request(const struct nic *nic, const struct qp_request *request)
{
    const struct limits *limits = &nic->setup->limits;
    const struct ibv_qp_cap *cap = &request->cap;
    bool unreliable = request->type == IBV_QPT_UC || request->type == IBV_QPT_UD;

    if (request->type != IBV_QPT_RC && (!unreliable || nic->setup->link == LINK_IWARP))
        return -EOPNOTSUPP;
    if (cap->max_send_wr > limits->qp_wrs || cap->max_send_sge > limits->sges ||
        cap->max_inline_data > limits->inline_bytes)
        return -EINVAL;
    if (!request->srq && (cap->max_recv_wr > limits->qp_wrs || cap->max_recv_sge > limits->sges))
        return -EINVAL;
    return 0;
}

static struct ibv_qp_cap grant(const struct nic *nic, const struct qp_request *request)
{
    struct ibv_qp_cap cap = request->cap;

    if (request->srq)
        cap.max_recv_wr = cap.max_recv_sge = 0;
    cap.max_send_wr = queue_size(nic, cap.max_send_wr);
    cap.max_recv_wr = queue_size(nic, cap.max_recv_wr);
    if (nic->setup->quirks.rounds_queues) {
        /* Inline data and the list share their room in a request. */
        uint32_t room = MAX(cap.max_inline_data, cap.max_send_sge * sizeof(struct ibv_sge));

        cap.max_inline_data = (uint32_t)MIN(room, nic->setup->limits.inline_bytes);
        cap.max_send_sge = (uint32_t)MIN(room / sizeof(struct ibv_sge), nic->setup->limits.sges);
    }
    return cap;
}

static void clear_transport(struct qp *qp)
{
    qp->attr = (struct ibv_qp_attr){.cap = qp->attr.cap};
    qp->path = (struct path){0};
    qp->requester =
        (struct requester){.timer.fire = retry_timer_fire, .late_read.fire = late_read_fire};
    qp->responder = (struct responder){0};
    qp->earlier_sends += qp->sends_posted;
    qp->earlier_receives += qp->receives_done;
    qp->sends_posted = qp->sends_done = qp->receives_done = 0;
    TAILQ_INIT(&qp->requester.queue);
    TAILQ_INIT(&qp->responder.answers);
    TAILQ_INIT(&qp->receives);
    TAILQ_INIT(&qp->late[false].entries);
    TAILQ_INIT(&qp->late[true].entries);
}

static void count_user(struct qp *qp, unsigned change)
{
    qp->pd->users += change;
    qp->send_cq->users += change;
    qp->recv_cq->users += change;
    if (qp->srq)
        qp->srq->users += change;
}

int qp_create(const struct qp_request *request, struct qp **qp)
{
    struct nic *nic = request->pd->nic;
    int error = check_request(nic, request);

    if (error || (error = NIC_TAKE(nic, qps)))
        return error;

    struct qp *new = *qp = NEW(struct qp);

    *new = (struct qp){.nic = nic,
                       .pd = request->pd,
                       .ordinal = ++nic->node->qps_created,
                       .type = request->type,
                       .signal_all = request->signal_all,
                       .send_cq = request->send_cq,
                       .recv_cq = request->recv_cq,
                       .srq = request->srq,
                       .attr.cap = grant(nic, request)};
    clear_transport(new);
    do
        new->qpn = nic->next_qpn++ % MULTICAST_QPN;
    while (new->qpn < 2 || map_get(&nic->qps, new->qpn));
    map_put(&nic->qps, new->qpn, new);
    TAILQ_INSERT_TAIL(&nic->all_qps, new, on_nic);
    count_user(new, 1);
    return 0;
}

static void stop(struct qp *qp)
{
    retry_stop(qp);
    timer_cancel(fabric_of(qp->nic)->timeline, &qp->requester.late_read);
    answers_drop(qp);
    port_forget(qp);
    fabric_changed(fabric_of(qp->nic));
    if (qp->connection)
        cm_qp_ended(qp);
}

void qp_reset(struct qp *qp)
{
    stop(qp);
    cq_forget_late(qp);
    cq_forget_held(qp->send_cq, qp);
    cq_forget_held(qp->recv_cq, qp);
    TAILQ_DRAIN (wqe, &qp->requester.queue, link)
        wqe_free(wqe);
    TAILQ_DRAIN (wqe, &qp->receives, link)
        wqe_free(wqe);
    wqe_free(qp->responder.receive);
    free(qp->responder.results);
    clear_transport(qp);
}

int qp_destroy(struct qp *qp)
{
    if (qp->attachments)
        return -EBUSY;
    qp_reset(qp);
    count_user(qp, -1U);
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
        wqe->status = IBV_WC_SUCCESS; /* an error of its own never came to pass */
        complete_send(qp, wqe, IBV_WC_WR_FLUSH_ERR);
    }
}

static void flush_receives(struct qp *qp)
{
    const struct ibv_wc flushed = {.status = IBV_WC_WR_FLUSH_ERR};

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
    cq_show_late(qp, false);
    node_catch_up(qp->nic->node);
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
    stop(qp);
    flush_receives(qp);
    if (qp->srq && !quirks_of(qp)->no_last_wqe_event)
        qp_async(qp, IBV_EVENT_QP_LAST_WQE_REACHED);
}

/* An unreliable QP loses only its send queue. */
void qp_fail_sending(struct qp *qp, const char *why)
{
    if (qp->type == IBV_QPT_RC || quirks_of(qp)->no_send_queue_error)
        qp_fail(qp, why);
    else if (qp->attr.qp_state != IBV_QPS_ERR)
        enter_error(qp, IBV_QPS_SQE, why);
}

void qp_post_send(struct qp *qp, const struct wr_desc *work, const struct ah *ah,
                  const struct wr_faults *effects)
{
    struct wqe *wqe = wqe_create(work, effects);

    wqe->index = ++qp->sends_posted;
    wqe->posted_ns = fabric_of(qp->nic)->timeline->now_ns;
    if (ah && ah->pd == qp->pd)
        wqe->path = ah->path;
    TAILQ_INSERT_TAIL(&qp->requester.queue, wqe, link);
    if (!qp->requester.next)
        qp->requester.next = wqe;
    if (qp->attr.qp_state != IBV_QPS_ERR && qp->attr.qp_state != IBV_QPS_SQE)
        port_wake(qp, DOORBELL_NS);
    else if (quirks_of(qp)->holds_late_sends)
        qp->requester.next = NULL;
    else
        flush_sends(qp);
}

void qp_post_receive(struct qp *qp, const struct wr_desc *work, const struct wr_faults *effects)
{
    struct wqe *wqe = wqe_create(work, effects);

    TAILQ_INSERT_TAIL(&qp->receives, wqe, link);
    if (qp->attr.qp_state == IBV_QPS_ERR && !quirks_of(qp)->holds_late_receives)
        flush_receives(qp);
    fabric_changed(fabric_of(qp->nic));
}
