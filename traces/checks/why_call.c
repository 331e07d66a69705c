/* Why a control-path verb failed, and which function explains each call. See why.h. */
#include "traces/checks/connectx.h"
#include "traces/checks/phrases.h"
#include "traces/checks/special_mrs.h"
#include "traces/checks/why.h"

typedef bool explainer(struct checks *checks, struct finding *finding);

bool over_limit(struct checks *checks, struct finding *finding, const char *field, uint64_t value,
                const char *limit_name, uint64_t limit)
{
    const struct model_device *device = current_device(checks);

    if (value <= limit || !device)
        return false;
    finding_set_kind(finding, CHECK_DEVICE_LIMIT);
    finding_explain(finding, "%s is %" PRIu64 ", and %s has a %s of %" PRIu64 ".", field, value,
                    device->name, limit_name, limit);
    return true;
}

/* Names the call that has made most of the live objects of a type, on a device or in a process. */
static bool name_top_creator(struct checks *checks, struct finding *finding, enum object_type type,
                             const struct model_device *device)
{
    const struct model_object *object, *top = NULL;
    struct map counts = {0};
    uintptr_t most = 0;

    TAILQ_FOREACH (object, &checks->live[type], link) {
        if (device ? object->device != device : object->process != checks->process)
            continue;

        uintptr_t count = (uintptr_t)map_get(&counts, object->created.stack) + 1;

        map_put(&counts, object->created.stack, (void *)count);
        top = count > most ? object : top;
        most = MAX(most, count);
    }
    map_clear(&counts);
    if (top) {
        finding_explain(finding, "One call has made %s that still exist%s%s.",
                        counted(most, name_of("thing", type)), most == 1 ? "s" : "",
                        top->process == checks->process ? "" : ", in another process");
        finding_relate(finding, "most created", top->created);
    }
    return top;
}

static bool too_many(struct checks *checks, struct finding *finding, enum object_type type,
                     const char *field, const char *limit_name, uint64_t limit)
{
    const struct model_device *device = current_device(checks);

    if (!over_limit(checks, finding, field, device->live[type] + 1, limit_name, limit))
        return false;
    name_top_creator(checks, finding, type, device);
    return true;
}

/* These use the `checks` and `finding` of the function that they are in. */
#define OVER(field, value, limit) \
    (current_device(checks) &&    \
     over_limit(checks, finding, field, value, #limit, current_device(checks)->attr.limit))
#define TOO_MANY(type, limit)                                                                 \
    (current_device(checks) &&                                                                \
     too_many(checks, finding, OBJ_##type, "With this one, the number of " #type "s", #limit, \
              current_device(checks)->attr.limit))

static bool below_one(struct finding *finding, const char *field, uint64_t value)
{
    if ((int32_t)value > 0)
        return false;
    finding_set_kind(finding, CHECK_BAD_VALUE);
    finding_explain(finding, "%s is %d, and must be at least 1.", field, (int32_t)value);
    return true;
}

static bool why_alloc_pd(struct checks *checks, struct finding *finding)
{
    return TOO_MANY(PD, max_pd);
}

static bool why_alloc_mw(struct checks *checks, struct finding *finding)
{
    return TOO_MANY(MW, max_mw);
}

static bool why_memlock(struct checks *checks, struct finding *finding,
                        const struct ibv_reg_mr_fields *mr)
{
    const struct model_process *process = checks->process;
    uint64_t bytes = mr_pinned_bytes(mr);

    if (time_after(process->pinned, bytes) <= process->memlock ||
        (mr->error != ENOMEM && mr->error != EPERM))
        return false;
    finding_set_kind(finding, CHECK_MEMLOCK_LIMIT);
    finding_explain(finding,
                    "It would lock %" PRIu64 " bytes, on top of %" PRIu64
                    " already registered, and the "
                    "memlock limit (RLIMIT_MEMLOCK) is %" PRIu64 " bytes (%" PRIu64 " KiB).",
                    bytes, process->pinned, process->memlock, process->memlock >> 10);
    name_top_creator(checks, finding, OBJ_MR, NULL);
    return true;
}

static bool why_reg_mr(struct checks *checks, struct finding *finding)
{
    const struct ibv_reg_mr_fields *mr = AS(ibv_reg_mr, checks->event);
    bool changes = mr->access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC);
    bool writes = mr->access & IBV_ACCESS_LOCAL_WRITE;

    if (OVER("length", mr->length, max_mr_size) || TOO_MANY(MR, max_mr) ||
        why_memlock(checks, finding, mr))
        return true;
    if (mr->off_host && (!changes || writes))
        return false;
    if (changes && !writes)
        finding_explain(finding, "access is %s, which needs IBV_ACCESS_LOCAL_WRITE too.",
                        access_text(mr->access));
    else if (mr->error == EFAULT)
        finding_explain(finding, "Not all of the %s at 0x%" PRIx64 " are mapped%s.",
                        counted(mr->length, "byte"), mr->addr,
                        writes ? " and writable, as IBV_ACCESS_LOCAL_WRITE needs" : "");
    else if (!mr->length)
        finding_explain(finding, "length is 0.");
    else if (mr->access & IBV_ACCESS_ON_DEMAND && mr->error == EOPNOTSUPP)
        finding_explain(
            finding, "access has IBV_ACCESS_ON_DEMAND, and the device may lack on-demand paging.");
    else if (mr->iova % PAGE_BYTES != mr->addr % PAGE_BYTES)
        finding_explain(finding, "iova 0x%" PRIx64 " and addr 0x%" PRIx64 " differ within a page.",
                        mr->iova, mr->addr);
    else
        return false;
    finding_set_kind(finding, CHECK_BAD_REGISTRATION);
    return true;
}

static bool why_create_cq(struct checks *checks, struct finding *finding)
{
    const struct ibv_create_cq_fields *cq = AS(ibv_create_cq, checks->event);

    return below_one(finding, "cqe", cq->asked) || OVER("cqe", cq->asked, max_cqe) ||
           OVER("comp_vector + 1", cq->vector + 1, vectors) || TOO_MANY(CQ, max_cq);
}

static bool why_resize_cq(struct checks *checks, struct finding *finding)
{
    uint64_t asked = AS(ibv_resize_cq, checks->event)->asked;

    return below_one(finding, "cqe", asked) || OVER("cqe", asked, max_cqe);
}

static bool why_create_srq(struct checks *checks, struct finding *finding)
{
    const struct ibv_create_srq_fields *srq = AS(ibv_create_srq, checks->event);

    return below_one(finding, "attr.max_wr", srq->max_wr) ||
           OVER("attr.max_wr", srq->max_wr, max_srq_wr) ||
           OVER("attr.max_sge", srq->max_sge, max_sge) || TOO_MANY(SRQ, max_srq);
}

static bool why_create_qp(struct checks *checks, struct finding *finding)
{
    const struct ibv_create_qp_fields *qp = AS(ibv_create_qp, checks->event);
    const struct model_device *device = current_device(checks);

    if (OVER("cap.max_send_wr", qp->max_send_wr, max_qp_wr) ||
        OVER("cap.max_recv_wr", qp->max_recv_wr, max_qp_wr) ||
        OVER("cap.max_send_sge", qp->max_send_sge, max_sge) ||
        OVER("cap.max_recv_sge", qp->max_recv_sge, max_sge) ||
        OVER("cap.max_inline_data", qp->max_inline, max_inline) || TOO_MANY(QP, max_qp))
        return true;
    if (qp->error == EOPNOTSUPP || !value_name("qp_type", qp->type)) {
        finding_set_kind(finding, CHECK_BAD_VALUE);
        finding_explain(finding,
                        "qp_type is %s (%" PRIu64
                        "); the device lacks that type, or a flag that goes with it.",
                        name_of("qp_type", qp->type), qp->type);
    } else if (device && device->attr.max_inline == UINT64_MAX && qp->max_inline) {
        finding_set_kind(finding, CHECK_DEVICE_LIMIT);
        finding_explain(finding,
                        "cap.max_inline_data is %" PRIu64
                        ". No call reports that limit, and the other sizes "
                        "are within theirs.",
                        qp->max_inline);
    }
    return finding->why;
}

static bool why_create_ah(struct checks *checks, struct finding *finding)
{
    const struct ibv_create_ah_fields *ah = AS(ibv_create_ah, checks->event);
    struct model_address address = call_address(checks, ah->port, ah->sgid_index, ah->dlid);

    return why_address(checks, finding, current_device(checks), &address) || TOO_MANY(AH, max_ah);
}

SAME_FIELD(ibv_query_gid, ibv_query_port, port);

static bool why_query(struct checks *checks, struct finding *finding)
{
    const struct ibv_query_gid_fields *query = AS(ibv_query_gid, checks->event);

    return why_port(finding, "port_num", current_device(checks), query->port) ||
           (checks->event->kind == EVENT_ibv_query_gid &&
            why_gid_index(finding, model_device_port(current_device(checks), query->port),
                          query->index));
}

static bool depends_on(const struct model_object *user, const struct model_object *used)
{
    const struct model_qp *qp = user->type == OBJ_QP ? (const struct model_qp *)user : NULL;

    if (user->process != used->process || user->context != used->context)
        return false;
    if (used->type == OBJ_PD)
        return user->type != OBJ_CQ && user->type != OBJ_CHANNEL && user->type != OBJ_PD &&
               user->pd == used->id;
    if (used->type == OBJ_CQ)
        return qp && (qp->caps.send_cq == used->id || qp->caps.recv_cq == used->id);
    if (used->type == OBJ_CHANNEL)
        return user->type == OBJ_CQ && ((const struct model_cq *)user)->channel == used->id;
    if (used->type == OBJ_MR)
        return user->type == OBJ_MW && ((const struct model_mr *)user)->bound.event;
    return used->type == OBJ_SRQ && qp && qp->caps.srq == used->id;
}

static bool why_busy(struct checks *checks, struct finding *finding)
{
    const struct model_object *used =
        model_find(checks, destroyed_by(checks->event->kind), call_subject(checks->event));
    const struct model_object *user, *first = NULL;
    uint64_t count = 0;

    if (used && used->destroyed.event) {
        finding_explain(finding, "It had been destroyed already.");
        finding_relate(finding, "destroyed", used->destroyed);
        return true;
    }
    for (size_t type = 0; used && type < OBJ_CM_CHANNEL; type++)
        TAILQ_FOREACH (user, &checks->live[type], link)
            if (depends_on(user, used) && !count++)
                first = user;
    if (first) {
        finding_explain(finding, "It is still used by %s%s.", object_text(first),
                        count > 1 ? phrase(" and %s", counted(count - 1, "other object")) : "");
        finding_relate(finding, "its user made", first->created);
    } else if (used && used->type == OBJ_QP && event_error(checks->event) == EBUSY) {
        finding_explain(finding, "It is still attached to a multicast group.");
    }
    if (finding->why)
        finding_set_kind(finding, CHECK_OBJECT_BUSY);
    return finding->why;
}

static void explain_errno(struct checks *checks, struct finding *finding)
{
    static const char *const meanings[] = {
        [EINTR] = "A signal interrupted the wait; make the call again.",
        [EIO] = "The device has failed, or has been removed.",
        [EBADF] = "The channel's or the device's descriptor is closed.",
        [ENODEV] = "There is no RDMA device for it.",
        [EPERM] = "It needs privileges; --set privileged=on gives them to a simulated host.",
        [EACCES] = "A port below 1024 needs privileges; --set privileged=on simulates them.",
        [ENOSYS] = "The kernel or the device does not have this call.",
        [ENODATA] = "That entry of the table is empty.",
        [EOPNOTSUPP] = "The device does not have this feature.",
        [EMFILE] = "The process has run out of descriptors; raise ulimit -n.",
        [ENOMEM] = "The device, or the limit on locked memory, has no room for it.",
        [EINVAL] = "An argument is out of range, or the object's state does not allow the call.",
    };
    uint64_t error = event_error(checks->event);

    finding_explain(finding, "%s",
                    (error < COUNT(meanings) ? meanings[error] : NULL)
                        ?: phrase("%s.", strerror((int)MIN(error, INT32_MAX))));
}

/* clang-format off */
#define WHY(name, why) [EVENT_##name] = why

static explainer *const explainers[CALL_KINDS] = {
    WHY(ibv_query_port, why_query), WHY(ibv_query_gid, why_query), WHY(ibv_alloc_pd, why_alloc_pd),
    WHY(ibv_reg_mr, why_reg_mr), WHY(ibv_alloc_mw, why_alloc_mw), WHY(ibv_create_ah, why_create_ah),
    WHY(ibv_create_cq, why_create_cq), WHY(ibv_resize_cq, why_resize_cq),
    WHY(ibv_create_srq, why_create_srq), WHY(ibv_create_qp, why_create_qp),
    WHY(ibv_modify_qp, why_modify), WHY(ibv_dealloc_pd, why_busy), WHY(ibv_dereg_mr, why_busy),
    WHY(ibv_destroy_comp_channel, why_busy), WHY(ibv_destroy_cq, why_busy),
    WHY(ibv_destroy_srq, why_busy), WHY(ibv_destroy_qp, why_busy),
    WHY(ibv_post_send, why_post_send), WHY(ibv_post_recv, why_post_recv),
    WHY(ibv_post_srq_recv, why_post_srq_recv), WHY(rdma_create_ep, why_cm_call),
    WHY(rdma_bind_addr, why_cm_call), WHY(rdma_resolve_addr, why_cm_call),
    WHY(rdma_resolve_route, why_cm_call), WHY(rdma_listen, why_cm_call),
    WHY(rdma_create_qp, why_cm_call), WHY(rdma_connect, why_cm_call), WHY(rdma_accept, why_cm_call),
    WHY(rdma_reject, why_cm_call),
};
/* clang-format on */

void explain_call(struct checks *checks, struct finding *finding)
{
    assert(checks->event->kind < CALL_KINDS);

    explainer *why = explainers[checks->event->kind];

    if (!why_call_refused(checks, finding) && !why_connectx(checks, finding) &&
        (!why || !why(checks, finding)))
        explain_errno(checks, finding);
    if (event_error(checks->event) == EMFILE) {
        name_top_creator(checks, finding, OBJ_CHANNEL, NULL);
        name_top_creator(checks, finding, OBJ_CM_CHANNEL, NULL);
    }
}
