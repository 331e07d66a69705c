/* Ports and the wire: who sends next, how long it takes, and what arrives. */
#include "sim/fabric/cm.h"
#include "sim/fabric/transport.h"
#include "traces/names.h"

enum {
    /* Ethernet with its gap, IPv4, UDP, BTH and ICRC; or LRH, BTH and the two CRCs. */
    ETHERNET_OVERHEAD_BYTES = 82,
    IB_OVERHEAD_BYTES = 26,
    LONGEST_TRAIN_BYTES = 256 << 10,
};

/* A train holds its port, so other QPs and their acknowledgements wait at most about this long. */
#define LONGEST_TRAIN_NS (100 * MICROSECOND)

static void arrive(struct timer *timer);

struct packet *packet_create(const struct path *path, enum packet_kind kind, uint32_t length)
{
    struct packet *packet = xrealloc(NULL, sizeof(*packet) + length);

    *packet = (struct packet){.arrival.fire = arrive,
                              .path = *path,
                              .kind = kind,
                              .count = 1,
                              .mtu = length,
                              .first = true,
                              .last = true,
                              .length = length,
                              .data = packet->payload};
    return packet;
}

struct packet *packet_from(const struct qp *qp, enum packet_kind kind, uint32_t psn,
                           uint32_t length)
{
    struct packet *packet = packet_create(&qp->path, kind, length);

    packet->service = qp->type;
    packet->source_qpn = qp->qpn;
    packet->dest_qpn = qp->attr.dest_qp_num;
    packet->psn = psn;
    packet->mtu = qp_mtu(qp);
    packet->pkey = qp_pkey(qp);
    return packet;
}

bool packet_fits_mtu(const struct packet *packet, uint32_t mtu)
{
    return packet->count == 1 && packet->last ? packet->length <= mtu : packet->mtu == mtu;
}

void packet_skip(struct packet *packet, uint32_t count)
{
    packet->psn = psn_add(packet->psn, count);
    packet->count -= count;
    packet->data += (size_t)count * packet->mtu;
    packet->length -= count * packet->mtu;
    packet->first = false;
}

static const char *packet_name(const struct packet *packet)
{
    static const char *const naks[] = {"NAK_SEQUENCE", "NAK_INVALID_REQUEST", "NAK_REMOTE_ACCESS",
                                       "NAK_REMOTE_OPERATION"};
    static const char *const others[] = {[PACKET_READ_RESPONSE] = "READ_RESPONSE",
                                         [PACKET_ATOMIC_ACK] = "ATOMIC_ACK",
                                         [PACKET_ACK] = "ACK",
                                         [PACKET_RNR_NAK] = "RNR_NAK"};

    switch (packet->kind) {
    case PACKET_REQUEST:
        return value_name("wr", packet->opcode);
    case PACKET_NAK:
        return naks[packet->syndrome];
    case PACKET_CM:
        return cm_packet_name(packet);
    default:
        return others[packet->kind];
    }
}

static uint64_t host_at_end(const struct packet *packet)
{
    const struct port *end = path_end(&packet->path);

    return end ? end->nic->node->number : 0;
}

void packet_lose(const struct packet *packet, const char *why)
{
    nic_record(packet->path.from->nic,
               EVENT(packet_lost, why, .qpn = packet->source_qpn, .dest_qpn = packet->dest_qpn,
                     .psn = packet->psn, .count = packet->count, .length = packet->length,
                     .to = host_at_end(packet)));
}

static void record_packet(const struct packet *packet)
{
    const struct nic *nic = packet->path.from->nic;
    const struct cm_message *message = (const struct cm_message *)packet->data;

    if (packet->kind == PACKET_CM)
        nic_record(nic,
                   EVENT(cm_message, NULL, .from_id = message->from_id, .to_id = message->to_id,
                         .space = message->space, .from_port = message->source.port,
                         .to_port = message->destination.port, .qpn = message->param.qpn,
                         .psn = message->psn, .mtu = message->mtu,
                         .status = (uint64_t)message->status,
                         .responder_resources = message->param.responder_resources,
                         .initiator_depth = message->param.initiator_depth,
                         .retry_count = message->param.retry_count,
                         .rnr_retry_count = message->param.rnr_retry_count,
                         .timeout = message->ack_timeout));
    nic_record(
        nic, EVENT(packet, packet_name(packet), .qpn = packet->source_qpn,
                   .dest_qpn = packet->dest_qpn, .psn = packet->psn, .count = packet->count,
                   .length = packet->length, .to = host_at_end(packet), .service = packet->service,
                   .marks = packet->first * PACKET_FIRST | packet->last * PACKET_LAST |
                            packet->solicited * PACKET_SOLICITED,
                   .mtu = packet->mtu, .pkey = packet->pkey, .addr = packet->addr,
                   .rkey = packet->rkey, .total = packet->total,
                   .imm = has_immediate(packet->opcode) || packet->opcode == IBV_WR_SEND_WITH_INV
                              ? packet->immediate
                              : 0,
                   .qkey = packet->qkey, .syndrome = packet->syndrome));
}

static bool same_ends(const struct qp *qp, const struct packet *packet)
{
    if (qp->nic->setup->link == LINK_IB)
        return qp->path.dlid == packet->path.from->lid;
    return IN6_ARE_ADDR_EQUAL(&qp->path.dgid, &packet->path.sgid) &&
           IN6_ARE_ADDR_EQUAL(&qp->path.sgid, &packet->path.dgid);
}

static const char *refusal(const struct qp *qp, const struct port *port,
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
    if (qp->type != IBV_QPT_UD && !same_ends(qp, packet))
        return "the QP is connected to another address";
    return NULL;
}

static bool too_large(const struct packet *packet, const struct port *port)
{
    return packet->kind != PACKET_CM && MIN(packet->length, packet->mtu) > port->nic->setup->mtu;
}

static void cut_burst(struct packet *packet, uint64_t most_bytes)
{
    uint32_t kept = (uint32_t)MAX(1, MIN(most_bytes, packet->length) / MAX(packet->mtu, 1));

    if (packet->length <= most_bytes || kept >= packet->count)
        return;

    struct packet tail = *packet;

    packet_skip(&tail, kept);
    packet_lose(&tail, "the peer's buffer overflowed in the burst");
    packet->count = kept;
    packet->length -= tail.length;
    packet->last = false;
}

/* Returns why the packet got nowhere, or NULL. */
static const char *deliver(struct packet *packet)
{
    if (packet->service == IBV_QPT_UD && path_is_multicast(&packet->path)) {
        multicast_deliver(packet);
        return NULL;
    }

    struct port *port = path_end(&packet->path);

    if (!port || port->nic->removed)
        return "no port can be reached at that address";
    if (!port->up)
        return "the peer's port is down";
    if (too_large(packet, port))
        return "larger than the MTU of the peer's port";
    if (packet->kind == PACKET_CM) {
        node_catch_up(port->nic->node);
        cm_receive(port, packet);
        return NULL;
    }

    struct qp *qp = map_get(&port->nic->qps, packet->dest_qpn);
    const char *why = refusal(qp, port, packet);

    if (why)
        return why;
    cut_burst(packet, port->nic->setup->burst_bytes);
    if (qp->type == IBV_QPT_UD)
        datagram_receive(qp, packet);
    else if (packet->kind == PACKET_REQUEST)
        responder_receive(qp, packet);
    else
        requester_receive(qp, packet);
    return NULL;
}

static void arrive(struct timer *timer)
{
    struct packet *packet = CONTAINER_OF(timer, struct packet, arrival);
    const char *why = deliver(packet);

    if (why)
        packet_lose(packet, why);
    free(packet);
}

static struct packet *copy_of(const struct packet *packet)
{
    struct packet *copy = xrealloc(NULL, sizeof(*packet) + packet->length);

    memcpy(copy, packet, sizeof(*packet) + packet->length);
    copy->data = copy->payload;
    return copy;
}

static const char *cannot_leave(const struct packet *packet)
{
    const struct port *port = packet->path.from;

    if (packet->doomed)
        return "injected timeout";
    if (!port->up || port->nic->removed)
        return "the port is down";
    return too_large(packet, port) ? "larger than the port's MTU" : NULL;
}

void wire_send(struct packet *packet)
{
    struct port *port = packet->path.from, *end;
    struct fabric *fabric = fabric_of(port->nic);
    const struct host_setup *setup = port->nic->setup;
    uint64_t overhead = setup->link == LINK_IB ? IB_OVERHEAD_BYTES : ETHERNET_OVERHEAD_BYTES;
    uint64_t bits = 8 * (packet->length + packet->count * overhead);
    const char *why = cannot_leave(packet);
    struct packet_verdict verdict = {0};

    port->busy_until_ns = MAX(port->busy_until_ns, fabric->timeline->now_ns) +
                          (bits * MICROSECOND + setup->megabits - 1) / setup->megabits;
    record_packet(packet);
    if (!why)
        fabric->hooks->wire(packet, &verdict);
    if (packet->kind == PACKET_ACK)
        ((struct qp *)map_get(&port->nic->qps, packet->source_qpn))->responder.owes_ack =
            verdict.recoverable;
    if (why || verdict.lost) {
        packet_lose(packet, why ?: (verdict.recoverable ? "the network lost it" : "injected loss"));
        free(packet);
        return;
    }
    port->last_arrival_ns =
        MAX(port->last_arrival_ns, port->busy_until_ns + setup->delay_ns + verdict.delay_ns);
    if (packet->kind == PACKET_CM) {
        port->last_cm_arrival_ns =
            MAX(port->last_cm_arrival_ns, port->last_arrival_ns + verdict.cm_ns);
        verdict.reorder_ns += port->last_cm_arrival_ns - port->last_arrival_ns;
    }
    if (packet->kind == PACKET_REQUEST && packet->last && (end = path_end(&packet->path)))
        end->inbound_ns = port->last_arrival_ns + verdict.reorder_ns;
    if (verdict.duplicated)
        timer_arm(fabric->timeline, &copy_of(packet)->arrival, port->last_arrival_ns);
    timer_arm(fabric->timeline, &packet->arrival, port->last_arrival_ns + verdict.reorder_ns);
}

uint32_t train_packets(const struct qp *qp)
{
    uint64_t bytes = qp->nic->setup->megabits * LONGEST_TRAIN_NS / MICROSECOND / 8;
    uint32_t longest = fabric_of(qp->nic)->longest_train;

    return longest ? longest : (uint32_t)MAX(1, MIN(bytes, LONGEST_TRAIN_BYTES) / qp_mtu(qp));
}

void port_wake(struct qp *qp, uint64_t delay_ns)
{
    struct timeline *timeline = fabric_of(qp->nic)->timeline;
    struct port *port = qp_port(qp);

    if (!qp->waiting_at) {
        qp->waiting_at = port;
        TAILQ_INSERT_TAIL(&port->senders, qp, on_port);
    }
    if (!timer_armed(&port->transmit))
        timer_arm(timeline, &port->transmit, MAX(port->busy_until_ns, timeline->now_ns + delay_ns));
}

void port_forget(struct qp *qp)
{
    if (qp->waiting_at)
        TAILQ_REMOVE(&qp->waiting_at->senders, qp, on_port);
    qp->waiting_at = NULL;
}

/* Sends one train of the first QP that has one. That QP then goes to the back. */
void port_transmit(struct timer *timer)
{
    struct port *port = CONTAINER_OF(timer, struct port, transmit);
    struct timeline *timeline = fabric_of(port->nic)->timeline;

    for (struct qp *qp; (qp = TAILQ_FIRST(&port->senders));) {
        port_forget(qp);

        struct packet *packet = answers_next(qp);

        if (!packet && !(packet = requester_next(qp)))
            continue;
        wire_send(packet);
        if (qp->requester.next || !TAILQ_EMPTY(&qp->responder.answers))
            port_wake(qp, 0);
        break;
    }
    timer_arm(timeline, timer, TAILQ_EMPTY(&port->senders) ? NEVER : port->busy_until_ns);
}
