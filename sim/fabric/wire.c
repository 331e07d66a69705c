/*
 * Ports and the wire: which QP sends next, how long a burst takes, and whether it is accepted.
 *
 * A port serves its QPs round-robin, one burst at a time, and a QP's responses go before its
 * requests. Packets from one port to another arrive in order, unless the `wire` hook reorders
 * them. On their way they may cross a router (route.h), and wait in a queue (switch.h).
 */
#include "sim/fabric/cm.h"
#include "sim/fabric/route.h"
#include "sim/fabric/switch.h"
#include "sim/fabric/transport.h"
#include "traces/network.h"

enum {
    /* Bounds what one burst allocates and copies, however fast the link is. */
    MAX_BURST_BYTES = 256 << 10,
};

/* A burst occupies its port, so other QPs and their ACKs wait at most about this long. */
#define MAX_BURST_NS (100 * MICROSECOND)

static bool addresses_match(const struct qp *qp, const struct packet *packet)
{
    if (qp->nic->setup->link == LINK_IB)
        return qp->path.dlid == packet->path.from->lid;
    return IN6_ARE_ADDR_EQUAL(&qp->path.dgid, &packet->path.sgid) &&
           IN6_ARE_ADDR_EQUAL(&qp->path.sgid, &packet->path.dgid);
}

/* Returns why the QP silently drops the packet, or NULL. */
static const char *check_destination_qp(const struct qp *qp, const struct port *port,
                                        const struct packet *packet)
{
    if (!qp)
        return "no such QP";
    if (qp->type != packet->service)
        return "the QP is of another type";
    if (qp->attr.qp_state < IBV_QPS_RTR)
        return "the QP is not ready to receive";
    if (qp->attr.qp_state == IBV_QPS_ERR)
        return "the QP is in the error state";
    if (qp_port(qp) != port)
        return "the QP is on another port";
    if (!pkeys_match(qp_pkey(qp), packet->pkey))
        return "the QP is in another partition";
    if (qp->type != IBV_QPT_UD && !addresses_match(qp, packet))
        return "the QP is connected to another address";
    return NULL;
}

static bool too_large(const struct packet *packet, const struct port *port)
{
    return packet->kind != PACKET_CM && MIN(packet->length, packet->mtu) > port->setup->mtu;
}

/* Drops the packets of a burst that do not fit the receiver's buffer. The first always fits. */
static void truncate_burst(struct packet *packet, uint64_t max_bytes)
{
    uint32_t kept = (uint32_t)MAX(1, MIN(max_bytes, packet->length) / MAX(packet->mtu, 1));

    if (packet->length <= max_bytes || kept >= packet->count)
        return;

    struct packet tail = *packet;

    packet_skip(&tail, kept);
    packet_record_loss(&tail, "the peer's buffer overflowed in the burst");
    packet->count = kept;
    packet->length -= tail.length;
    packet->last = false;
}

/* Returns why the packet was not delivered, or NULL. */
static const char *deliver(struct packet *packet)
{
    if (packet->service == IBV_QPT_UD && path_is_multicast(&packet->path)) {
        multicast_deliver(packet);
        return NULL;
    }

    struct port *port = path_destination(&packet->path);

    if (!port || port->nic->removed)
        return "no port can be reached at that address";
    if (!port->up)
        return "the peer's port is down";
    if (too_large(packet, port))
        return "larger than the MTU of the peer's port";
    if (fabric_of(port->nic)->records_steps)
        packet_record_arrival(packet, port->nic);
    if (packet->kind == PACKET_CM) {
        node_flush_deferred(port->nic->node);
        cm_receive(port, packet);
        return NULL;
    }

    struct qp *qp = map_get(&port->nic->qps, packet->dest_qpn);
    const char *why = check_destination_qp(qp, port, packet);

    if (why)
        return why;
    truncate_burst(packet, port->setup->burst_bytes);
    if (qp->type == IBV_QPT_UD)
        datagram_receive(qp, packet);
    else if (packet->kind == PACKET_REQUEST)
        responder_receive(qp, packet);
    else
        completer_receive(qp, packet);
    return NULL;
}

static void arrive(struct timer *timer)
{
    struct packet *packet = CONTAINER_OF(timer, struct packet, arrival);
    const char *why = deliver(packet);

    if (why)
        packet_record_loss(packet, why);
    free(packet);
}

/* Returns why the packet is dropped at its own port, or NULL. */
static const char *cannot_leave(const struct packet *packet)
{
    const struct port *port = packet->path.from;

    if (packet->forced_drop)
        return "injected timeout";
    if (!port->up || port->nic->removed)
        return "the port is down";
    return too_large(packet, port) ? "larger than the port's MTU" : NULL;
}

/* `end` is NULL for a multicast, and if no port has the address. */
static void schedule_arrival(struct packet *packet, struct port *end,
                             const struct packet_verdict *verdict)
{
    struct port *port = packet->path.from;
    struct timeline *timeline = fabric_of(port->nic)->timeline;
    uint64_t in_order_ns =
        MAX(port->last_arrival_ns, port->busy_until_ns + port->setup->delay_ns + verdict->delay_ns);

    port->last_arrival_ns = in_order_ns;
    if (end && end != port)
        in_order_ns = switch_forward(packet, end, in_order_ns);

    uint64_t arrival_ns = in_order_ns + verdict->reorder_ns;

    /* Data may overtake CM messages, which stay in order among themselves. */
    if (packet->kind == PACKET_CM) {
        port->last_cm_arrival_ns = MAX(port->last_cm_arrival_ns, in_order_ns + verdict->cm_ns);
        arrival_ns = port->last_cm_arrival_ns + verdict->reorder_ns;
    }
    if (packet->kind == PACKET_REQUEST && packet->last && end)
        end->inbound_ns = arrival_ns;
    packet->arrival.fire = arrive;
    if (verdict->duplicated)
        timer_arm(timeline, &packet_copy(packet)->arrival, in_order_ns);
    timer_arm(timeline, &packet->arrival, arrival_ns);
}

/* Returns why the network does not carry the packet to that other port, or NULL. */
static const char *cannot_cross(struct packet *packet, struct port *end)
{
    const char *why = route_forward(packet, end);

    if (why || !switch_drops(packet, end))
        return why;
    fabric_changed(fabric_of(end->nic)); /* the next retry may find room */
    return LOST_TO_CONGESTION;
}

void wire_send(struct packet *packet)
{
    struct port *port = packet->path.from, *end = path_destination(&packet->path);
    struct fabric *fabric = fabric_of(port->nic);
    const char *why = cannot_leave(packet);
    struct packet_verdict verdict = {0};

    port->busy_until_ns = MAX(port->busy_until_ns, fabric->timeline->now_ns) +
                          wire_time_ns(packet, port->link.megabits);
    packet_record(packet);
    if (!why) {
        verdict.lost = end && end != port && (why = cannot_cross(packet, end));
        fabric->hooks->wire(packet, &verdict);
    }
    if (why || verdict.lost) {
        packet_record_loss(packet,
                           why ?: (verdict.recoverable ? "the network lost it" : "injected loss"));
        free(packet);
        return;
    }
    schedule_arrival(packet, end, &verdict);
}

/* A burst arrives as one, so it is cut for the slower of the two ends. */
uint32_t packets_per_burst(const struct qp *qp)
{
    const struct port *end = fabric_of(qp->nic)->network.speeds_differ && qp->path.from
                                 ? path_destination(&qp->path)
                                 : NULL;
    uint64_t megabits = MIN(qp_port(qp)->link.megabits, end ? end->link.megabits : UINT64_MAX);
    uint64_t bytes = megabits * MAX_BURST_NS / MICROSECOND / 8;
    uint32_t forced = fabric_of(qp->nic)->max_burst_packets;

    return forced ?: (uint32_t)MAX(1, MIN(bytes, MAX_BURST_BYTES) / qp_mtu(qp));
}

void port_schedule_qp(struct qp *qp, uint64_t delay_ns)
{
    struct timeline *timeline = fabric_of(qp->nic)->timeline;
    struct port *port = qp_port(qp);

    if (!qp->scheduled_on) {
        qp->scheduled_on = port;
        TAILQ_INSERT_TAIL(&port->senders, qp, on_port);
    }
    if (!timer_armed(&port->transmit))
        timer_arm(timeline, &port->transmit, MAX(port->busy_until_ns, timeline->now_ns + delay_ns));
}

void port_unschedule_qp(struct qp *qp)
{
    if (qp->scheduled_on)
        TAILQ_REMOVE(&qp->scheduled_on->senders, qp, on_port);
    qp->scheduled_on = NULL;
}

/* Sends one burst of the first QP that has one. That QP then goes to the back of the list. */
void port_transmit(struct timer *timer)
{
    struct port *port = CONTAINER_OF(timer, struct port, transmit);
    struct timeline *timeline = fabric_of(port->nic)->timeline;

    for (struct qp *qp; (qp = TAILQ_FIRST(&port->senders));) {
        port_unschedule_qp(qp);

        struct packet *packet = responses_next(qp);

        if (!packet && !(packet = requester_next(qp)))
            continue;
        wire_send(packet);
        if (qp->requester.next || !TAILQ_EMPTY(&qp->responder.responses))
            port_schedule_qp(qp, 0);
        break;
    }
    timer_arm(timeline, timer, TAILQ_EMPTY(&port->senders) ? NEVER : port->busy_until_ns);
}
