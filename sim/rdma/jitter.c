/*
 * What correct devices and networks are free to do, as choices: to delay a step, to lose a packet,
 * or to drop the link for a moment. Each stays within what a correct program must survive.
 */
#include "sim/rdma/jitter.h"

#include "sim/core/choices.h"
#include "sim/core/journal.h"
#include "sim/fabric/cm.h"
#include "sim/fabric/packet.h"
#include "sim/kernel/vfs.h"
#include "sim/rdma/device.h"
#include "traces/checks/checks.h"

/* Of one placement or one packet: a busy bus or a full switch queue, and no more. */
#define MAX_TRANSIT_JITTER_NS (100 * MICROSECOND)
#define MAX_FLAP_NS (50 * MILLISECOND)
/* Each loss may cost a timeout, and programs have deadlines. This bounds the sum for a run. */
#define LOSS_ALLOWANCE_NS (1100 * MILLISECOND)

/* A QP may lose one packet. A flap, or a further loss, needs this many retries to be left. */
enum { SPARE_RETRIES = 3 };

uint64_t jitter_delay(const struct qp *qp, enum jitter what, uint64_t index, uint32_t variant)
{
    static const struct {
        enum choice kind;
        uint64_t max_ns;
    } rows[] = {[JITTER_FETCH] = {CHOICE_FETCH, NEVER},
                [JITTER_SEND_CQE] = {CHOICE_SENT, NEVER},
                [JITTER_RECV_CQE] = {CHOICE_RECEIVED, MILLISECOND},
                [JITTER_PLACE] = {CHOICE_PLACE, MAX_TRANSIT_JITTER_NS},
                [JITTER_NOTIFY] = {CHOICE_NOTIFY, NEVER}};
    struct run *run = run_of_nic(qp->nic);
    uint32_t host = qp->nic->node->number;
    struct choice_point point = {.name = {rows[what].kind, host, qp->ordinal, 0, index},
                                 .site = strategy_qp_variant(qp->ordinal, variant)};
    uint64_t delay_ns =
        choice_value(run, &point, MIN(rows[what].max_ns, run->config->max_delay_ns));

    if (delay_ns)
        choice_record(run, &point, delay_ns,
                      (struct choice_origin){
                          .stack = what <= JITTER_RECV_CQE
                                       ? checks_post_stack(journal_checks(run), host, qp->qpn,
                                                           what == JITTER_RECV_CQE, index)
                                       : 0});
    return delay_ns;
}

uint64_t jitter_freedom(const struct qp *qp, enum freedom what, uint64_t index, struct wr_origin wr,
                        uint64_t max)
{
    static const enum choice kinds[] = {[FREEDOM_READ] = CHOICE_READ,
                                        [FREEDOM_TEAR] = CHOICE_TEAR,
                                        [FREEDOM_LINES] = CHOICE_LINES,
                                        [FREEDOM_ATOMIC] = CHOICE_ATOMIC,
                                        [FREEDOM_WRITE] = CHOICE_WRITE};
    struct run *run = run_of_nic(qp->nic);
    /* A READ of a flag and a READ of its data are different sites. */
    unsigned size_class = (wr.length > ATOMIC_BYTES) + (wr.length > LINE_BYTES);
    struct choice_point point = {
        .name = {kinds[what], qp->nic->node->number, qp->ordinal, 0, index},
        .site = strategy_qp_variant(qp->ordinal, hash64(wr.opcode, size_class))};

    /* A seed that tears a READ also draws its lines, each mask with the same chance. */
    if (what == FREEDOM_LINES) {
        point.has_proposal = true;
        point.proposal = hash64(choices_strategy(run)->key, choice_key(point.name)) % (max + 1);
    } else {
        max = MIN(max, run->config->max_delay_ns);
    }

    uint64_t value = choice_value(run, &point, max);

    if (value)
        choice_record(run, &point, value,
                      (struct choice_origin){.stack = checks_post_stack(journal_checks(run),
                                                                        wr.nic->node->number,
                                                                        wr.qpn, false, wr.index)});
    return value;
}

/* The QP that must retry if the packet is lost. NULL if none would. */
static const struct qp *requester_of(const struct packet *packet, const struct port *end)
{
    const struct qp *qp = packet->kind == PACKET_REQUEST
                              ? map_get(&packet->path.from->nic->qps, packet->source_qpn)
                              : (end ? map_get(&end->nic->qps, packet->dest_qpn) : NULL);

    if (packet->kind > PACKET_ACK || !qp || qp->type != IBV_QPT_RC ||
        qp->nic->setup->link == LINK_IWARP || !qp->attr.timeout)
        return NULL;
    return qp;
}

static void announce(struct port *port, enum ibv_event_type type)
{
    vfs_changed(host_of_nic(port->nic));
    fabric_of(port->nic)->hooks->async(port->nic, NULL, type, port->number);
}

static void end_flap(struct timer *timer)
{
    struct port *port = CONTAINER_OF(timer, struct port, flap);

    if (port->up)
        announce(port, IBV_EVENT_PORT_ACTIVE);
}

static bool is_lost(const struct packet *packet, const struct port *end)
{
    const struct qp *requester = requester_of(packet, end);
    struct port *port = packet->path.from;
    const struct host *host = host_of_nic(port->nic);
    struct run *run = host->run;
    uint64_t timeout_ns = requester ? qp_next_wait_ns(requester, requester->attr.timeout) : 0,
             flap_ns;

    if (!requester)
        return false;

    bool has_spares = requester->requester.retries + SPARE_RETRIES <= requester->attr.retry_cnt;

    if (timer_armed(&port->flap) || (end && timer_armed(&end->flap)))
        return has_spares;
    if ((!has_spares && requester->requester.retries) ||
        run->rdma->loss_spent_ns + timeout_ns > LOSS_ALLOWANCE_NS)
        return false;
    if (has_spares && (flap_ns = choose(host, CHOICE_FLAP, 0, MIN(2 * timeout_ns, MAX_FLAP_NS)))) {
        port->flap.fire = end_flap;
        timer_arm(&run->timeline, &port->flap, now(run) + flap_ns);
        announce(port, IBV_EVENT_PORT_ERR);
    } else if (!choose(host, CHOICE_LOSS, packet->kind << 8 | packet->opcode, 1)) {
        return false;
    }
    run->rdma->loss_spent_ns += timeout_ns;
    return true;
}

/*
 * A request and its response may both be delayed, and together must stay well inside any timeout.
 */
void jitter_on_wire(const struct packet *packet, const struct port *end,
                    struct packet_verdict *verdict)
{
    const struct nic *nic = packet->path.from->nic;
    const struct run *run = run_of_nic(nic);
    uint64_t max_ns = MIN(MIN(run->config->max_delay_ns, MAX_TRANSIT_JITTER_NS),
                          fabric_of(nic)->shortest_timeout_ns / 8);

    verdict->delay_ns +=
        choose(host_of_nic(nic), CHOICE_WIRE, packet->kind << 8 | packet->opcode, max_ns);
    if (packet->kind == PACKET_CM && nic->setup->link != LINK_IWARP)
        verdict->cm_ns =
            choose(host_of_nic(nic), CHOICE_CM, ((const struct cm_message *)packet->data)->kind,
                   run->config->max_delay_ns);
    else if (!verdict->lost)
        verdict->lost = verdict->recoverable = is_lost(packet, end);
}
