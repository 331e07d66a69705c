#include "traces/checks/verbs.h"

#include "traces/checks/cause.h"
#include "traces/checks/costs.h"
#include "traces/checks/misuse.h"
#include "traces/checks/phrases.h"
#include "traces/checks/wr_errors.h"
#include "traces/filter.h"

void on_query_gid(struct checks *checks)
{
    const struct ibv_query_gid_fields *query = AS(ibv_query_gid, checks->event);
    bool empty = strcmp(checks->event->text ?: "", "::") == 0;
    struct empty_gid *latest = &checks->process->empty_gid;

    /* In a process that has found a GID, this is the rest of a search through the table. */
    if (!empty || checks->process->found_gid)
        *latest = (struct empty_gid){0};
    else
        *latest = (struct empty_gid){
            checks->here, model_device_port(current_device(checks), query->port), query->index};
    checks->process->found_gid |= !empty;
}

void on_alloc_pd(struct checks *checks)
{
    model_create(checks, OBJ_PD, AS(ibv_alloc_pd, checks->event)->pd, sizeof(struct model_object));
}

uint64_t mr_pinned_bytes(const struct ibv_reg_mr_fields *mr)
{
    return mr->off_host || mr->access & IBV_ACCESS_ON_DEMAND
               ? 0
               : round_up(mr->addr % PAGE_BYTES + mr->length, PAGE_BYTES);
}

void on_reg_mr(struct checks *checks)
{
    const struct ibv_reg_mr_fields *given = AS(ibv_reg_mr, checks->event);
    struct model_mr *mr = model_create(checks, OBJ_MR, given->lkey, sizeof(struct model_mr));

    mr->attr = *given;
    mr->base.pd = given->pd;
    if (given->access & IBV_ACCESS_ZERO_BASED)
        mr->attr.iova = 0;
    map_put(&checks->process->host->keys, given->lkey, mr);
    map_put(&checks->process->host->keys, given->rkey, mr);
    checks->process->pinned += mr_pinned_bytes(given);
}

void on_alloc_mw(struct checks *checks)
{
    struct model_mr *mw = model_create(checks, OBJ_MW, mw_id(AS(ibv_alloc_mw, checks->event)->rkey),
                                       sizeof(struct model_mr));

    mw->base.pd = AS(ibv_alloc_mw, checks->event)->pd;
    mw->attr.rkey = AS(ibv_alloc_mw, checks->event)->rkey;
}

struct model_address call_address(struct checks *checks, uint64_t port, uint64_t sgid_index,
                                  uint64_t dlid)
{
    struct model_address address = {port, sgid_index, dlid};

    snprintf(address.dgid, sizeof(address.dgid), "%s", checks->event->text ?: "");
    return address;
}

void on_create_ah(struct checks *checks)
{
    const struct ibv_create_ah_fields *given = AS(ibv_create_ah, checks->event);
    struct model_ah *ah = model_create(checks, OBJ_AH, given->ah, sizeof(struct model_ah));

    ah->base.pd = given->pd;
    ah->address = call_address(checks, given->port, given->sgid_index, given->dlid);
}

void on_create_channel(struct checks *checks)
{
    model_create(
        checks, checks->event->kind == EVENT_ibv_create_comp_channel ? OBJ_CHANNEL : OBJ_CM_CHANNEL,
        call_subject(checks->event), sizeof(struct model_object));
}

void on_create_cq(struct checks *checks)
{
    struct model_cq *cq =
        model_create(checks, OBJ_CQ, AS(ibv_create_cq, checks->event)->cq, sizeof(struct model_cq));

    cq->size = AS(ibv_create_cq, checks->event)->cqe;
    cq->channel = AS(ibv_create_cq, checks->event)->channel;
}

void on_resize_cq(struct checks *checks)
{
    struct model_cq *cq = model_find(checks, OBJ_CQ, AS(ibv_resize_cq, checks->event)->cq);

    if (cq)
        cq->size = AS(ibv_resize_cq, checks->event)->cqe;
}

void on_create_srq(struct checks *checks)
{
    struct model_srq *srq = model_create(checks, OBJ_SRQ, AS(ibv_create_srq, checks->event)->srq,
                                         sizeof(struct model_srq));

    TAILQ_INIT(&srq->receives.wrs);
    srq->base.pd = AS(ibv_create_srq, checks->event)->pd;
    srq->receives.size = AS(ibv_create_srq, checks->event)->max_wr;
    srq->max_sge = AS(ibv_create_srq, checks->event)->max_sge;
}

void on_modify_srq(struct checks *checks)
{
    struct model_srq *srq = model_find(checks, OBJ_SRQ, AS(ibv_modify_srq, checks->event)->srq);

    if (srq && AS(ibv_modify_srq, checks->event)->mask & IBV_SRQ_MAX_WR)
        srq->receives.size = AS(ibv_modify_srq, checks->event)->max_wr;
}

void on_create_qp(struct checks *checks)
{
    const struct ibv_create_qp_fields *given = AS(ibv_create_qp, checks->event);
    struct model_qp *qp = model_create(checks, OBJ_QP, given->qpn, sizeof(struct model_qp));

    TAILQ_INIT(&qp->sends.wrs);
    TAILQ_INIT(&qp->receives.wrs);
    qp->ordinal = ++checks->process->host->qps_created;
    qp->base.pd = given->pd;
    qp->caps = *given;
    qp->sends.size = given->max_send_wr;
    qp->receives.size = given->max_recv_wr;
    map_put(&checks->process->host->qps, given->qpn, qp);
}

static void take_attributes(struct checks *checks, struct model_qp *qp,
                            const struct ibv_modify_qp_fields *given)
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
#undef TAKE
    qp->attr.dest_qpn &= QPN_MASK;
    qp->attr.rq_psn &= PSN_MASK;
    qp->attr.sq_psn &= PSN_MASK;
    if (given->mask & IBV_QP_AV)
        qp->address = call_address(checks, given->ah_port, given->sgid_index, given->dlid);
}

/* Drops the QP's outstanding WRs. `verb` says what the program did to it; NULL: nothing. */
static void drop_wrs(struct checks *checks, struct model_qp *qp, const char *verb)
{
    report_stuck_wr(checks, qp, false);
    if (verb)
        check_discard(checks, qp, verb);
    queue_clear(&qp->sends);
    queue_clear(&qp->receives);
}

static void reset_qp(struct checks *checks, struct model_qp *qp)
{
    drop_wrs(checks, qp, "reset");
    qp->sends.posted = qp->receives.posted = qp->messages_sent = qp->messages_received = 0;
    qp->to_rtr = qp->to_rts = qp->to_err = qp->device_error = qp->error_polled =
        (struct event_location){0};
    qp->failure = qp->flush_note = qp->awaits_receive = NULL;
    qp->flushes = qp->flush_rounds = 0;
    qp->fault = (struct model_fault){0};
    qp->wire = (struct wire_progress){0};
    qp->overlapped_read = (struct overlapped_read){0};
    qp->has_succeeded = qp->last_wqe_seen = false;
    qp->to_reset = checks->here;
}

/* Warns when the MTU is set, since the loss itself only comes with the first large message. */
static void check_path_mtu(struct checks *checks, const struct model_qp *qp)
{
    const struct model_port *port = model_qp_port(qp);

    if (!port || (int64_t)qp->attr.mtu <= (int64_t)port->attr.mtu ||
        qp->base.device->attr.link == LINK_IWARP)
        return;

    struct finding finding =
        finding_draft(CHECK_PATH_MTU_TOO_LARGE, checks->here,
                      "%s has a path MTU of %" PRIu64 ", and its port carries %" PRIu64,
                      qp_text(qp), qp->attr.mtu, port->attr.mtu);

    finding_explain(&finding, "Every message of more than %" PRIu64 " bytes will be lost.",
                    port->attr.mtu);
    finding_relate(&finding, "MTU set", checks->here);
    finding.severity = SEVERITY_WARNING;
    finding.key = hash64(checks->here.host, checks->here.stack);
    finding_report(checks, &finding);
}

void on_modify_qp(struct checks *checks)
{
    const struct ibv_modify_qp_fields *given = AS(ibv_modify_qp, checks->event);
    struct model_qp *qp = model_find(checks, OBJ_QP, given->qpn);

    if (!qp)
        return;
    take_attributes(checks, qp, given);
    if (given->mask & IBV_QP_PATH_MTU)
        check_path_mtu(checks, qp);
    if (!(given->mask & IBV_QP_STATE) ||
        (given->state == qp->attr.state && given->state > IBV_QPS_INIT &&
         (given->state != IBV_QPS_ERR || qp->to_err.event)))
        return;
    if (given->state == IBV_QPS_RESET)
        reset_qp(checks, qp);
    else if (given->state == IBV_QPS_INIT)
        qp->to_init = checks->here;
    else if (given->state == IBV_QPS_RTR)
        qp->to_rtr = checks->here;
    else if (given->state == IBV_QPS_ERR)
        qp->to_err = checks->here;
    if (given->state == IBV_QPS_ERR)
        report_stuck_wr(checks, qp, false);
    if (given->state == IBV_QPS_RTS) {
        qp->to_rts = checks->here;
        qp->error_polled = (struct event_location){0};
        qp->failure = NULL;
    }
    qp->attr.state = given->state;
}

/* `verb` is NULL if the object went with its process or its device. */
static void end_object(struct checks *checks, struct model_object *object, const char *verb)
{
    if (object->type == OBJ_QP)
        drop_wrs(checks, (struct model_qp *)object, verb);
    else if (object->type == OBJ_SRQ)
        queue_clear(&((struct model_srq *)object)->receives);
    else if (object->type == OBJ_MR)
        object->process->pinned -= mr_pinned_bytes(&((struct model_mr *)object)->attr);
    if (!verb && !object->process->crashed)
        check_failed_destroy(object);
    object->abandoned = !verb;
    model_destroy(checks, object);
}

void on_destroy(struct checks *checks)
{
    enum object_type type = destroyed_by(checks->event->kind);
    uint64_t id = call_subject(checks->event);
    struct model_object *object = model_find(checks, type, type == OBJ_MW ? mw_id(id) : id);

    if (!object || object->destroyed.event)
        return;
    if (type == OBJ_MR)
        check_deregistration(checks, (struct model_mr *)object);
    checks->process->qps_destroyed += type == OBJ_QP;
    end_object(checks, object, "destroyed");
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

/* Ends the objects of one open device or, with a context of 0, all that the process has. */
static void abandon(struct checks *checks, const struct model_process *process, uint32_t context)
{
    for (size_t type = context ? OBJ_CM_CHANNEL : OBJ_TYPES; type--;)
        TAILQ_FOREACH_SAFE (object, &checks->live[type], link)
            if (object->process == process && (!context || object->context == context))
                end_object(checks, object, NULL);
}

void on_close_device(struct checks *checks)
{
    if (checks->event->context)
        abandon(checks, checks->process, checks->event->context);
}

void on_process_end(struct checks *checks)
{
    bool exited = checks->event->kind == EVENT_process_exit;

    if (!checks->process->number || !checks->process->objects.count)
        return;
    if (exited && !AS(process_exit, checks->event)->exit &&
        !AS(process_exit, checks->event)->signal)
        check_leaks(checks, checks->process);
    if (exited)
        checks->process->ended = checks->here;
    check_growth(checks, checks->process);
    abandon(checks, checks->process, 0);
}

void end_host_processes(struct checks *checks)
{
    struct model_process *process;

    TAILQ_FOREACH (process, &checks->processes, link) {
        if (process->host == checks->host && process->number && !process->ended.event) {
            if (!AS(host_ended, checks->event)->exit && !AS(host_ended, checks->event)->signal)
                check_leaks(checks, process);
            process->ended = checks->here;
            check_growth(checks, process);
            abandon(checks, process, 0);
        }
    }
}

void on_arm(struct checks *checks)
{
    struct model_cq *cq = model_find(checks, OBJ_CQ, AS(ibv_req_notify_cq, checks->event)->cq);

    if (cq) {
        cq->armed = checks->here;
        cq->solicited_only = AS(ibv_req_notify_cq, checks->event)->solicited_only;
    }
}

void on_cq_event(struct checks *checks)
{
    struct model_cq *cq = model_find(checks, OBJ_CQ, AS(ibv_get_cq_event, checks->event)->cq);

    if (cq) {
        cq->notified = checks->here;
        cq->events_fetched++;
        cq->event_unanswered = cq->polled.event < cq->armed.event;
    }
}

void on_ack_cq_events(struct checks *checks)
{
    struct model_cq *cq = model_find(checks, OBJ_CQ, AS(ibv_ack_cq_events, checks->event)->cq);

    if (cq)
        cq->events_acked += AS(ibv_ack_cq_events, checks->event)->count;
}

void on_async_event(struct checks *checks)
{
    bool fetched = checks->event->kind == EVENT_ibv_get_async_event;
    uint64_t async = fetched ? AS(ibv_get_async_event, checks->event)->event
                             : AS(ibv_ack_async_event, checks->event)->event;
    uint64_t id = fetched ? AS(ibv_get_async_event, checks->event)->object
                          : AS(ibv_ack_async_event, checks->event)->object;
    enum object_type type = async_object_type(async);
    struct model_object *object = type < OBJ_TYPES ? model_find(checks, type, id) : NULL;

    if (fetched)
        checks->process->last_async_event = checks->here;
    if (fetched && event_is_error(checks->event))
        note_error_told(checks, "ibv_get_async_event",
                        phrase("IBV_EVENT_%s", name_of("async", async)));
    if (!object)
        return;
    if (async == IBV_EVENT_QP_LAST_WQE_REACHED)
        ((struct model_qp *)object)->last_wqe_seen = true;
    if (fetched && async == IBV_EVENT_CQ_ERR && !checks->config.simulated)
        report_overrun(checks, (struct model_cq *)object, ((struct model_cq *)object)->size, false,
                       NULL);
    object->acked += !fetched;
    object->fetched += fetched;
    if (fetched) {
        object->last_fetched = checks->here;
        object->last_event = name_of("async", async);
    }
}
