/* Building packets, and recording them as events. */
#include "sim/fabric/packet.h"

#include "sim/fabric/cm.h"
#include "sim/fabric/transport.h"
#include "traces/names.h"

struct packet *packet_create(const struct path *path, enum packet_kind kind, uint32_t length)
{
    struct packet *packet = xrealloc(NULL, sizeof(*packet) + length);

    *packet = (struct packet){.path = *path,
                              .kind = kind,
                              .count = 1,
                              .mtu = length,
                              .first = true,
                              .last = true,
                              .length = length,
                              .data = packet->payload};
    return packet;
}

struct packet *packet_from_qp(const struct qp *qp, enum packet_kind kind, uint32_t psn,
                              uint32_t length)
{
    struct packet *packet = packet_create(&qp->path, kind, length);

    packet->service = qp->type;
    packet->source_qpn = qp->qpn;
    packet->dest_qpn = qp->attr.dest_qp_num;
    packet->psn = psn;
    packet->msn = kind == PACKET_REQUEST ? 0 : qp->responder.msn & PSN_MASK;
    packet->mtu = qp_mtu(qp);
    packet->pkey = qp_pkey(qp);
    return packet;
}

struct packet *packet_copy(const struct packet *packet)
{
    struct packet *copy = xrealloc(NULL, sizeof(*packet) + packet->length);

    assert(packet->data == packet->payload && !timer_armed(&packet->arrival));
    memcpy(copy, packet, sizeof(*packet) + packet->length);
    copy->data = copy->payload;
    return copy;
}

/* Every packet but the last of a message must carry exactly the path MTU. */
bool packet_fits_mtu(const struct packet *packet, uint32_t mtu)
{
    return packet->count == 1 && packet->last ? packet->length <= mtu : packet->mtu == mtu;
}

void packet_skip(struct packet *packet, uint32_t count)
{
    assert(count < packet->count);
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

static uint64_t destination_host(const struct packet *packet)
{
    const struct port *end = path_destination(&packet->path);

    return end ? end->nic->node->number : 0;
}

void packet_record_loss(const struct packet *packet, const char *why)
{
    nic_record(packet->path.from->nic,
               EVENT(packet_lost, why, .qpn = packet->source_qpn, .dest_qpn = packet->dest_qpn,
                     .psn = packet->psn, .count = packet->count, .length = packet->length,
                     .to = destination_host(packet)));
}

void packet_record_arrival(const struct packet *packet, const struct nic *nic)
{
    if (packet->kind == PACKET_CM || (packet->kind == PACKET_REQUEST && packet->last))
        nic_record(nic, EVENT(device_step, packet->wr_index ? "receives" : packet_name(packet),
                              .posted_on = packet->path.from->nic->node->number,
                              .qpn = packet->source_qpn, .index = packet->wr_index));
}

static void record_cm_message(const struct nic *nic, const struct cm_message *message)
{
    const struct cm_param *param = &message->param;
    struct event *event =
        EVENT(cm_message, NULL, .from_id = message->from_id, .to_id = message->to_id,
              .space = message->space, .from_port = message->source.port,
              .to_port = message->destination.port, .qpn = param->qpn, .psn = message->psn,
              .mtu = message->mtu, .status = (uint64_t)message->status,
              .responder_resources = param->responder_resources,
              .initiator_depth = param->initiator_depth, .retry_count = param->retry_count,
              .rnr_retry_count = param->rnr_retry_count, .timeout = message->ack_timeout,
              .qkey = param->qkey, .flow_label = message->flow_label, .tos = message->tos,
              .flow_control = param->flow_control, .srq = param->srq,
              .private_bytes = param->private_bytes);

    event->payload = param->private_data;
    nic_record(nic, event);
}

/* A member that the opcode does not use may hold the program's junk, and must not be recorded. */
static void add_operands(struct packet_fields *fields, const struct packet *packet)
{
    if (packet->kind == PACKET_ATOMIC_ACK)
        memcpy(&fields->original, packet->data, ATOMIC_BYTES);
    if (packet->kind != PACKET_REQUEST)
        return;
    if (opcode_has(packet->opcode, OPCODE_IMMEDIATE | OPCODE_INVALIDATES))
        fields->imm = packet->immediate;
    if (opcode_op(packet->opcode) == OP_ATOMIC)
        fields->compare_add = packet->compare_add;
    if (packet->opcode == IBV_WR_ATOMIC_CMP_AND_SWP)
        fields->swap = packet->swap;
}

void packet_record(const struct packet *packet)
{
    const struct nic *nic = packet->path.from->nic;
    struct event *event =
        EVENT(packet, packet_name(packet), .qpn = packet->source_qpn, .dest_qpn = packet->dest_qpn,
              .psn = packet->psn, .count = packet->count, .length = packet->length,
              .to = destination_host(packet), .service = packet->service,
              .marks = packet->first * PACKET_FIRST | packet->last * PACKET_LAST |
                       packet->solicited * PACKET_SOLICITED,
              .mtu = packet->mtu, .pkey = packet->pkey, .addr = packet->addr, .rkey = packet->rkey,
              .total = packet->total, .qkey = packet->qkey, .syndrome = packet->syndrome,
              .msn = packet->msn);

    add_operands(&event->as_packet, packet);
    if (packet->kind == PACKET_CM)
        record_cm_message(nic, (const struct cm_message *)packet->data);
    else
        event->payload = packet->data;
    nic_record(nic, event);
}
