/*
 * What each CM message does when it arrives. Any message may be a duplicate, or be for an id that
 * is gone, so each handler checks the state first.
 */
#include "sim/fabric/cm.h"
#include "sim/fabric/transport.h"
#include "traces/losses.h"

/* How long an id waits after an MRA, which says that the peer's program has yet to respond. */
#define SERVICE_TIMEOUT_NS (65536 * MILLISECOND)

struct cm_rx {
    struct port *port;
    struct path back; /* to the sender */
    const struct cm_message *message;
    struct cm_id *id; /* NULL if the message is for none that exists */
    const struct packet *packet;
};

/* Sends a message that is not resent and changes no state. */
static void reply(const struct cm_rx *rx, enum cm_kind kind, int status)
{
    cm_send_on_path(&rx->back, &(struct cm_message){.kind = kind,
                                                    .from_id = rx->message->to_id,
                                                    .to_id = rx->message->from_id,
                                                    .status = status});
}

/*
 * One end's initiator depth is the other's responder resources. Except on iWARP, private data is
 * padded with zeros to the size of the message's field, as rdma_get_cm_event(3) warns.
 */
static struct cm_event event_from(const struct cm_id *id, const struct cm_message *message,
                                  enum rdma_cm_event_type type)
{
    const struct cm_param *sent = &message->param;
    struct cm_event event = {.type = type, .status = message->status, .param = *sent};

    event.param.responder_resources = sent->initiator_depth;
    event.param.initiator_depth = sent->responder_resources;
    event.param.retry_count = message->kind == CM_REQ ? MIN(sent->retry_count, MAX_RETRY_COUNT) : 0;
    event.param.rnr_retry_count = MIN(sent->rnr_retry_count, MAX_RETRY_COUNT);
    memset(event.param.private_data + sent->private_bytes, 0,
           CM_PRIVATE_BYTES - sent->private_bytes);
    if (!cm_is_iwarp(id))
        event.param.private_bytes = (uint8_t)cm_max_private_bytes(id, message->kind);
    return event;
}

/* Linux forgets the peer's QP when the time wait begins. */
static bool knows_peer_qp(const struct cm_id *id)
{
    return id->state > CM_REQ_SENT && id->state < CM_TIME_WAIT && id->service != IBV_QPT_UD;
}

static struct cm_id *connected_to(const struct node *node, const struct nic *peer, uint32_t qpn)
{
    struct cm_id *id;

    TAILQ_FOREACH (id, &node->cm_ids, link)
        if (id->peer_nic == peer && !((id->peer_qpn ^ qpn) & QPN_MASK) && knows_peer_qp(id) &&
            !cm_is_iwarp(id))
            break;
    return id;
}

/*
 * A QP has one connection at a time. So a REQ or a REP that names the QP of a live connection shows
 * that the peer has forgotten that one. Linux rejects the new connection, and disconnects the old.
 */
static bool is_stale(const struct cm_rx *rx)
{
    struct cm_id *old =
        connected_to(rx->port->nic->node, rx->packet->path.from->nic, rx->message->param.qpn);

    if (old)
        reply(rx, CM_REJ, CM_REJECT_STALE);
    if (old && old->state == CM_ESTABLISHED)
        cm_disconnect(old);
    return old;
}

static void learn_peer(struct cm_id *id, const struct cm_rx *rx, const struct cm_param *param)
{
    const struct cm_message *message = rx->message;

    id->peer_nic = rx->packet->path.from->nic;
    id->peer_number = message->from_id;
    id->peer_qpn = param->qpn;
    id->peer_psn = message->psn;
    id->responder_resources = param->responder_resources;
    id->initiator_depth = param->initiator_depth;
    id->rnr_retry_count = param->rnr_retry_count;
}

static void report(struct cm_id *id, const struct cm_event *event, enum cm_state next)
{
    timer_cancel(id->node->fabric->timeline, &id->timer);
    id->state = next;
    id->node->fabric->hooks->cm_event(id, event);
}

static void handle_duplicate_req(const struct cm_rx *rx, struct cm_id *id)
{
    if (id->state == CM_REQ_RECEIVED && rx->message->kind == CM_REQ)
        reply(rx, CM_MRA, 0);
    else if (id->state == CM_REP_SENT || id->state == CM_CLOSED)
        cm_send_on_path(&id->path, &id->last_sent);
}

static void handle_req(const struct cm_rx *rx)
{
    const struct cm_message *message = rx->message;
    struct node *node = rx->port->nic->node;

    if (rx->id) {
        handle_duplicate_req(rx, rx->id);
        return;
    }
    if (message->kind == CM_REQ && is_stale(rx))
        return;

    struct cm_id *listener = cm_listener(node, message);

    if (!listener || message->status) {
        if (message->kind == CM_REQ)
            reply(rx, CM_REJ, message->status ?: CM_REJECT_INVALID_SERVICE_ID);
        else
            reply(rx, CM_SIDR_REP, message->status ? SIDR_REJECT : SIDR_UNSUPPORTED);
        return;
    }

    struct cm_id *id = cm_create(node, listener->space, listener->service);
    struct cm_event event = event_from(id, message, RDMA_CM_EVENT_CONNECT_REQUEST);

    learn_peer(id, rx, &event.param);
    id->passive = true;
    id->state = CM_REQ_RECEIVED;
    id->source = message->destination;
    id->destination = message->source;
    id->port = rx->port;
    id->path = rx->back;
    id->mtu = message->mtu;
    id->retry_count = event.param.retry_count;
    id->ack_timeout = message->ack_timeout;
    map_put(&node->fabric->cm_requests, id->peer_number, id);
    event.request = id;
    /* With the backlog full the request is dropped, and the peer resends it. iWARP rejects it. */
    if (!node->fabric->hooks->cm_event(listener, &event)) {
        packet_record_loss(rx->packet, LOST_TO_BACKLOG);
        if (cm_is_iwarp(id))
            reply(rx, CM_REJ, CM_REJECT_CONSUMER);
        id->state = CM_CLOSED;
        cm_destroy(id);
    }
}

static void handle_mra(const struct cm_rx *rx)
{
    if (rx->id && (rx->id->state == CM_REQ_SENT || rx->id->state == CM_REP_SENT))
        cm_arm_timer(rx->id, SERVICE_TIMEOUT_NS, rx->id->timer.fire);
}

static void handle_rej(const struct cm_rx *rx)
{
    struct cm_id *id = rx->id;

    if (!id || id->state < CM_REQ_SENT || id->state > CM_DREQ_SENT)
        return;

    struct cm_event event = event_from(id, rx->message, RDMA_CM_EVENT_REJECTED);

    if (cm_is_iwarp(id))
        event.status = -ECONNREFUSED;
    report(id, &event, CM_CLOSED);
}

static void handle_rep(const struct cm_rx *rx)
{
    struct cm_id *id = rx->id;

    if (id && id->state == CM_REP_RECEIVED)
        reply(rx, CM_MRA, 0);
    if (id && id->state == CM_ESTABLISHED)
        reply(rx, CM_RTU, 0);
    if (!id || id->state != CM_REQ_SENT || is_stale(rx))
        return;

    struct cm_event event = event_from(id, rx->message, RDMA_CM_EVENT_CONNECT_RESPONSE);

    learn_peer(id, rx, &event.param);
    if (!cm_is_iwarp(id)) {
        report(id, &event, CM_REP_RECEIVED);
        return;
    }
    event.type = RDMA_CM_EVENT_ESTABLISHED;
    cm_iwarp_connect_qp(id);
    reply(rx, CM_RTU, 0);
    report(id, &event, CM_ESTABLISHED);
}

static void handle_rtu(const struct cm_rx *rx)
{
    if (rx->id)
        cm_established(rx->id);
}

static void handle_dreq(const struct cm_rx *rx)
{
    struct cm_id *id = rx->id;

    if (!id || id->state >= CM_TIME_WAIT) {
        reply(rx, CM_DREP, 0);
    } else if (id->state == CM_ESTABLISHED || id->state == CM_REP_SENT ||
               id->state == CM_DREQ_SENT) {
        /* Otherwise the DREP is sent when the program calls rdma_disconnect(3). */
        bool replies_at_once = cm_is_iwarp(id) || id->state == CM_DREQ_SENT;

        timer_cancel(id->node->fabric->timeline, &id->timer);
        id->state = CM_DREQ_RECEIVED;
        cm_disconnected(id, 0);
        if (replies_at_once)
            cm_disconnect(id);
    }
}

static void handle_drep(const struct cm_rx *rx)
{
    if (!rx->id || (rx->id->state != CM_DREQ_SENT && rx->id->state != CM_DREQ_RECEIVED))
        return;
    cm_disconnected(rx->id, 0);
    cm_enter_time_wait(rx->id);
}

static void handle_sidr_rep(const struct cm_rx *rx)
{
    struct cm_id *id = rx->id;

    if (!id || id->state != CM_REQ_SENT)
        return;

    struct cm_event event =
        event_from(id, rx->message,
                   rx->message->status ? RDMA_CM_EVENT_UNREACHABLE : RDMA_CM_EVENT_ESTABLISHED);

    event.ah_attr = cm_ah_attr(&id->path);
    report(id, &event, CM_CLOSED);
}

static const struct {
    const char *name;
    void (*handle)(const struct cm_rx *);
} kinds[] = {
    [CM_REQ] = {"CM_REQ", handle_req},
    [CM_MRA] = {"CM_MRA", handle_mra},
    [CM_REJ] = {"CM_REJ", handle_rej},
    [CM_REP] = {"CM_REP", handle_rep},
    [CM_RTU] = {"CM_RTU", handle_rtu},
    [CM_DREQ] = {"CM_DREQ", handle_dreq},
    [CM_DREP] = {"CM_DREP", handle_drep},
    [CM_SIDR_REQ] = {"CM_SIDR_REQ", handle_req},
    [CM_SIDR_REP] = {"CM_SIDR_REP", handle_sidr_rep},
};

static const struct cm_message *message_in(const struct packet *packet)
{
    return (const struct cm_message *)packet->data;
}

const char *cm_packet_name(const struct packet *packet)
{
    return kinds[message_in(packet)->kind].name;
}

void cm_receive(struct port *port, const struct packet *packet)
{
    const struct fabric *fabric = fabric_of(port->nic);
    const struct cm_message *message = message_in(packet);
    struct cm_rx rx = {port, path_back(&packet->path, port), message,
                       message->to_id ? map_get(&fabric->cm_ids, message->to_id)
                                      : map_get(&fabric->cm_requests, message->from_id),
                       packet};

    if (!pkeys_match(port->setup->pkeys[0], packet->path.from->setup->pkeys[0]))
        packet_record_loss(packet, "the peer is in another partition");
    else
        kinds[message->kind].handle(&rx);
}
