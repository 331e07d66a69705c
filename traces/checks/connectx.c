#include "traces/checks/connectx.h"

#include "traces/checks/cm.h"
#include "traces/checks/phrases.h"
#include "traces/connectx.h"

/* Why the card refuses the current call. */
struct objection {
    enum check kind; /* of the finding, if the call did fail */
    char text[TEXT_BYTES];
};

static bool object(struct objection *objection, enum check kind, const char *text)
{
    objection->kind = kind;
    snprintf(objection->text, sizeof(objection->text), "%s", text);
    return true;
}

static bool too_much(struct objection *objection, const char *field, uint32_t asked, uint32_t most,
                     const char *condition)
{
    return asked > most && object(objection, CHECK_DEVICE_LIMIT,
                                  phrase("cap.%s is %u, and a ConnectX allows %u%s.", field, asked,
                                         most, condition));
}

static bool to_create_qp(struct checks *checks, struct objection *objection, uint64_t max_qp_wr)
{
    const struct ibv_create_qp_fields *qp = AS(ibv_create_qp, checks->event);
    struct qp_wish wish = {qp->type,
                           qp->send_ops,
                           qp->srq != UINT64_MAX,
                           {(uint32_t)qp->max_send_wr, (uint32_t)qp->max_recv_wr,
                            (uint32_t)qp->max_send_sge, (uint32_t)qp->max_recv_sge,
                            (uint32_t)qp->max_inline}};
    struct ibv_qp_cap most = connectx_max_cap(&wish, max_qp_wr);

    if (qp->type != IBV_QPT_RC && qp->type != IBV_QPT_UC && qp->type != IBV_QPT_UD)
        return false;
    if (connectx_missing_send_ops(&wish))
        return object(objection, CHECK_BAD_VALUE,
                      phrase("send_ops_flags has 0x%" PRIx64 ", which a ConnectX lacks on %s.",
                             connectx_missing_send_ops(&wish), name_of("qp_type", qp->type)));
    return too_much(objection, "max_inline_data", wish.cap.max_inline_data, most.max_inline_data,
                    " on such a QP") ||
           too_much(objection, "max_send_sge", wish.cap.max_send_sge, most.max_send_sge,
                    " on such a QP") ||
           too_much(objection, "max_send_wr", wish.cap.max_send_wr, most.max_send_wr,
                    phrase(" on such a QP. Its max_qp_wr counts blocks of 64 bytes, and with these "
                           "SGEs and inline data a WQE takes %u bytes",
                           connectx_wqe_bytes(&wish)));
}

static bool to_post_send(struct checks *checks, struct objection *objection)
{
    const struct ibv_post_send_fields *wr = AS(ibv_post_send, checks->event);
    const struct model_qp *qp = model_find(checks, OBJ_QP, wr->qpn);

    if (wr->opcode == IBV_WR_ATOMIC_WRITE)
        return object(objection, CHECK_BAD_VALUE, "A ConnectX has no IBV_WR_ATOMIC_WRITE.");
    if (qp && qp->attr.state == IBV_QPS_ERR && qp->to_rts.event <= qp->to_reset.event &&
        !checks->has_gaps)
        return object(objection, CHECK_QP_NOT_READY,
                      "The QP is in ERR and has never reached RTS. A ConnectX then gives ENOMEM "
                      "for a send, and does not flush it.");
    return wr->flags & IBV_SEND_INLINE && wr->length && opcode_has(wr->opcode, OPCODE_RD_ATOMIC) &&
           (!wr->error || (qp && wr->length > qp->caps.max_inline)) &&
           object(objection, CHECK_BAD_VALUE,
                  "A READ or an atomic has IBV_SEND_INLINE. A ConnectX does not ignore that flag, "
                  "and takes the buffer for inline data.");
}

static bool is_loopback(const char *address)
{
    return starts_with(address, "127.") || starts_with(address, "[::1]") ||
           starts_with(address, "0.0.0.0:") || starts_with(address, "[::]");
}

static bool to_resolve_route(struct checks *checks, struct objection *objection,
                             const struct model_device *device)
{
    const struct model_cm_id *id = model_find(checks, OBJ_CM_ID, call_subject(checks->event));

    return device->attr.link == LINK_ROCE && id && !id->bound.event && is_loopback(id->address) &&
           object(objection, CHECK_CM_ADDRESS,
                  phrase("On RoCE, Linux has no route to %s. Connect to the address of the RDMA "
                         "interface, also within one host.",
                         id->address));
}

static bool find_objection(struct checks *checks, struct objection *objection,
                           const struct model_device *device)
{
    const struct event *event = checks->event;

    switch (event->kind) {
    case EVENT_ibv_create_qp:
        return to_create_qp(checks, objection,
                            event_error(event) ? device->attr.max_qp_wr : CONNECTX_QP_WRS);
    case EVENT_ibv_post_send:
        return to_post_send(checks, objection);
    case EVENT_rdma_resolve_route:
        return to_resolve_route(checks, objection, device);
    case EVENT_ibv_modify_qp:
        return AS(ibv_modify_qp, event)->state == IBV_QPS_SQD &&
               object(objection, CHECK_BAD_TRANSITION, "A ConnectX cannot move a QP to SQD.");
    case EVENT_ibv_modify_srq:
        return AS(ibv_modify_srq, event)->mask & IBV_SRQ_MAX_WR &&
               object(objection, CHECK_BAD_VALUE, "A ConnectX cannot change the size of an SRQ.");
    default:
        return false;
    }
}

/* An rdma_cm call need not name a device, and then the host's first stands for it. */
static const struct model_device *device_of_call(struct checks *checks)
{
    const struct model_device *device = current_device(checks);

    if (device || checks->event->kind != EVENT_rdma_resolve_route)
        return device;
    TAILQ_FOREACH (device, &checks->devices, link)
        if (device->host == checks->host)
            break;
    return device;
}

void check_connectx_accepts(struct checks *checks)
{
    uint32_t kind = checks->event->kind;

    if (!checks->config.simulated || (kind != EVENT_ibv_post_send && kind != EVENT_ibv_create_qp &&
                                      kind != EVENT_ibv_modify_qp && kind != EVENT_ibv_modify_srq &&
                                      kind != EVENT_rdma_resolve_route))
        return;

    const struct model_device *device = device_of_call(checks);
    struct objection objection;

    if (!device || device->attr.vendor != MELLANOX_VENDOR || device->attr.part != STRICT_PART ||
        !find_objection(checks, &objection, device))
        return;

    struct finding finding =
        finding_draft(CHECK_CONNECTX_REFUSES, checks->here,
                      "%s works here, and would fail on a ConnectX", event_rows[kind].name);

    finding_explain(&finding, "%s", objection.text);
    finding_relate(&finding, "called", checks->here);
    finding_report(checks, &finding);
}

bool why_connectx(struct checks *checks, struct finding *finding)
{
    const struct model_device *device = device_of_call(checks);
    bool any_device =
        checks->event->kind == EVENT_rdma_resolve_route && event_error(checks->event) == ENODEV;
    struct objection objection;

    if (!device || (checks->event->kind == EVENT_rdma_resolve_route && !any_device) ||
        (!any_device && !is_connectx(device->attr.vendor, device->attr.part)) ||
        !find_objection(checks, &objection, device))
        return false;
    finding_set_kind(finding, objection.kind);
    finding_explain(finding, "%s", objection.text);
    return true;
}

bool has_adaptive_retries(const struct model_qp *qp)
{
    const struct model_device *device = qp->base.device;

    return device && device->attr.link == LINK_ROCE &&
           is_connectx(device->attr.vendor, device->attr.part);
}

uint64_t adaptive_wait_ns(const struct model_qp *qp)
{
    return connectx_long_wait_ns((unsigned)qp->attr.timeout % 32);
}

uint64_t first_wait_ns(const struct model_qp *qp)
{
    return has_adaptive_retries(qp) ? connectx_short_wait_ns(0) : qp_timeout_ns(qp);
}
