/* Commands for queue pairs. */

#include "sim/rdma/uverbs.h"

static void *find(const struct uverbs_command *command, enum object_kind kind, uint32_t handle)
{
    const struct object *object = object_find(command->context, kind, handle);

    return object ? object->target : NULL;
}

/* The plain command is the extended one's first part, behind the address of the response. */
long uverbs_create_qp(struct uverbs_command *command)
{
    const struct ib_uverbs_ex_create_qp *given =
        (const void *)((const uint64_t *)command->request + !command->extended);
    struct qp_init_attr request = {
        .pd = find(command, OBJECT_PD, given->pd_handle),
        .send_cq = find(command, OBJECT_CQ, given->send_cq_handle),
        .recv_cq = find(command, OBJECT_CQ, given->recv_cq_handle),
        .srq = given->is_srq ? find(command, OBJECT_SRQ, given->srq_handle) : NULL,
        .type = given->qp_type,
        .cap = {given->max_send_wr, given->max_recv_wr, given->max_send_sge, given->max_recv_sge,
                given->max_inline_data},
        .signal_all = given->sq_sig_all,
        .send_ops = command->thread->request.access};
    struct qp *qp;

    if (given->qp_type == IBV_QPT_XRC_SEND || given->qp_type == IBV_QPT_XRC_RECV ||
        (command->extended && (given->comp_mask || given->create_flags)))
        return -EOPNOTSUPP;
    if (given->is_srq && !request.srq)
        return no_such_handle(command->context, given->srq_handle);
    if (!request.send_cq || !request.recv_cq)
        return no_such_handle(command->context,
                              request.recv_cq ? given->send_cq_handle : given->recv_cq_handle);
    if (!request.pd)
        return no_such_handle(command->context, given->pd_handle);

    int error = qp_create(&request, &qp);

    if (error)
        return error;

    const struct object *object = qp->owner =
        object_add(command->context, OBJECT_QP, qp, given->user_handle);
    const struct ibv_qp_cap *cap = &qp->attr.cap;
    struct ib_uverbs_ex_create_qp_resp response = {{object->handle, qp->qpn, cap->max_send_wr,
                                                    cap->max_recv_wr, cap->max_send_sge,
                                                    cap->max_recv_sge, cap->max_inline_data},
                                                   .response_length = sizeof(response)};
    struct rxe_create_qp_resp driver = {UNUSED_QUEUE, UNUSED_QUEUE};

    qp_publish(qp);
    return command->extended ? RESPOND_WITH(command, response, driver)
                             : RESPOND_WITH(command, response.base, driver);
}

/* The fields that the kernel's structures and libibverbs' call by the same names. */
#define PATH_FIELDS(X) X(dlid) X(sl) X(src_path_bits) X(static_rate) X(is_global) X(port_num)
#define ROUTE_FIELDS(X) X(flow_label) X(sgid_index) X(hop_limit) X(traffic_class)
/* clang-format off */
#define QP_FIELDS(X) \
    X(qkey) X(rq_psn) X(sq_psn) X(dest_qp_num) X(qp_access_flags) X(pkey_index) X(alt_pkey_index) \
    X(qp_state) X(cur_qp_state) X(path_mtu) X(path_mig_state) X(max_rd_atomic) X(max_dest_rd_atomic) \
    X(min_rnr_timer) X(port_num) X(timeout) X(retry_cnt) X(rnr_retry) X(alt_port_num) X(alt_timeout)
/* clang-format on */

#define COPY(field) .field = from->field,
#define COPY_FROM_ROUTE(field) .field = from->grh.field,

static struct ibv_ah_attr path_in(const struct ib_uverbs_qp_dest *from)
{
    struct ibv_ah_attr to = {.grh = {ROUTE_FIELDS(COPY)}, PATH_FIELDS(COPY)};

    memcpy(&to.grh.dgid, from->dgid, sizeof(from->dgid));
    return to;
}

static struct ib_uverbs_qp_dest path_out(const struct ibv_ah_attr *from)
{
    struct ib_uverbs_qp_dest to = {ROUTE_FIELDS(COPY_FROM_ROUTE) PATH_FIELDS(COPY)};

    memcpy(to.dgid, &from->grh.dgid, sizeof(to.dgid));
    return to;
}

long uverbs_query_qp(struct uverbs_command *command)
{
    const struct ib_uverbs_query_qp *request = command->request;
    const struct qp *qp = find(command, OBJECT_QP, request->qp_handle);

    if (!qp)
        return no_such_handle(command->context, request->qp_handle);

    const struct ibv_qp_attr *from = &qp->attr;
    struct ib_uverbs_query_qp_resp response = {.dest = path_out(&from->ah_attr),
                                               .alt_dest = path_out(&from->alt_ah_attr),
                                               .max_send_wr = from->cap.max_send_wr,
                                               .max_recv_wr = from->cap.max_recv_wr,
                                               .max_send_sge = from->cap.max_send_sge,
                                               .max_recv_sge = from->cap.max_recv_sge,
                                               .max_inline_data = from->cap.max_inline_data,
                                               .sq_draining = from->sq_draining,
                                               .sq_sig_all = qp->signal_all,
                                               QP_FIELDS(COPY)};

    response.cur_qp_state = response.qp_state;
    return RESPOND(command, response);
}

long uverbs_modify_qp(struct uverbs_command *command)
{
    const struct ib_uverbs_modify_qp *from = command->request;
    struct object *object = object_find(command->context, OBJECT_QP, from->qp_handle);
    struct ibv_qp_attr attr = {.ah_attr = path_in(&from->dest),
                               .alt_ah_attr = path_in(&from->alt_dest),
                               .en_sqd_async_notify = from->en_sqd_async_notify,
                               QP_FIELDS(COPY)};
    int error = object ? qp_modify(object->qp, &attr, from->attr_mask)
                       : no_such_handle(command->context, from->qp_handle);

    if (!error && object->qp->attr.qp_state == IBV_QPS_RESET) {
        union object_slot *slot = slot_of(object);

        rings_forget_qp(object);
        slot->qp.send.posted = slot->qp.send.freed = 0;
        object->receives_posted = slot->qp.receive.posted = slot->qp.receive.freed = 0;
    }
    return after_neighbour_timeout(command->thread, error);
}

static long change_group(struct uverbs_command *command, bool attaching)
{
    const struct ib_uverbs_attach_mcast *request = command->request;
    struct qp *qp = find(command, OBJECT_QP, request->qp_handle);
    struct in6_addr group;

    memcpy(&group, request->gid, sizeof(group));
    if (!qp)
        return no_such_handle(command->context, request->qp_handle);
    return attaching ? qp_attach(qp, &group, request->mlid) : qp_detach(qp, &group);
}

long uverbs_attach_mcast(struct uverbs_command *command)
{
    return change_group(command, true);
}

long uverbs_detach_mcast(struct uverbs_command *command)
{
    return change_group(command, false);
}
