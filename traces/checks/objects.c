/* The lives of verbs objects, by the calls that succeeded. */
#include "traces/checks/model.h"

#define CREATE(type, kind, id) \
    ((struct seen_##type *)thing_create(kind, id, sizeof(struct seen_##type)))

void on_alloc_pd(void)
{
    thing_create(OBJ_PD, FIELDS(ibv_alloc_pd)->pd, sizeof(struct seen));
}

static uint64_t pages_of(const struct ibv_reg_mr_fields *mr)
{
    return round_up(mr->addr % PAGE_BYTES + mr->length, PAGE_BYTES);
}

void on_reg_mr(void)
{
    const struct ibv_reg_mr_fields *given = FIELDS(ibv_reg_mr);
    struct seen_mr *mr = CREATE(mr, OBJ_MR, given->lkey);

    mr->is = *given;
    mr->it.pd = given->pd;
    if (given->access & IBV_ACCESS_ZERO_BASED)
        mr->is.iova = 0;
    map_put(&model.process->host->keys, given->lkey, mr);
    map_put(&model.process->host->keys, given->rkey, mr);
    model.process->pinned += pages_of(given);
}

/* A window's key changes in its low byte. */
void on_alloc_mw(void)
{
    struct seen_mr *window = CREATE(mr, OBJ_MW, FIELDS(ibv_alloc_mw)->rkey >> 8);

    window->it.pd = FIELDS(ibv_alloc_mw)->pd;
    window->is.rkey = FIELDS(ibv_alloc_mw)->rkey;
}

struct seen_address address_given(uint64_t port, uint64_t sgid_index, uint64_t dlid)
{
    struct seen_address address = {port, sgid_index, dlid};

    snprintf(address.dgid, sizeof(address.dgid), "%s", model.event->text ?: "");
    return address;
}

void on_create_ah(void)
{
    const struct ibv_create_ah_fields *given = FIELDS(ibv_create_ah);
    struct seen_ah *ah = CREATE(ah, OBJ_AH, given->ah);

    ah->it.pd = given->pd;
    ah->address = address_given(given->port, given->sgid_index, given->dlid);
}

void on_create_channel(void)
{
    thing_create(model.event->kind == EVENT_ibv_create_comp_channel ? OBJ_CHANNEL : OBJ_CM_CHANNEL,
                 model.event->fields[1], sizeof(struct seen));
}

void on_create_cq(void)
{
    struct seen_cq *cq = CREATE(cq, OBJ_CQ, FIELDS(ibv_create_cq)->cq);

    cq->size = FIELDS(ibv_create_cq)->cqe;
    cq->channel = FIELDS(ibv_create_cq)->channel;
}

void on_resize_cq(void)
{
    struct seen_cq *cq = thing_named(OBJ_CQ, FIELDS(ibv_resize_cq)->cq);

    if (cq)
        cq->size = FIELDS(ibv_resize_cq)->cqe;
}

void on_create_srq(void)
{
    struct seen_srq *srq = CREATE(srq, OBJ_SRQ, FIELDS(ibv_create_srq)->srq);

    TAILQ_INIT(&srq->receives.works);
    srq->it.pd = FIELDS(ibv_create_srq)->pd;
    srq->receives.size = FIELDS(ibv_create_srq)->max_wr;
    srq->max_sge = FIELDS(ibv_create_srq)->max_sge;
}

void on_modify_srq(void)
{
    struct seen_srq *srq = thing_named(OBJ_SRQ, FIELDS(ibv_modify_srq)->srq);

    if (srq && FIELDS(ibv_modify_srq)->mask & IBV_SRQ_MAX_WR)
        srq->receives.size = FIELDS(ibv_modify_srq)->max_wr;
}

void on_create_qp(void)
{
    const struct ibv_create_qp_fields *given = FIELDS(ibv_create_qp);
    struct seen_qp *qp = CREATE(qp, OBJ_QP, given->qpn);

    TAILQ_INIT(&qp->sends.works);
    TAILQ_INIT(&qp->receives.works);
    qp->ordinal = ++model.process->host->qps_created;
    qp->it.pd = given->pd;
    qp->caps = *given;
    qp->sends.size = given->max_send_wr;
    qp->receives.size = given->max_recv_wr;
    map_put(&model.process->host->qps, given->qpn, qp);
}

static void take_attributes(struct seen_qp *qp, const struct ibv_modify_qp_fields *given)
{
#define TAKE(bit, field) qp->attr.field = given->mask & IBV_QP_##bit ? given->field : qp->attr.field
    TAKE(PATH_MTU, mtu);
    TAKE(DEST_QPN, dest_qpn);
    TAKE(RQ_PSN, rq_psn);
    TAKE(SQ_PSN, sq_psn);
    TAKE(TIMEOUT, timeout);
    TAKE(RETRY_CNT, retry_cnt);
    TAKE(RNR_RETRY, rnr_retry);
    TAKE(MIN_RNR_TIMER, min_rnr_timer);
    TAKE(PORT, port);
    TAKE(PKEY_INDEX, pkey_index);
    TAKE(QKEY, qkey);
    TAKE(ACCESS_FLAGS, access);
    TAKE(MAX_QP_RD_ATOMIC, max_rd_atomic);
    TAKE(MAX_DEST_RD_ATOMIC, max_dest_rd_atomic);
    qp->attr.dest_qpn &= 0xffffff;
    qp->attr.rq_psn &= 0xffffff;
    qp->attr.sq_psn &= 0xffffff;
    if (given->mask & IBV_QP_AV)
        qp->address = address_given(given->ah_port, given->sgid_index, given->dlid);
}

static void end_work(struct seen_qp *qp, const char *verb)
{
    work_stuck(qp, false);
    if (verb)
        check_discard(qp, verb);
    queue_clear(&qp->sends);
    queue_clear(&qp->receives);
}

static void reset(struct seen_qp *qp)
{
    end_work(qp, "reset");
    qp->sends.posted = qp->receives.posted = qp->messages_sent = qp->messages_received = 0;
    qp->ready = qp->started = qp->stopped = qp->broke = qp->error_polled = (struct place){0};
    qp->failure = qp->flush_note = qp->awaited = NULL;
    qp->flushes = qp->futile_rounds = 0;
    qp->fault = (struct seen_fault){0};
    qp->proven = qp->last_wqe_seen = false;
    qp->reset = model.here;
}

static void check_path_mtu(const struct seen_qp *qp)
{
    const struct seen_port *port = port_used_by(qp);

    if (!port || (int64_t)qp->attr.mtu <= (int64_t)port->is.mtu ||
        qp->it.device->is.link == LINK_IWARP)
        return;

    struct finding finding =
        draft(CHECK_PATH_MTU_TOO_LARGE, model.here,
              "%s has a path MTU of %" PRIu64 ", and its port carries %" PRIu64, qp_text(qp),
              qp->attr.mtu, port->is.mtu);

    explain(&finding, "Every message of more than %" PRIu64 " bytes will be lost.", port->is.mtu);
    mark(&finding, "MTU set", model.here);
    finding.severity = SEVERITY_WARNING;
    finding.key = hash64(model.here.host, model.here.stack);
    report(&finding);
}

void on_modify_qp(void)
{
    const struct ibv_modify_qp_fields *given = FIELDS(ibv_modify_qp);
    struct seen_qp *qp = thing_named(OBJ_QP, given->qpn);

    if (!qp)
        return;
    take_attributes(qp, given);
    if (given->mask & IBV_QP_PATH_MTU)
        check_path_mtu(qp);
    if (!(given->mask & IBV_QP_STATE) ||
        (given->state == qp->attr.state && given->state > IBV_QPS_INIT &&
         (given->state != IBV_QPS_ERR || qp->stopped.event)))
        return;
    if (given->state == IBV_QPS_RESET)
        reset(qp);
    else if (given->state == IBV_QPS_INIT)
        qp->initialised = model.here;
    else if (given->state == IBV_QPS_RTR)
        qp->ready = model.here;
    else if (given->state == IBV_QPS_ERR)
        qp->stopped = model.here;
    if (given->state == IBV_QPS_ERR)
        work_stuck(qp, false);
    if (given->state == IBV_QPS_RTS) {
        qp->started = model.here;
        qp->error_polled = (struct place){0};
        qp->failure = NULL;
    }
    qp->attr.state = given->state;
}

static void end_life(struct seen *thing, const char *verb)
{
    if (thing->type == OBJ_QP)
        end_work((struct seen_qp *)thing, verb);
    else if (thing->type == OBJ_SRQ)
        queue_clear(&((struct seen_srq *)thing)->receives);
    else if (thing->type == OBJ_MR)
        thing->process->pinned -= pages_of(&((struct seen_mr *)thing)->is);
    thing->abandoned = !verb;
    thing_destroy(thing);
}

void on_destroy(void)
{
    enum object_type type = destroyed_by(model.event->kind);
    uint64_t id = model.event->fields[type != OBJ_CM_CHANNEL];
    struct seen *thing = thing_named(type, type == OBJ_MW ? id >> 8 : id);

    if (!thing || thing->destroyed.event)
        return;
    if (type == OBJ_MR)
        check_deregistration((struct seen_mr *)thing);
    end_life(thing, "destroyed");
}

enum object_type destroyed_by(uint32_t call)
{
    static const uint32_t calls[OBJ_TYPES] = {[OBJ_PD] = EVENT_ibv_dealloc_pd,
                                              [OBJ_MR] = EVENT_ibv_dereg_mr,
                                              [OBJ_MW] = EVENT_ibv_dealloc_mw,
                                              [OBJ_AH] = EVENT_ibv_destroy_ah,
                                              [OBJ_CQ] = EVENT_ibv_destroy_cq,
                                              [OBJ_CHANNEL] = EVENT_ibv_destroy_comp_channel,
                                              [OBJ_SRQ] = EVENT_ibv_destroy_srq,
                                              [OBJ_QP] = EVENT_ibv_destroy_qp,
                                              [OBJ_CM_CHANNEL] = EVENT_rdma_destroy_event_channel,
                                              [OBJ_CM_ID] = EVENT_rdma_destroy_id,
                                              [OBJ_CM_EVENT] = EVENT_rdma_ack_cm_event};
    enum object_type type = 0;

    while (type < OBJ_TYPES && calls[type] != call)
        type++;
    return type;
}

/* With a context of 0, all that the process has. */
static void abandon(const struct seen_process *process, uint32_t context)
{
    for (size_t type = context ? OBJ_CM_CHANNEL : OBJ_TYPES; type--;)
        TAILQ_FOREACH_SAFE (thing, &model.live[type], link)
            if (thing->process == process && (!context || thing->context == context))
                end_life(thing, NULL);
}

void on_close_device(void)
{
    if (model.event->context)
        abandon(model.process, model.event->context);
}

void on_process_end(void)
{
    bool exited = model.event->kind == EVENT_process_exit;

    if (!model.process->number || !model.process->things.count)
        return;
    if (exited && !FIELDS(process_exit)->exit && !FIELDS(process_exit)->signal)
        check_leaks(model.process);
    if (exited)
        model.process->ended = model.here;
    abandon(model.process, 0);
}

void end_host_processes(void)
{
    struct seen_process *process;

    TAILQ_FOREACH (process, &model.processes, link) {
        if (process->host == model.host && process->number && !process->ended.event) {
            if (!FIELDS(host_ended)->exit && !FIELDS(host_ended)->signal)
                check_leaks(process);
            process->ended = model.here;
            abandon(process, 0);
        }
    }
}

void on_arm(void)
{
    struct seen_cq *cq = thing_named(OBJ_CQ, FIELDS(ibv_req_notify_cq)->cq);

    if (cq) {
        cq->armed = model.here;
        cq->solicited_only = FIELDS(ibv_req_notify_cq)->solicited_only;
    }
}

void on_cq_event(void)
{
    struct seen_cq *cq = thing_named(OBJ_CQ, FIELDS(ibv_get_cq_event)->cq);

    if (cq) {
        cq->notified = model.here;
        cq->events_fetched++;
    }
}

void on_ack_cq_events(void)
{
    struct seen_cq *cq = thing_named(OBJ_CQ, FIELDS(ibv_ack_cq_events)->cq);

    if (cq)
        cq->events_acked += FIELDS(ibv_ack_cq_events)->count;
}

void on_async_event(void)
{
    bool fetched = model.event->kind == EVENT_ibv_get_async_event;
    const struct ibv_ack_async_event_fields *event = (const void *)(model.event->fields + fetched);
    enum object_type type = async_subject(event->event);
    struct seen *thing = type < OBJ_TYPES ? thing_named(type, event->object) : NULL;

    if (!thing)
        return;
    if (event->event == IBV_EVENT_QP_LAST_WQE_REACHED)
        ((struct seen_qp *)thing)->last_wqe_seen = true;
    if (fetched && event->event == IBV_EVENT_CQ_ERR && !model.setup.simulated)
        report_overrun((struct seen_cq *)thing, ((struct seen_cq *)thing)->size, false, NULL);
    thing->acked += !fetched;
    thing->fetched += fetched;
    if (fetched) {
        thing->last_fetched = model.here;
        thing->last_event = name_of("async", event->event);
    }
}
