#include "sim/rdma/counters.h"

#include "sim/kernel/vfs.h"

/* The data counters count words of four bytes, headers included; see the IBTA's PortCounters. */
enum { WORD_BYTES = 4, HEADER_WORDS = 6 }; /* LRH, BTH and ICRC */

enum counter {
    NOTHING, /* errors that a simulated link never has */
    SENT_WORDS,
    RECEIVED_WORDS,
    SENT_PACKETS,
    RECEIVED_PACKETS,
    LINK_DOWNS,
    RECEIVED_WRITES,
    RECEIVED_READS,
    RECEIVED_ATOMICS,
    SENT_RNR_NAKS,
    RECEIVED_RNR_NAKS,
    SENT_SEQUENCE_NAKS,
    RECEIVED_SEQUENCE_NAKS,
    RETRIES,
    ACK_TIMEOUTS,
    ADAPTIVE_RETRIES,
    IMPLIED_NAKS,
    DUPLICATE_REQUESTS,
    SENT_ACCESS_NAKS,
    SEND_ERRORS,
    SEND_FLUSHES,
    RECEIVE_ERRORS,
    RECEIVE_FLUSHES,
    SHORT_RECEIVES,
    REFUSED_ACCESSES,
    INVALID_REQUESTS,
    RETRIES_EXCEEDED,
    RNR_RETRIES_EXCEEDED,
    COUNTERS
};

struct port_counters {
    uint64_t values[COUNTERS];
};

struct counter_name {
    const char *name;
    enum counter counter;
};

static const struct counter_name standard[] = {
    {"port_xmit_data", SENT_WORDS},
    {"port_rcv_data", RECEIVED_WORDS},
    {"port_xmit_packets", SENT_PACKETS},
    {"port_rcv_packets", RECEIVED_PACKETS},
    {"link_downed", LINK_DOWNS},
    {"symbol_error"},
    {"link_error_recovery"},
    {"port_rcv_errors"},
    {"port_rcv_remote_physical_errors"},
    {"port_rcv_switch_relay_errors"},
    {"port_xmit_discards"},
    {"port_xmit_constraint_errors"},
    {"port_rcv_constraint_errors"},
    {"local_link_integrity_errors"},
    {"excessive_buffer_overrun_errors"},
    {"VL15_dropped"},
    {"port_xmit_wait"},
};

/* Each driver has its own names. These are rxe's, and then mlx5's. A ConnectX has only those. */
enum { RXE_NAMES = 8 };

static const struct counter_name hardware[] = {
    {"sent_pkts", SENT_PACKETS},
    {"rcvd_pkts", RECEIVED_PACKETS},
    {"send_rnr_err", SENT_RNR_NAKS},
    {"rcvd_rnr_err", RECEIVED_RNR_NAKS},
    {"out_of_seq_request", SENT_SEQUENCE_NAKS},
    {"rcvd_seq_err", RECEIVED_SEQUENCE_NAKS},
    {"completer_retry_err", RETRIES},
    {"link_downed", LINK_DOWNS},
    {"rx_write_requests", RECEIVED_WRITES},
    {"rx_read_requests", RECEIVED_READS},
    {"rx_atomic_requests", RECEIVED_ATOMICS},
    {"out_of_buffer", SENT_RNR_NAKS},
    {"rnr_nak_retry_err", RECEIVED_RNR_NAKS},
    {"out_of_sequence", SENT_SEQUENCE_NAKS},
    {"packet_seq_err", RECEIVED_SEQUENCE_NAKS},
    {"local_ack_timeout_err", ACK_TIMEOUTS},
    {"roce_adp_retrans", ADAPTIVE_RETRIES},
    {"implied_nak_seq_err", IMPLIED_NAKS},
    {"duplicate_request", DUPLICATE_REQUESTS},
    {"resp_remote_access_errors", SENT_ACCESS_NAKS},
    {"req_cqe_error", SEND_ERRORS},
    {"req_cqe_flush_error", SEND_FLUSHES},
    {"resp_cqe_error", RECEIVE_ERRORS},
    {"resp_cqe_flush_error", RECEIVE_FLUSHES},
    {"resp_local_length_error", SHORT_RECEIVES},
    {"req_remote_access_errors", REFUSED_ACCESSES},
    {"req_remote_invalid_request", INVALID_REQUESTS},
    {"req_transport_retries_exceeded", RETRIES_EXCEEDED},
    {"req_rnr_retries_exceeded", RNR_RETRIES_EXCEEDED},
};

struct port_counters *counters_new(const struct node *node)
{
    return xzalloc(node->port_count * sizeof(struct port_counters));
}

static uint64_t *values_of(const struct port *port)
{
    return host_of_nic(port->nic)->rdma->counters[port->index].values;
}

static bool is_duplicate(const struct packet *request, const struct port *end)
{
    const struct qp *qp = map_get(&end->nic->qps, request->dest_qpn);

    return qp && qp->type == IBV_QPT_RC && qp->attr.qp_state >= IBV_QPS_RTR &&
           qp->attr.qp_state != IBV_QPS_ERR &&
           psn_compare(request->psn, qp->responder.expected_psn) < 0;
}

void counters_on_wire(const struct packet *packet, const struct port *end, bool lost)
{
    uint64_t words =
        (packet->length + WORD_BYTES - 1) / WORD_BYTES + (uint64_t)packet->count * HEADER_WORDS;
    bool is_sequence_nak = packet->kind == PACKET_NAK && packet->syndrome == NAK_SEQUENCE;
    uint64_t *values = values_of(packet->path.from);

    values[SENT_WORDS] += words;
    values[SENT_PACKETS] += packet->count;
    values[SENT_RNR_NAKS] += packet->kind == PACKET_RNR_NAK;
    values[SENT_SEQUENCE_NAKS] += is_sequence_nak;
    values[SENT_ACCESS_NAKS] += packet->kind == PACKET_NAK && packet->syndrome == NAK_REMOTE_ACCESS;
    if (lost || !end || !end->up)
        return;
    values = values_of(end);
    values[RECEIVED_WORDS] += words;
    values[RECEIVED_PACKETS] += packet->count;
    values[RECEIVED_RNR_NAKS] += packet->kind == PACKET_RNR_NAK;
    values[RECEIVED_SEQUENCE_NAKS] += is_sequence_nak;
    if (packet->kind != PACKET_REQUEST || !packet->first)
        return;
    values[DUPLICATE_REQUESTS] += is_duplicate(packet, end);
    values[RECEIVED_WRITES] += opcode_op(packet->opcode) == OP_WRITE;
    values[RECEIVED_READS] += opcode_op(packet->opcode) == OP_READ;
    values[RECEIVED_ATOMICS] += opcode_op(packet->opcode) == OP_ATOMIC;
}

void counters_on_event(const struct nic *nic, const struct event *event)
{
    if (event->kind != EVENT_retry || AS(retry, event)->rnr)
        return;

    const struct qp *qp = map_get(&nic->qps, AS(retry, event)->qpn);

    assert(qp);

    uint64_t *values = values_of(qp_port(qp));

    values[RETRIES]++;
    if (strcmp(event->text, "timeout") == 0)
        values[qp_retried_quickly(qp) ? ADAPTIVE_RETRIES : ACK_TIMEOUTS]++;
    values[IMPLIED_NAKS] += strcmp(event->text, "a response is missing") == 0;
}

void counters_on_cqe(const struct cqe *cqe)
{
    enum ibv_wc_status status = cqe->wc.status;

    if (status == IBV_WC_SUCCESS)
        return;

    uint64_t *values = values_of(qp_port(cqe->qp));

    values[cqe->receive ? RECEIVE_ERRORS : SEND_ERRORS]++;
    values[cqe->receive ? RECEIVE_FLUSHES : SEND_FLUSHES] += status == IBV_WC_WR_FLUSH_ERR;
    if (cqe->receive) {
        values[SHORT_RECEIVES] += status == IBV_WC_LOC_LEN_ERR;
        return;
    }
    values[REFUSED_ACCESSES] += status == IBV_WC_REM_ACCESS_ERR;
    values[INVALID_REQUESTS] += status == IBV_WC_REM_INV_REQ_ERR;
    values[RETRIES_EXCEEDED] += status == IBV_WC_RETRY_EXC_ERR;
    values[ACK_TIMEOUTS] += status == IBV_WC_RETRY_EXC_ERR; /* the last one, which is no retry */
    values[RNR_RETRIES_EXCEEDED] += status == IBV_WC_RNR_RETRY_EXC_ERR;
}

void counters_on_port_error(const struct port *port)
{
    values_of(port)[LINK_DOWNS]++;
}

bool hardware_counter_at(const struct port *port, size_t index, struct hardware_counter *counter)
{
    index += port->nic->setup->quirks.mlx5_provider ? RXE_NAMES : 0;
    if (index >= COUNT(hardware))
        return false;
    *counter =
        (struct hardware_counter){hardware[index].name, &values_of(port)[hardware[index].counter]};
    return true;
}

void counters_add_files(struct vfs_tree *tree, const char *in, const struct port *port)
{
    struct hardware_counter counter;

    for (size_t i = 0; i < COUNT(standard); i++)
        vfs_add(tree, xasprintf("%s/counters/%s", in, standard[i].name), NULL)->counter =
            &values_of(port)[standard[i].counter];
    for (size_t i = 0; hardware_counter_at(port, i, &counter); i++)
        vfs_add(tree, xasprintf("%s/hw_counters/%s", in, counter.name), NULL)->counter =
            counter.value;
}
