#include "sim/fabric/switch.h"

#include "sim/fabric/transport.h"

enum {
    /* Ethernet with its gap, IPv4, UDP, BTH and ICRC; or LRH, BTH and the two CRCs. */
    ETHERNET_OVERHEAD_BYTES = 82,
    IB_OVERHEAD_BYTES = 26,
    /* About one port's share of a data centre switch's buffer. */
    DEFAULT_QUEUE_BYTES = 1 << 20,
    /* Packets that merely meet at a port are no queue. This is one of the largest. */
    NEGLIGIBLE_QUEUE_BYTES = 4096 + ETHERNET_OVERHEAD_BYTES,
    /* A wait is recorded from this fraction of the run's shortest ACK timeout on. */
    TIMEOUT_FRACTION = 4,
};

/* How long congestion control holds a sender back, after the queue was last full for it. */
#define RATE_RECOVERY_NS (50 * MILLISECOND)

/* One sender's traffic into one port. It exists once the sender has had to wait there. */
struct flow {
    struct flow *next;
    uint64_t last_arrival_ns; /* later packets keep behind */
    uint64_t slowed_until_ns;
    uint64_t episode;                        /* the queue's, when this last waited in it */
    uint64_t recorded_ns, recorded_delay_ns; /* of its last `congestion` event in that episode */
};

static uint64_t time_for(uint64_t bytes, uint64_t megabits)
{
    return (8 * bytes * MICROSECOND + megabits - 1) / megabits;
}

uint64_t wire_time_ns(const struct packet *packet, uint64_t megabits)
{
    uint64_t overhead =
        packet->path.from->setup->link == LINK_IB ? IB_OVERHEAD_BYTES : ETHERNET_OVERHEAD_BYTES;

    return time_for(packet->length + packet->count * overhead, megabits);
}

static uint64_t now_at(const struct port *port)
{
    return fabric_of(port->nic)->timeline->now_ns;
}

/* iWARP runs over TCP, whose losses the QP does not see. */
static enum congestion policy_of(const struct port *end)
{
    return end->setup->network.congestion
               ?: (end->setup->link == LINK_ROCE ? CONGESTION_CONTROL : CONGESTION_PAUSE);
}

static uint64_t capacity_ns(const struct port *end)
{
    return time_for(end->setup->network.queue_bytes ?: DEFAULT_QUEUE_BYTES, end->link.megabits);
}

static uint64_t flow_key(const struct port *from)
{
    return (uint64_t)from->nic->node->number * MAX_PORTS_PER_HOST + from->index;
}

/* Counts the sender among those of the queue's present episode. */
static struct flow *join_queue(const struct port *from, struct port *end)
{
    struct port_queue *queue = &end->link.queue;
    struct flow *flow = map_get(&queue->flow_by_sender, flow_key(from));

    if (!flow) {
        flow = NEW(struct flow);
        flow->next = queue->flows;
        queue->flows = flow;
        map_put(&queue->flow_by_sender, flow_key(from), flow);
    }
    if (now_at(end) >= queue->episode_end_ns) {
        queue->episode++;
        queue->senders = 0;
    }
    queue->episode_end_ns = queue->empty_ns;
    if (flow->episode != queue->episode) {
        flow->episode = queue->episode;
        flow->recorded_ns = flow->recorded_delay_ns = 0;
        queue->senders++;
    }
    return flow;
}

static void record(const struct packet *packet, const struct port *end, uint64_t wait_ns,
                   uint64_t paused_ns, bool lost)
{
    nic_record(packet->path.from->nic,
               EVENT(congestion, NULL, .qpn = packet->source_qpn, .to = end->nic->node->number,
                     .device = end->nic->index, .port = end->number, .megabits = end->link.megabits,
                     .senders = end->link.queue.senders,
                     .queued = wait_ns * end->link.megabits / MICROSECOND / 8, .wait_ns = wait_ns,
                     .paused_ns = paused_ns, .lost = lost));
}

/* Whether the QP's next packet follows without waiting for this one, and so shows the gap. */
static bool loss_would_show(const struct packet *packet)
{
    if (packet->service != IBV_QPT_RC || packet->kind > PACKET_READ_RESPONSE)
        return false;
    if (!packet->last || packet->kind == PACKET_READ_RESPONSE)
        return !packet->last;

    const struct qp *qp = map_get(&packet->path.from->nic->qps, packet->source_qpn);
    const struct wqe *next = qp->requester.next;

    return next && !(next->wr.flags & IBV_SEND_FENCE) &&
           !opcode_has(next->wr.opcode, OPCODE_RD_ATOMIC | OPCODE_LOCAL);
}

bool switch_drops(const struct packet *packet, struct port *end)
{
    const struct port_queue *queue = &end->link.queue;
    uint64_t fed_ns = MAX(queue->fed_ns, now_at(end));

    if (queue->empty_ns <= fed_ns || queue->empty_ns - fed_ns <= capacity_ns(end) ||
        policy_of(end) == CONGESTION_PAUSE)
        return false;

    struct flow *flow = join_queue(packet->path.from, end);

    if (policy_of(end) == CONGESTION_CONTROL) {
        if (now_at(end) < flow->slowed_until_ns || !loss_would_show(packet))
            return false;
        flow->slowed_until_ns = queue->empty_ns + RATE_RECOVERY_NS;
    }
    record(packet, end, queue->empty_ns - fed_ns, 0, true);
    return true;
}

/* Returns how long the sender is paused. Under congestion control, that begins after its loss. */
static uint64_t pause_sender(const struct packet *packet, const struct port *end, struct flow *flow,
                             uint64_t wait_ns)
{
    struct port *from = packet->path.from;
    uint64_t limit_ns = capacity_ns(end);

    if (wait_ns <= limit_ns || policy_of(end) == CONGESTION_DROP)
        return 0;
    if (policy_of(end) == CONGESTION_CONTROL && now_at(end) < flow->slowed_until_ns)
        flow->slowed_until_ns = end->link.queue.empty_ns + RATE_RECOVERY_NS;
    else if (policy_of(end) == CONGESTION_CONTROL && loss_would_show(packet))
        return 0;
    from->busy_until_ns += wait_ns - limit_ns;
    return wait_ns - limit_ns;
}

/* A delay that goes on is recorded again when it has doubled, or has lasted its own length. */
static void record_delay(const struct packet *packet, const struct port *end, struct flow *flow,
                         uint64_t wait_ns, uint64_t paused_ns)
{
    bool endangers = wait_ns >= fabric_of(end->nic)->shortest_timeout_ns / TIMEOUT_FRACTION;
    bool is_news = wait_ns >= 2 * flow->recorded_delay_ns ||
                   now_at(end) - flow->recorded_ns >= flow->recorded_delay_ns;

    if (endangers ? !is_news : !paused_ns || flow->recorded_delay_ns)
        return;
    flow->recorded_ns = now_at(end);
    flow->recorded_delay_ns = wait_ns;
    record(packet, end, wait_ns, paused_ns, false);
}

uint64_t switch_forward(const struct packet *packet, struct port *end, uint64_t arrival_ns)
{
    struct port *from = packet->path.from;
    struct port_queue *queue = &end->link.queue;
    uint64_t now_ns = now_at(end), span_ns = wire_time_ns(packet, end->link.megabits);

    queue->empty_ns = MAX(queue->empty_ns, now_ns) + span_ns;
    queue->fed_ns = MAX(queue->fed_ns, MIN(from->busy_until_ns, now_ns + span_ns));

    uint64_t wait_ns =
        queue->empty_ns - MIN(queue->empty_ns, MAX(queue->fed_ns, from->busy_until_ns));
    struct flow *flow;

    if (wait_ns && (from->link.megabits > end->link.megabits ||
                    wait_ns > time_for(NEGLIGIBLE_QUEUE_BYTES, end->link.megabits))) {
        flow = join_queue(from, end);
        arrival_ns += wait_ns;
        record_delay(packet, end, flow, wait_ns, pause_sender(packet, end, flow, wait_ns));
    } else if (arrival_ns >= from->link.queued_until_ns ||
               !(flow = map_get(&queue->flow_by_sender, flow_key(from)))) {
        return arrival_ns;
    }
    flow->last_arrival_ns = MAX(flow->last_arrival_ns, arrival_ns);
    from->link.queued_until_ns = MAX(from->link.queued_until_ns, flow->last_arrival_ns);
    return flow->last_arrival_ns;
}

void switch_forget(struct port *port)
{
    struct port_queue *queue = &port->link.queue;

    for (struct flow *flow; (flow = queue->flows); free(flow))
        queue->flows = flow->next;
    map_clear(&queue->flow_by_sender);
}
