/*
 * The program's side of a connection: connect, accept, reject and disconnect, the resending of
 * their messages, and the QP attributes that result.
 */
#include "sim/fabric/cm.h"
#include "sim/fabric/transport.h"

/* Linux waits about 4 s for each response, and resends a message 15 times. */
#define RESPONSE_TIMEOUT_NS (4224 * MILLISECOND)
enum { MAX_TRIES = 16 };

/* On iWARP, RC's retries stand in for TCP's: 8 tries of 4.3 s each. */
enum { IWARP_ACK_TIMEOUT = 20 };

/*
 * The private data that fits in each message. In a request, rdma_cm takes 36 bytes for the
 * addresses.
 */
size_t cm_max_private_bytes(const struct cm_id *id, enum cm_kind kind)
{
    static const uint8_t room[CM_SIDR_REP + 1] = {
        [CM_REQ] = 56, [CM_REP] = 196, [CM_REJ] = 148, [CM_SIDR_REQ] = 180, [CM_SIDR_REP] = 136};

    return cm_is_iwarp(id) ? UINT8_MAX : room[kind];
}

void cm_send_on_path(const struct path *path, const struct cm_message *message)
{
    struct packet *packet = packet_create(path, PACKET_CM, sizeof(*message));

    memcpy(packet->data, message, sizeof(*message));
    packet->source_qpn = packet->dest_qpn = GSI_QPN;
    wire_send(packet);
}

static void send_last(const struct cm_id *id)
{
    if (!id->forced_silence)
        cm_send_on_path(&id->path, &id->last_sent);
}

static void time_wait_timer_fire(struct timer *timer)
{
    struct cm_id *id = CONTAINER_OF(timer, struct cm_id, timer);

    id->state = CM_CLOSED;
    if (id->reported_disconnected && !cm_is_iwarp(id))
        cm_report(id, RDMA_CM_EVENT_TIMEWAIT_EXIT, 0);
}

void cm_enter_time_wait(struct cm_id *id)
{
    id->state = CM_TIME_WAIT;
    cm_arm_timer(id, ack_timeout_ns(id->ack_timeout), time_wait_timer_fire);
}

void cm_disconnected(struct cm_id *id, int status)
{
    if (!id->reported_disconnected)
        cm_report(id, RDMA_CM_EVENT_DISCONNECTED, status);
    id->reported_disconnected = true;
}

static void response_timer_fire(struct timer *timer)
{
    struct cm_id *id = CONTAINER_OF(timer, struct cm_id, timer);

    if (id->tries++ < MAX_TRIES) {
        send_last(id);
        cm_arm_timer(id, RESPONSE_TIMEOUT_NS, response_timer_fire);
    } else if (id->state == CM_DREQ_SENT) {
        cm_disconnected(id, -ETIMEDOUT);
        cm_enter_time_wait(id);
    } else {
        id->state = CM_CLOSED;
        cm_report(id, RDMA_CM_EVENT_UNREACHABLE, -ETIMEDOUT);
    }
}

/* Sends a message and enters `next`. If that state awaits a response, the message is resent. */
void cm_send(struct cm_id *id, struct cm_message message, enum cm_state next)
{
    message.from_id = id->number;
    message.to_id = id->peer_number;
    id->last_sent = message;
    id->tries = 1;
    id->state = next;
    send_last(id);
    timer_cancel(id->node->fabric->timeline, &id->timer);
    if (next == CM_REQ_SENT || next == CM_REP_SENT || next == CM_DREQ_SENT)
        cm_arm_timer(id, RESPONSE_TIMEOUT_NS, response_timer_fire);
    else if (next == CM_TIME_WAIT)
        cm_enter_time_wait(id);
}

/* Checks and stores the parameters of a connect or an accept. On iWARP it also claims the QP. */
static int apply_param(struct cm_id *id, const struct cm_param *param, enum cm_kind kind)
{
    if (param->private_bytes > cm_max_private_bytes(id, kind))
        return -EINVAL;
    if (cm_is_iwarp(id)) {
        struct qp *qp = map_get(&id->port->nic->qps, param->qpn);

        if (!qp || qp->connection || qp->attr.qp_state > IBV_QPS_RTR)
            return -EINVAL;
        qp->connection = id;
        id->qp = qp;
    }
    id->qpn = param->qpn;
    id->responder_resources = param->responder_resources;
    id->initiator_depth = param->initiator_depth;
    return 0;
}

/* Linux hashes the two ports. The passive end takes the label from the REQ. */
uint32_t cm_flow_label(const struct cm_id *id)
{
    enum { FLOW_LABEL_MASK = 0xfffff };
    uint32_t client = (id->passive ? id->destination : id->source).port;
    uint32_t server = (id->passive ? id->source : id->destination).port;

    return id->path.v2 ? (client * 31 + server) & FLOW_LABEL_MASK : 0;
}

int cm_connect(struct cm_id *id, const struct cm_param *param)
{
    enum cm_kind kind = id->service == IBV_QPT_UD ? CM_SIDR_REQ : CM_REQ;
    int error = id->state == CM_ROUTE_RESOLVED ? apply_param(id, param, kind) : -EINVAL;

    if (error)
        return error;
    id->retry_count = MIN(param->retry_count, MAX_RETRY_COUNT);
    cm_send(id,
            (struct cm_message){.kind = kind,
                                .space = id->space,
                                .source = id->source,
                                .destination = id->destination,
                                .psn = id->psn,
                                .mtu = id->mtu,
                                .flow_label = cm_flow_label(id),
                                .ack_timeout = id->ack_timeout,
                                .tos = id->path.traffic_class,
                                .status = id->forced_reject ? CM_REJECT_CONSUMER : 0,
                                .param = *param},
            CM_REQ_SENT);
    return 0;
}

int cm_accept(struct cm_id *id, const struct cm_param *param)
{
    enum cm_kind kind = id->service == IBV_QPT_UD ? CM_SIDR_REP : CM_REP;

    if (!param) {
        if (id->state != CM_REP_RECEIVED)
            return -EINVAL;
        cm_send(id, (struct cm_message){.kind = CM_RTU}, CM_ESTABLISHED);
        return 0;
    }

    int error = id->state == CM_REQ_RECEIVED ? apply_param(id, param, kind) : -EINVAL;
    struct cm_message reply = {.kind = kind, .psn = id->psn, .param = *param};

    /* Linux rejects the request when an accept fails. */
    if (error && id->state == CM_REQ_RECEIVED)
        cm_reject(id, &(struct cm_param){0}, CM_REJECT_CONSUMER);
    if (error)
        return error;
    reply.param.qkey = param->qkey ? param->qkey : RDMA_UDP_QKEY;
    cm_iwarp_connect_qp(id);
    cm_send(id, reply, kind == CM_REP ? CM_REP_SENT : CM_CLOSED);
    return 0;
}

int cm_reject(struct cm_id *id, const struct cm_param *param, int reason)
{
    struct cm_message message = {.kind = CM_REJ, .status = reason, .param = *param};

    if (id->service == IBV_QPT_UD)
        message = (struct cm_message){.kind = CM_SIDR_REP, .status = SIDR_REJECT, .param = *param};
    if (id->state < CM_REQ_SENT || id->state > CM_REP_RECEIVED ||
        param->private_bytes > cm_max_private_bytes(id, message.kind))
        return -EINVAL;
    cm_send(id, message, CM_CLOSED);
    return 0;
}

int cm_disconnect(struct cm_id *id)
{
    if (id->state < CM_LISTENING)
        return -EINVAL;
    if (id->state == CM_ESTABLISHED || (id->state == CM_REP_SENT && cm_is_iwarp(id)))
        cm_send(id, (struct cm_message){.kind = CM_DREQ, .param.qpn = id->peer_qpn}, CM_DREQ_SENT);
    else if (id->state == CM_DREQ_RECEIVED)
        cm_send(id, (struct cm_message){.kind = CM_DREP}, CM_TIME_WAIT);
    if (id->qp)
        qp_fail(id->qp, NULL);
    return 0;
}

bool cm_break_connections(struct node *node)
{
    struct cm_id *id;
    bool broke = false;

    TAILQ_FOREACH (id, &node->cm_ids, link) {
        if (id->state == CM_ESTABLISHED) {
            cm_disconnect(id);
            cm_disconnected(id, 0);
            broke = true;
        }
    }
    return broke;
}

void cm_abort(struct cm_id *id)
{
    if (id->state >= CM_REQ_SENT && id->state <= CM_REP_RECEIVED &&
        (id->service != IBV_QPT_UD || id->passive))
        cm_reject(id, &(struct cm_param){0},
                  id->state == CM_REQ_SENT ? CM_REJECT_TIMEOUT : CM_REJECT_CONSUMER);
    cm_disconnect(id);
    if (id->qp)
        id->qp->connection = NULL;
}

int cm_established(struct cm_id *id)
{
    if (id->state != CM_REP_SENT)
        return id->state == CM_ESTABLISHED ? -EISCONN : -EINVAL;
    timer_cancel(id->node->fabric->timeline, &id->timer);
    id->state = CM_ESTABLISHED;
    cm_report(id, RDMA_CM_EVENT_ESTABLISHED, 0);
    return 0;
}

static void fill_connected(const struct cm_id *id, struct ibv_qp_attr *attr)
{
    attr->qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
    if (id->responder_resources)
        attr->qp_access_flags |= IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
    attr->ah_attr = cm_ah_attr(&id->path);
    attr->ah_attr.grh.flow_label = cm_flow_label(id);
    attr->path_mtu = (enum ibv_mtu)(IBV_MTU_256 + __builtin_ctz(id->mtu) - __builtin_ctz(256));
    attr->dest_qp_num = id->peer_qpn;
    attr->rq_psn = id->psn;
    attr->sq_psn = id->peer_psn;
    attr->max_dest_rd_atomic = id->responder_resources;
    attr->max_rd_atomic = id->initiator_depth;
    attr->retry_cnt = id->retry_count;
    attr->rnr_retry = id->rnr_retry_count;
    attr->timeout = id->ack_timeout;
}

int cm_qp_attr(const struct cm_id *id, struct ibv_qp_attr *attr, unsigned *mask)
{
    bool reliable = id->service == IBV_QPT_RC;

    if (!id->port)
        return -EINVAL;
    attr->port_num = (uint8_t)id->port->number;
    *mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
    if (cm_is_iwarp(id)) {
        attr->qp_access_flags = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;
        *mask = attr->qp_state == IBV_QPS_RTS ? 0 : IBV_QP_STATE | IBV_QP_ACCESS_FLAGS;
        return 0;
    }
    if (id->service == IBV_QPT_UD) {
        attr->qkey = RDMA_UDP_QKEY;
        *mask ^= IBV_QP_ACCESS_FLAGS | IBV_QP_QKEY;
        return 0;
    }
    if (id->state < CM_REQ_SENT)
        return 0;
    if (id->state > CM_ESTABLISHED || (id->state == CM_REQ_SENT && attr->qp_state != IBV_QPS_INIT))
        return -EINVAL;
    fill_connected(id, attr);
    if (attr->qp_state == IBV_QPS_RTR)
        *mask = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                (reliable ? IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER : 0);
    else if (attr->qp_state == IBV_QPS_RTS)
        *mask = IBV_QP_STATE | IBV_QP_SQ_PSN |
                (reliable ? IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                                IBV_QP_MAX_QP_RD_ATOMIC
                          : 0);
    else if (attr->qp_state != IBV_QPS_INIT)
        return -EINVAL;
    return 0;
}

/* On iWARP the CM itself connects the QP and moves it to RTS. Elsewhere this does nothing. */
void cm_iwarp_connect_qp(struct cm_id *id)
{
    struct qp *qp = id->qp;

    if (!qp)
        return;
    fill_connected(id, &qp->attr);
    qp->attr.qp_access_flags = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;
    qp->attr.port_num = (uint8_t)id->port->number;
    qp->attr.retry_cnt = MAX_RETRY_COUNT;
    qp->attr.timeout = IWARP_ACK_TIMEOUT;
    qp->attr.qp_state = IBV_QPS_RTS;
    qp->path = id->path;
    qp->responder.expected_psn = id->psn;
    requester_start(qp);
    id->node->fabric->hooks->qp_changed(qp);
}

void cm_iwarp_qp_stopped(struct qp *qp)
{
    struct cm_id *id = qp->connection;

    assert(id->qp == qp);
    qp->connection = NULL;
    id->qp = NULL;
    cm_disconnect(id);
}
