/* What each connection-manager message does on arrival. */
#include "sim/fabric/cm.h"
#include "sim/fabric/transport.h"

/* How much longer a peer waits once it knows that the program is still thinking. */
#define SERVICE_TIMEOUT_NS (65536 * MILLISECOND)

struct arrival {
    struct port *port;
    struct path back;
    const struct cm_message *message;
    struct cm_id *id; /* NULL if the message is for none that exists */
};

static void reply(const struct arrival *a, enum cm_kind kind, int status)
{
    cm_send_along(&a->back, &(struct cm_message){.kind = kind,
                                                 .from_id = a->message->to_id,
                                                 .to_id = a->message->from_id,
                                                 .status = status});
}

/* One end's depth as initiator is what the other needs as responder. Private data is padded. */
static struct cm_event event_from(const struct cm_id *id, const struct cm_message *message,
                                  enum rdma_cm_event_type type)
{
    const struct cm_param *sent = &message->param;
    struct cm_event event = {.type = type, .status = message->status, .param = *sent};

    event.param.responder_resources = sent->initiator_depth;
    event.param.initiator_depth = sent->responder_resources;
    event.param.retry_count = message->kind == CM_REQ ? MIN(sent->retry_count, 7) : 0;
    event.param.rnr_retry_count = MIN(sent->rnr_retry_count, 7);
    memset(event.param.private_data + sent->private_bytes, 0,
           CM_PRIVATE_BYTES - sent->private_bytes);
    if (!cm_is_iwarp(id))
        event.param.private_bytes = (uint8_t)cm_private_room(id, message->kind);
    return event;
}

static void learn_peer(struct cm_id *id, const struct cm_message *message,
                       const struct cm_param *param)
{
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

static void answer_request_again(const struct arrival *a, struct cm_id *id)
{
    if (id->state == CM_REQ_RECEIVED && a->message->kind == CM_REQ)
        reply(a, CM_MRA, 0);
    else if (id->state == CM_REP_SENT || id->state == CM_CLOSED)
        cm_send_along(&id->path, &id->last);
}

static void take_request(const struct arrival *a)
{
    const struct cm_message *message = a->message;
    struct node *node = a->port->nic->node;

    if (a->id) {
        answer_request_again(a, a->id);
        return;
    }

    struct cm_id *listener = cm_listener(node, message);

    if (!listener || message->status) {
        if (message->kind == CM_REQ)
            reply(a, CM_REJ, message->status ?: CM_REJECT_NO_SERVICE);
        else
            reply(a, CM_SIDR_REP, message->status ? SIDR_REJECT : SIDR_UNSUPPORTED);
        return;
    }

    struct cm_id *id = cm_create(node, listener->space, listener->service);
    struct cm_event event = event_from(id, message, RDMA_CM_EVENT_CONNECT_REQUEST);

    learn_peer(id, message, &event.param);
    id->passive = true;
    id->state = CM_REQ_RECEIVED;
    id->source = message->destination;
    id->destination = message->source;
    id->port = a->port;
    id->path = a->back;
    id->mtu = message->mtu;
    id->retry_count = event.param.retry_count;
    id->ack_timeout = message->ack_timeout;
    map_put(&node->fabric->cm_requests, id->peer_number, id);
    event.request = id;
    /* With the backlog full the request is dropped, so that the peer asks again. */
    if (!node->fabric->hooks->cm_event(listener, &event)) {
        id->state = CM_CLOSED;
        cm_destroy(id);
    }
}

static void take_receipt(const struct arrival *a)
{
    if (a->id && (a->id->state == CM_REQ_SENT || a->id->state == CM_REP_SENT))
        cm_wait(a->id, SERVICE_TIMEOUT_NS, a->id->timer.fire);
}

static void take_reject(const struct arrival *a)
{
    struct cm_id *id = a->id;

    if (!id || id->state < CM_REQ_SENT || id->state > CM_DREQ_SENT)
        return;

    struct cm_event event = event_from(id, a->message, RDMA_CM_EVENT_REJECTED);

    if (cm_is_iwarp(id))
        event.status = -ECONNREFUSED;
    report(id, &event, CM_CLOSED);
}

static void take_reply(const struct arrival *a)
{
    struct cm_id *id = a->id;

    if (id && id->state == CM_REP_RECEIVED)
        reply(a, CM_MRA, 0);
    if (id && id->state == CM_ESTABLISHED)
        reply(a, CM_RTU, 0);
    if (!id || id->state != CM_REQ_SENT)
        return;

    struct cm_event event = event_from(id, a->message, RDMA_CM_EVENT_CONNECT_RESPONSE);

    learn_peer(id, a->message, &event.param);
    if (!cm_is_iwarp(id)) {
        report(id, &event, CM_REP_RECEIVED);
        return;
    }
    event.type = RDMA_CM_EVENT_ESTABLISHED;
    cm_start_stream(id);
    reply(a, CM_RTU, 0);
    report(id, &event, CM_ESTABLISHED);
}

static void take_ready(const struct arrival *a)
{
    if (a->id)
        cm_established(a->id);
}

static void take_disconnect(const struct arrival *a)
{
    struct cm_id *id = a->id;

    if (!id || id->state >= CM_TIME_WAIT) {
        reply(a, CM_DREP, 0);
    } else if (id->state == CM_ESTABLISHED || id->state == CM_REP_SENT ||
               id->state == CM_DREQ_SENT) {
        bool answers_itself = cm_is_iwarp(id) || id->state == CM_DREQ_SENT;

        timer_cancel(id->node->fabric->timeline, &id->timer);
        id->state = CM_DREQ_RECEIVED;
        cm_disconnected(id, 0);
        if (answers_itself)
            cm_disconnect(id);
    }
}

static void take_disconnect_reply(const struct arrival *a)
{
    if (!a->id || (a->id->state != CM_DREQ_SENT && a->id->state != CM_DREQ_RECEIVED))
        return;
    cm_disconnected(a->id, 0);
    cm_enter_time_wait(a->id);
}

static void take_datagram_reply(const struct arrival *a)
{
    struct cm_id *id = a->id;

    if (!id || id->state != CM_REQ_SENT)
        return;

    struct cm_event event = event_from(
        id, a->message, a->message->status ? RDMA_CM_EVENT_UNREACHABLE : RDMA_CM_EVENT_ESTABLISHED);

    event.ah_attr = cm_ah_attr(&id->path);
    report(id, &event, CM_CLOSED);
}

static const struct {
    const char *name;
    void (*take)(const struct arrival *);
} kinds[] = {
    [CM_REQ] = {"CM_REQ", take_request},
    [CM_MRA] = {"CM_MRA", take_receipt},
    [CM_REJ] = {"CM_REJ", take_reject},
    [CM_REP] = {"CM_REP", take_reply},
    [CM_RTU] = {"CM_RTU", take_ready},
    [CM_DREQ] = {"CM_DREQ", take_disconnect},
    [CM_DREP] = {"CM_DREP", take_disconnect_reply},
    [CM_SIDR_REQ] = {"CM_SIDR_REQ", take_request},
    [CM_SIDR_REP] = {"CM_SIDR_REP", take_datagram_reply},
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
    struct arrival a = {port, path_back(&packet->path, port), message,
                        message->to_id ? map_get(&fabric->cm_ids, message->to_id)
                                       : map_get(&fabric->cm_requests, message->from_id)};

    if (!pkeys_match(port->nic->setup->pkeys[0], packet->path.from->nic->setup->pkeys[0]))
        packet_lose(packet, "the peer is in another partition");
    else
        kinds[message->kind].take(&a);
}
