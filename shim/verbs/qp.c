/* Queue pairs and shared receive queues. */
#include <string.h>

#include "shim/verbs/wrappers.h"

static int backend_objection(void *queue, enum object_type type, struct ibv_pd *pd, size_t entries)
{
    return backend.queue_created ? backend.queue_created(queue, type, pd, entries) : 0;
}

static struct ibv_srq *srq_creation_done(struct ibv_srq *srq, struct ibv_pd *pd,
                                         const struct ibv_srq_attr *attr)
{
    int error = srq ? backend_objection(srq, OBJ_SRQ, pd, attr->max_wr) : 0;

    if (error) {
        REAL(ibv_destroy_srq)(srq);
        srq = NULL;
        errno = error;
    }
    RECORD(ibv_create_srq, NULL, .error = error_unless(srq), .srq = srq ? srq->handle : 0,
           .max_wr = attr->max_wr, .max_sge = attr->max_sge, .pd = pd ? pd->handle : 0);
    return srq;
}

EXPORTED struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *srq_init_attr)
{
    ENTER_OR_FAIL(ibv_create_srq, NO_OBJECT);
    scope_set_device(pd->context);

    struct ibv_srq *srq = REAL(ibv_create_srq)(pd, srq_init_attr);

    return srq_creation_done(srq, pd, &srq_init_attr->attr);
}

struct ibv_srq *wrapped_create_srq_ex(struct ibv_context *context,
                                      struct ibv_srq_init_attr_ex *attr)
{
    ENTER_OR_FAIL(ibv_create_srq, NO_OBJECT);
    scope_set_device(context);

    struct ibv_srq *srq = provider_of(context)->create_srq_ex(context, attr);

    return srq_creation_done(srq, attr->comp_mask & IBV_SRQ_INIT_ATTR_PD ? attr->pd : NULL,
                             &attr->attr);
}

/* A field outside the mask may be uninitialised, and must not reach the digest. */
#define MASKED(bit, field) (mask & (bit) ? (uint64_t)attr->field : 0)

EXPORTED int ibv_modify_srq(struct ibv_srq *srq, struct ibv_srq_attr *srq_attr, int srq_attr_mask)
{
    ENTER_OR_FAIL(ibv_modify_srq, ERRNO);
    scope_set_device(srq->context);

    const struct ibv_srq_attr *attr = srq_attr;
    int mask = srq_attr_mask, result = REAL(ibv_modify_srq)(srq, srq_attr, mask);

    RECORD(ibv_modify_srq, NULL, .error = error_of(result), .srq = srq->handle,
           .mask = (uint32_t)mask, .max_wr = MASKED(IBV_SRQ_MAX_WR, max_wr),
           .limit = MASKED(IBV_SRQ_LIMIT, srq_limit));
    return result;
}

EXPORTED int ibv_destroy_srq(struct ibv_srq *srq)
{
    ENTER_OR_FAIL(ibv_destroy_srq, ERRNO);
    begin_destroy(srq->context, srq, OBJ_SRQ, srq->handle);
    NOTIFY_BACKEND(release_queue, srq->context->cmd_fd, srq->handle);
    record_begun(srq->handle);

    uint32_t handle = srq->handle;
    int result = REAL(ibv_destroy_srq)(srq);

    if (!result)
        NOTIFY_BACKEND(object_destroyed, srq, OBJ_SRQ);
    RECORD(ibv_destroy_srq, NULL, .error = error_of(result), .srq = handle);
    return result;
}

static uint64_t cq_handle(const struct ibv_cq *cq)
{
    return cq ? cq->handle : 0;
}

_Static_assert(offsetof(struct ibv_qp_init_attr_ex, sq_sig_all) ==
                   offsetof(struct ibv_qp_init_attr, sq_sig_all),
               "the extended attributes begin with the plain ones");

struct ibv_qp *qp_creation_done(struct ibv_qp *qp, const struct ibv_pd *pd,
                                const struct ibv_qp_init_attr *attr, struct ibv_qp_cap asked)
{
    const struct ibv_qp_cap *cap = &attr->cap;
    int error = qp ? backend_objection(qp, OBJ_QP, qp->pd, cap->max_send_wr + cap->max_recv_wr) : 0;

    if (error) {
        batch_detach(qp);
        REAL(ibv_destroy_qp)(qp);
        qp = NULL;
        errno = error;
    }
    if (qp)
        NOTIFY_BACKEND(qp_created, qp, attr);
    if (qp && backend.real_device && memcmp(cap, &asked, sizeof(asked)) != 0)
        RECORD(qp_asked, NULL, .qpn = qp->qp_num, .max_send_wr = asked.max_send_wr,
               .max_recv_wr = asked.max_recv_wr, .max_send_sge = asked.max_send_sge,
               .max_recv_sge = asked.max_recv_sge, .max_inline = asked.max_inline_data);
    RECORD(ibv_create_qp, NULL, .error = error_unless(qp), .qpn = qp ? qp->qp_num : 0,
           .type = attr->qp_type, .send_cq = cq_handle(qp ? qp->send_cq : NULL),
           .recv_cq = cq_handle(qp ? qp->recv_cq : NULL), .max_send_wr = cap->max_send_wr,
           .max_recv_wr = cap->max_recv_wr, .max_send_sge = cap->max_send_sge,
           .max_recv_sge = cap->max_recv_sge, .max_inline = cap->max_inline_data,
           .signal_all = attr->sq_sig_all != 0, .pd = pd ? pd->handle : 0,
           .srq = qp && qp->srq ? qp->srq->handle : UINT64_MAX, .send_ops = current.access);
    return qp;
}

struct ibv_qp *extended_qp_creation_done(struct ibv_qp *qp, const struct ibv_qp_init_attr_ex *attr,
                                         struct ibv_qp_cap asked, bool has_vendor_calls)
{
    if (qp && backend.device_opened && attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS)
        batch_attach(qp, attr->send_ops_flags, has_vendor_calls);
    return qp_creation_done(qp, attr->comp_mask & IBV_QP_INIT_ATTR_PD ? attr->pd : NULL,
                            (const struct ibv_qp_init_attr *)attr, asked);
}

EXPORTED struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
    ENTER_OR_FAIL(ibv_create_qp, NO_OBJECT);
    scope_set_device(pd->context);

    struct ibv_qp_cap asked = qp_init_attr->cap;

    return qp_creation_done(REAL(ibv_create_qp)(pd, qp_init_attr), pd, qp_init_attr, asked);
}

struct ibv_qp *wrapped_create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
    ENTER_OR_FAIL(ibv_create_qp, NO_OBJECT);
    scope_set_device(context);

    struct ibv_qp_cap asked = attr->cap;

    /* The size of a ConnectX's WQEs depends on these, and libibverbs does not pass them down. */
    current.access =
        attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS ? (uint32_t)attr->send_ops_flags : 0;
    return extended_qp_creation_done(provider_of(context)->create_qp_ex(context, attr), attr, asked,
                                     false);
}

EXPORTED int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask,
                          struct ibv_qp_init_attr *init_attr)
{
    ENTER_OR_FAIL(ibv_query_qp, ERRNO);
    scope_set_device(qp->context);

    int result = REAL(ibv_query_qp)(qp, attr, attr_mask, init_attr);

    RECORD(ibv_query_qp, NULL, .error = error_of(result), .qpn = qp->qp_num, .state = qp->state);
    return result;
}

/* A value that is no IBV_MTU_* is shown negated, since it is often a number of bytes. */
static uint64_t mtu_bytes(enum ibv_mtu mtu)
{
    return mtu >= IBV_MTU_256 && mtu <= IBV_MTU_4096 ? 128U << mtu : -(uint64_t)mtu;
}

EXPORTED int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
    ENTER_OR_FAIL(ibv_modify_qp, ERRNO);
    scope_set_device(qp->context);
    if (attr_mask & IBV_QP_STATE &&
        (attr->qp_state == IBV_QPS_RESET || attr->qp_state == IBV_QPS_ERR)) {
        NOTIFY_BACKEND(release_queue, qp->context->cmd_fd, qp->handle);
        NOTIFY_BACKEND(qp_moving, qp, attr->qp_state);
    }

    int mask = attr_mask, result = batch_modify_qp(qp, attr, mask);
    bool global = mask & IBV_QP_AV && attr->ah_attr.is_global;
    char text[ADDRESS_TEXT_BYTES];

    if (!result)
        NOTIFY_BACKEND(qp_modified, qp);
    RECORD(
        ibv_modify_qp, global ? gid_text(&attr->ah_attr.grh.dgid, text) : NULL,
        .error = error_of(result), .qpn = qp->qp_num, .mask = (uint32_t)mask,
        .state = mask & IBV_QP_STATE ? attr->qp_state : qp->state,
        .mtu = mask & IBV_QP_PATH_MTU ? mtu_bytes(attr->path_mtu) : 0,
        .dest_qpn = MASKED(IBV_QP_DEST_QPN, dest_qp_num), .rq_psn = MASKED(IBV_QP_RQ_PSN, rq_psn),
        .sq_psn = MASKED(IBV_QP_SQ_PSN, sq_psn), .timeout = MASKED(IBV_QP_TIMEOUT, timeout),
        .retry_cnt = MASKED(IBV_QP_RETRY_CNT, retry_cnt),
        .rnr_retry = MASKED(IBV_QP_RNR_RETRY, rnr_retry),
        .min_rnr_timer = MASKED(IBV_QP_MIN_RNR_TIMER, min_rnr_timer),
        .sgid_index = global ? attr->ah_attr.grh.sgid_index : 0,
        .port = MASKED(IBV_QP_PORT, port_num), .pkey_index = MASKED(IBV_QP_PKEY_INDEX, pkey_index),
        .qkey = MASKED(IBV_QP_QKEY, qkey), .access = MASKED(IBV_QP_ACCESS_FLAGS, qp_access_flags),
        .max_rd_atomic = MASKED(IBV_QP_MAX_QP_RD_ATOMIC, max_rd_atomic),
        .max_dest_rd_atomic = MASKED(IBV_QP_MAX_DEST_RD_ATOMIC, max_dest_rd_atomic),
        .dlid = MASKED(IBV_QP_AV, ah_attr.dlid), .ah_port = MASKED(IBV_QP_AV, ah_attr.port_num),
        .cur_state = MASKED(IBV_QP_CUR_STATE, cur_qp_state));
    return result;
}

EXPORTED int ibv_destroy_qp(struct ibv_qp *qp)
{
    ENTER_OR_FAIL(ibv_destroy_qp, ERRNO);
    begin_destroy(qp->context, qp, OBJ_QP, qp->qp_num);
    NOTIFY_BACKEND(release_queue, qp->context->cmd_fd, qp->handle);
    record_begun(qp->qp_num);

    uint32_t qpn = qp->qp_num;
    int result = REAL(ibv_destroy_qp)(qp);

    if (!result) {
        batch_detach(qp);
        NOTIFY_BACKEND(object_destroyed, qp, OBJ_QP);
    }
    RECORD(ibv_destroy_qp, NULL, .error = error_of(result), .qpn = qpn);
    return result;
}

EXPORTED int ibv_attach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
    ENTER_OR_FAIL(ibv_attach_mcast, ERRNO);
    scope_set_device(qp->context);

    int result = REAL(ibv_attach_mcast)(qp, gid, lid);
    char text[ADDRESS_TEXT_BYTES];

    RECORD(ibv_attach_mcast, gid_text(gid, text), .error = error_of(result), .qpn = qp->qp_num,
           .lid = lid);
    return result;
}

EXPORTED int ibv_detach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
    ENTER_OR_FAIL(ibv_detach_mcast, ERRNO);
    scope_set_device(qp->context);

    int result = REAL(ibv_detach_mcast)(qp, gid, lid);
    char text[ADDRESS_TEXT_BYTES];

    RECORD(ibv_detach_mcast, gid_text(gid, text), .error = error_of(result), .qpn = qp->qp_num,
           .lid = lid);
    return result;
}
