/* Why a call failed, and whether the program then made it good. */
#include "traces/checks/model.h"

typedef bool explainer(struct finding *finding);

static uint64_t error_here(void)
{
    return model.event->fields[0];
}

bool over_limit(struct finding *finding, const char *field, uint64_t value, const char *limit_name,
                uint64_t limit)
{
    const struct seen_device *device = device_here();

    if (value <= limit || !device)
        return false;
    settle_kind(finding, CHECK_DEVICE_LIMIT);
    explain(finding, "%s is %" PRIu64 ", and %s has a %s of %" PRIu64 ".", field, value,
            device->name, limit_name, limit);
    return true;
}

#define OVER(field, value, limit) \
    (device_here() && over_limit(finding, field, value, #limit, device_here()->is.limit))
#define TOO_MANY(type, limit) \
    (device_here() &&         \
     OVER("With this one, the number of " #type "s", device_here()->live[OBJ_##type] + 1, limit))

static bool below_one(struct finding *finding, const char *field, uint64_t value)
{
    if ((int32_t)value > 0)
        return false;
    settle_kind(finding, CHECK_BAD_VALUE);
    explain(finding, "%s is %d, and must be at least 1.", field, (int32_t)value);
    return true;
}

static bool why_alloc_pd(struct finding *finding)
{
    return TOO_MANY(PD, max_pd);
}

static bool why_alloc_mw(struct finding *finding)
{
    return TOO_MANY(MW, max_mw);
}

static bool why_locked(struct finding *finding, const struct ibv_reg_mr_fields *mr)
{
    const struct seen_process *process = model.process;
    uint64_t bytes = round_up(mr->addr % PAGE_BYTES + mr->length, PAGE_BYTES);

    if (time_after(process->pinned, bytes) <= process->memlock ||
        (mr->error != ENOMEM && mr->error != EPERM))
        return false;
    settle_kind(finding, CHECK_MEMLOCK_LIMIT);
    explain(finding,
            "It would lock %" PRIu64 " bytes, on top of %" PRIu64 " already registered, and the "
            "memlock limit (RLIMIT_MEMLOCK) is %" PRIu64 " bytes (%" PRIu64 " KiB).",
            bytes, process->pinned, process->memlock, process->memlock >> 10);
    return true;
}

static bool why_reg_mr(struct finding *finding)
{
    const struct ibv_reg_mr_fields *mr = FIELDS(ibv_reg_mr);
    bool changes = mr->access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC);
    bool writes = mr->access & IBV_ACCESS_LOCAL_WRITE;

    if (OVER("length", mr->length, max_mr_size) || TOO_MANY(MR, max_mr) || why_locked(finding, mr))
        return true;
    if (changes && !writes)
        explain(finding, "access is %s, which needs IBV_ACCESS_LOCAL_WRITE too.",
                access_text(mr->access));
    else if (mr->error == EFAULT)
        explain(finding, "Not all of the %s at 0x%" PRIx64 " are mapped%s.",
                counted(mr->length, "byte"), mr->addr,
                writes ? " and writable, as IBV_ACCESS_LOCAL_WRITE needs" : "");
    else if (!mr->length)
        explain(finding, "length is 0.");
    else if (mr->access & IBV_ACCESS_ON_DEMAND)
        explain(finding,
                "access has IBV_ACCESS_ON_DEMAND, and the device may lack on-demand paging.");
    else if (mr->iova % PAGE_BYTES != mr->addr % PAGE_BYTES)
        explain(finding, "iova 0x%" PRIx64 " and addr 0x%" PRIx64 " differ within a page.",
                mr->iova, mr->addr);
    else
        return false;
    settle_kind(finding, CHECK_BAD_REGISTRATION);
    return true;
}

static bool why_create_cq(struct finding *finding)
{
    const struct ibv_create_cq_fields *cq = FIELDS(ibv_create_cq);

    return below_one(finding, "cqe", cq->asked) || OVER("cqe", cq->asked, max_cqe) ||
           OVER("comp_vector + 1", cq->vector + 1, vectors) || TOO_MANY(CQ, max_cq);
}

static bool why_resize_cq(struct finding *finding)
{
    uint64_t asked = FIELDS(ibv_resize_cq)->asked;

    return below_one(finding, "cqe", asked) || OVER("cqe", asked, max_cqe);
}

static bool why_create_srq(struct finding *finding)
{
    const struct ibv_create_srq_fields *srq = FIELDS(ibv_create_srq);

    return below_one(finding, "attr.max_wr", srq->max_wr) ||
           OVER("attr.max_wr", srq->max_wr, max_srq_wr) ||
           OVER("attr.max_sge", srq->max_sge, max_sge) || TOO_MANY(SRQ, max_srq);
}

static bool why_create_qp(struct finding *finding)
{
    const struct ibv_create_qp_fields *qp = FIELDS(ibv_create_qp);
    const struct seen_device *device = device_here();

    if (OVER("cap.max_send_wr", qp->max_send_wr, max_qp_wr) ||
        OVER("cap.max_recv_wr", qp->max_recv_wr, max_qp_wr) ||
        OVER("cap.max_send_sge", qp->max_send_sge, max_sge) ||
        OVER("cap.max_recv_sge", qp->max_recv_sge, max_sge) ||
        OVER("cap.max_inline_data", qp->max_inline, max_inline) || TOO_MANY(QP, max_qp))
        return true;
    if (qp->error == EOPNOTSUPP || !value_name("qp_type", qp->type)) {
        settle_kind(finding, CHECK_BAD_VALUE);
        explain(finding,
                "qp_type is %s (%" PRIu64
                "); the device lacks that type, or a flag that goes with it.",
                name_of("qp_type", qp->type), qp->type);
    } else if (device && device->is.max_inline == UINT64_MAX && qp->max_inline) {
        settle_kind(finding, CHECK_DEVICE_LIMIT);
        explain(finding,
                "cap.max_inline_data is %" PRIu64
                ". No call reports that limit, and the other sizes "
                "are within theirs.",
                qp->max_inline);
    }
    return finding->why;
}

static bool why_create_ah(struct finding *finding)
{
    const struct ibv_create_ah_fields *ah = FIELDS(ibv_create_ah);
    struct seen_address address = address_given(ah->port, ah->sgid_index, ah->dlid);

    return why_address(finding, device_here(), &address) || TOO_MANY(AH, max_ah);
}

static bool why_query(struct finding *finding)
{
    const struct ibv_query_gid_fields *query = FIELDS(ibv_query_gid);

    return why_port(finding, "port_num", device_here(), query->port) ||
           (model.event->kind == EVENT_ibv_query_gid &&
            why_gid_index(finding, port_of(device_here(), query->port), query->index));
}

static bool depends_on(const struct seen *user, const struct seen *used)
{
    const struct seen_qp *qp = user->type == OBJ_QP ? (const struct seen_qp *)user : NULL;

    if (user->process != used->process || user->context != used->context)
        return false;
    if (used->type == OBJ_PD)
        return user->type != OBJ_CQ && user->type != OBJ_CHANNEL && user->type != OBJ_PD &&
               user->pd == used->id;
    if (used->type == OBJ_CQ)
        return qp && (qp->caps.send_cq == used->id || qp->caps.recv_cq == used->id);
    if (used->type == OBJ_CHANNEL)
        return user->type == OBJ_CQ && ((const struct seen_cq *)user)->channel == used->id;
    if (used->type == OBJ_MR)
        return user->type == OBJ_MW && ((const struct seen_mr *)user)->bound.event;
    return used->type == OBJ_SRQ && qp && qp->caps.srq == used->id;
}

static bool why_busy(struct finding *finding)
{
    const struct seen *used = thing_named(destroyed_by(model.event->kind), model.event->fields[1]);
    const struct seen *user, *first = NULL;
    uint64_t count = 0;

    if (used && used->destroyed.event) {
        explain(finding, "It had been destroyed already.");
        mark(finding, "destroyed", used->destroyed);
        return true;
    }
    for (size_t type = 0; used && type < OBJ_CM_CHANNEL; type++)
        TAILQ_FOREACH (user, &model.live[type], link)
            if (depends_on(user, used) && !count++)
                first = user;
    if (first) {
        explain(finding, "It is still used by %s%s.", thing_text(first),
                count > 1 ? phrase(" and %s", counted(count - 1, "other object")) : "");
        mark(finding, "its user made", first->created);
    } else if (used && used->type == OBJ_QP && error_here() == EBUSY) {
        explain(finding, "It is still attached to a multicast group.");
    }
    if (finding->why)
        settle_kind(finding, CHECK_OBJECT_BUSY);
    return finding->why;
}

static bool why_full(struct finding *finding, struct seen_queue *queue, const char *name,
                     const char *field)
{
    const struct seen_work *oldest = TAILQ_FIRST(&queue->works);

    if (!oldest || (error_here() != ENOMEM && queue->length < queue->size))
        return false;
    settle_kind(finding, CHECK_QUEUE_FULL);
    explain(finding, "The %s is full: %s is %" PRIu64 ", and %s not been completed and polled.",
            name, field, queue->size,
            queue->length == 1 ? "1 request has"
                               : phrase("%" PRIu64 " requests have", queue->length));
    explain(finding,
            "The oldest is the %s with wr_id 0x%" PRIx64 "; %" PRIu64
            " of them will give a completion.",
            work_text(oldest), oldest->is.wr_id, queue->signalled);
    mark(finding, "oldest posted", oldest->posted);
    return true;
}

static bool why_too_large(struct finding *finding, const char *what, uint64_t value,
                          const char *field, uint64_t limit, struct place created)
{
    if (value <= limit)
        return false;
    settle_kind(finding, CHECK_REQUEST_TOO_LARGE);
    explain(finding, "The request has %" PRIu64 " %s, and %s is %" PRIu64 ".", value, what, field,
            limit);
    mark(finding, "queue created", created);
    return true;
}

static bool why_state(struct finding *finding, const struct seen_qp *qp, uint64_t needed)
{
    if (qp->attr.state >= needed || error_here() != EINVAL || (qp->address.host && model.has_iwarp))
        return false;
    settle_kind(finding, CHECK_QP_NOT_READY);
    explain(finding, "%s is in %s, and must have reached %s.", qp_text(qp),
            name_of("state", qp->attr.state), name_of("state", needed));
    mark(finding, "QP created", qp->it.created);
    return true;
}

static bool why_post_send(struct finding *finding)
{
    const struct ibv_post_send_fields *wr = FIELDS(ibv_post_send);
    struct seen_qp *qp = thing_named(OBJ_QP, wr->qpn);
    bool atomic =
        wr->opcode == IBV_WR_ATOMIC_CMP_AND_SWP || wr->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;

    if (!qp)
        return false;
    if (why_too_large(finding, "list entries", wr->extra_sges + (wr->length || wr->extra_sges),
                      "cap.max_send_sge", qp->caps.max_send_sge, qp->it.created) ||
        (wr->flags & IBV_SEND_INLINE && !wr->lkey &&
         why_too_large(finding, "inline bytes", wr->length, "cap.max_inline_data",
                       qp->caps.max_inline, qp->it.created)) ||
        why_state(finding, qp, IBV_QPS_RTS))
        return true;
    if (atomic && wr->error == EINVAL && (wr->remote_addr % 8 || wr->length < 8)) {
        settle_kind(finding, CHECK_BAD_VALUE);
        explain(finding,
                "An atomic needs 8 bytes at a multiple of 8, and has %" PRIu64 " at 0x%" PRIx64 ".",
                wr->length, wr->remote_addr);
        return true;
    }
    if (!why_full(finding, &qp->sends, phrase("send queue of %s", qp_text(qp)), "cap.max_send_wr"))
        return false;
    if (!qp->sends.signalled) {
        settle_kind(finding, CHECK_SEND_QUEUE_ONLY_FILLS);
        explain(finding, "None is signalled, and only a polled completion frees their slots.");
    }
    return true;
}

static bool why_post_recv(struct finding *finding)
{
    const struct ibv_post_recv_fields *wr = FIELDS(ibv_post_recv);
    struct seen_qp *qp = thing_named(OBJ_QP, wr->qpn);

    if (qp && receives_of(qp) != &qp->receives) {
        explain(finding, "%s takes its receives from an SRQ; post them with ibv_post_srq_recv.",
                qp_text(qp));
        return true;
    }
    return qp && (why_state(finding, qp, IBV_QPS_INIT) ||
                  why_too_large(finding, "list entries", wr->extra_sges + 1, "cap.max_recv_sge",
                                qp->caps.max_recv_sge, qp->it.created) ||
                  why_full(finding, &qp->receives, phrase("receive queue of %s", qp_text(qp)),
                           "cap.max_recv_wr"));
}

static bool why_post_srq_recv(struct finding *finding)
{
    const struct ibv_post_srq_recv_fields *wr = FIELDS(ibv_post_srq_recv);
    struct seen_srq *srq = thing_named(OBJ_SRQ, wr->srq);

    return srq && (why_too_large(finding, "list entries", wr->extra_sges + 1, "attr.max_sge",
                                 srq->max_sge, srq->it.created) ||
                   why_full(finding, &srq->receives, "SRQ", "attr.max_wr"));
}

static void explain_errno(struct finding *finding)
{
    static const char *const meanings[] = {
        [EINTR] = "A signal interrupted the wait; make the call again.",
        [EIO] = "The device has failed, or has been removed.",
        [EBADF] = "The channel's or the device's descriptor is closed.",
        [ENODEV] = "There is no RDMA device for it.",
        [ENOSYS] = "The kernel or the device does not have this call.",
        [ENODATA] = "That entry of the table is empty.",
        [EOPNOTSUPP] = "The device does not have this feature.",
        [EMFILE] = "The process has run out of descriptors; raise ulimit -n.",
        [ENOMEM] = "The device, or the limit on locked memory, has no room for it.",
        [EINVAL] = "An argument is out of range, or the object's state does not allow the call.",
    };
    uint64_t error = error_here();

    explain(finding, "%s",
            (error < COUNT(meanings) ? meanings[error] : NULL)
                ?: phrase("%s.", strerror((int)MIN(error, INT32_MAX))));
}

enum role {
    ASIDE,   /* a look or a clean-up, whose failure seldom matters */
    CREATES, /* its failure may be a probe */
    NEEDED,
};

/* clang-format off */
#define CALL(name, role, why) [EVENT_##name] = {role, why}

static const struct {
    enum role role;
    explainer *why;
} calls[CALL_KINDS] = {
    CALL(ibv_get_device_list, CREATES, NULL), CALL(ibv_open_device, CREATES, NULL),
    CALL(ibv_query_port, ASIDE, why_query), CALL(ibv_query_gid, ASIDE, why_query),
    CALL(ibv_alloc_pd, CREATES, why_alloc_pd), CALL(ibv_reg_mr, CREATES, why_reg_mr),
    CALL(ibv_alloc_mw, CREATES, why_alloc_mw), CALL(ibv_create_ah, NEEDED, why_create_ah),
    CALL(ibv_create_comp_channel, CREATES, NULL), CALL(ibv_create_cq, CREATES, why_create_cq),
    CALL(ibv_resize_cq, CREATES, why_resize_cq), CALL(ibv_create_srq, CREATES, why_create_srq),
    CALL(ibv_create_qp, CREATES, why_create_qp), CALL(ibv_modify_qp, NEEDED, why_modify),
    CALL(ibv_dealloc_pd, ASIDE, why_busy), CALL(ibv_dereg_mr, ASIDE, why_busy),
    CALL(ibv_destroy_comp_channel, ASIDE, why_busy), CALL(ibv_destroy_cq, ASIDE, why_busy),
    CALL(ibv_destroy_srq, ASIDE, why_busy), CALL(ibv_destroy_qp, ASIDE, why_busy),
    CALL(ibv_post_send, NEEDED, why_post_send), CALL(ibv_post_recv, NEEDED, why_post_recv),
    CALL(ibv_post_srq_recv, NEEDED, why_post_srq_recv), CALL(ibv_bind_mw, NEEDED, NULL),
    CALL(ibv_req_notify_cq, NEEDED, NULL), CALL(ibv_attach_mcast, NEEDED, NULL),
    CALL(ibv_create_ah_from_wc, NEEDED, NULL), CALL(rdma_create_event_channel, CREATES, NULL),
    CALL(rdma_create_id, CREATES, NULL), CALL(rdma_create_ep, NEEDED, why_cm_call),
    CALL(rdma_bind_addr, CREATES, why_cm_call), CALL(rdma_resolve_addr, NEEDED, why_cm_call),
    CALL(rdma_resolve_route, NEEDED, why_cm_call), CALL(rdma_listen, NEEDED, why_cm_call),
    CALL(rdma_create_qp, CREATES, why_cm_call), CALL(rdma_connect, NEEDED, why_cm_call),
    CALL(rdma_accept, NEEDED, why_cm_call), CALL(rdma_reject, ASIDE, why_cm_call),
    CALL(rdma_join_multicast, NEEDED, NULL),
};
/* clang-format on */

/* Which QP and state, or which request, a later call must have to make up for this one. */
static uint64_t aim_here(void)
{
    const uint64_t *fields = model.event->fields;

    if (model.event->kind == EVENT_ibv_modify_qp)
        return hash64(fields[1], FIELDS(ibv_modify_qp)->state);
    return model.event->kind >= EVENT_ibv_post_send && model.event->kind <= EVENT_ibv_post_srq_recv
               ? hash64(fields[1], fields[2])
               : 0;
}

static bool comes_with_bad_path(uint64_t error)
{
    return error == EIO || error == ETIMEDOUT || error == ENODATA || error == ENODEV;
}

void on_failed_call(void)
{
    uint32_t kind = model.event->kind;
    struct seen_thread *thread = model.thread;
    struct seen_fault *struck = &model.host->on_call;
    struct failure *failure = &model.process->failures[kind];

    thread->piece_count = 0;
    /* That is how a table is searched. */
    if (kind == EVENT_ibv_query_gid_ex && error_here() == ENODATA && !struck->at.event)
        return;
    /* A call of librdmacm that fails because one that it made has. */
    if (thread->failed.stack == model.here.stack && thread->failed_call != kind &&
        !struck->at.event && model.here.stack)
        return;

    struct finding finding = draft(CHECK_FAILED_CALL, model.here, "%s failed with %s",
                                   event_rows[kind].name, name_of("errno", error_here()));

    mark(&finding, "called", model.here);
    if (!struck->at.event && !(calls[kind].why && calls[kind].why(&finding)))
        explain_errno(&finding);
    finding.suspicion =
        calls[kind].role == ASIDE && !struck->at.event ? SUSPECT_SYMPTOM : SUSPECT_FAILURE;
    if (struck->at.event)
        blame_fault(&finding, struck);
    else if (comes_with_bad_path(error_here()) && fault_between(model.host, NULL))
        blame_fault(&finding, fault_between(model.host, NULL));
    *struck = (struct seen_fault){0};
    thread->failed = model.here;
    thread->failed_call = kind;
    model.process->failure_count -= failure->finding != NULL;
    *failure = (struct failure){report(&finding), aim_here()};
    model.process->failure_count += failure->finding != NULL;
}

void doubt(struct finding *finding, enum suspicion most)
{
    if (finding && finding->kind != CHECK_SEND_QUEUE_ONLY_FILLS)
        finding->suspicion =
            finding->kind == CHECK_INJECTED_FAULT ? SUSPECT_FAULT : MIN(finding->suspicion, most);
}

static void settle(struct seen_process *process, uint32_t call, enum suspicion most)
{
    struct failure *failure = &process->failures[call];

    doubt(failure->finding, most);
    process->failure_count -= failure->finding && !most;
    if (!most)
        failure->finding = NULL;
}

void on_good_call(void)
{
    uint32_t kind = model.event->kind;
    struct seen_process *process = model.process;

    if (model.thread->failed.stack != model.here.stack)
        model.thread->failed = (struct place){0};
    if (!process->failure_count)
        return;
    if (process->failures[kind].aim == aim_here())
        settle(process, kind, SUSPECT_NOT);
    for (uint32_t call = 0; call < CALL_KINDS && calls[kind].role != ASIDE; call++)
        if (calls[call].role != NEEDED)
            settle(process, call, calls[call].role == ASIDE ? SUSPECT_NOT : SUSPECT_HAZARD);
}

/* A request that was refused, and never posted again, may still be missed. */
void process_progressed(struct seen_process *process)
{
    for (uint32_t call = 0; process->failure_count && call < CALL_KINDS; call++)
        settle(process, call, process->failures[call].aim ? SUSPECT_HAZARD : SUSPECT_NOT);
}
