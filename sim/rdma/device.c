/* Joining the fabric to the rest of the supervisor. */
#include "sim/fabric/transport.h"

#include "sim/core/choices.h"
#include "sim/core/journal.h"
#include "sim/core/rules.h"
#include "sim/rdma/uverbs.h"

enum { CM_PACKET_BYTES = 256 };

static void on_wire(const struct packet *packet, struct packet_verdict *verdict)
{
    const struct nic *nic = packet->path.from->nic;
    const struct port *end = path_destination(&packet->path);

    rules_on_packet(the_run, nic->node->number, end ? end->nic->node->number : 0,
                    packet->kind == PACKET_CM ? CM_PACKET_BYTES : packet->length, verdict);
    if (choices_are_made(the_run))
        leeway_on_wire(packet, end, verdict);
    /* A rule that counts, or that ends, may let the next retry through. */
    if (verdict->lost && (verdict->recoverable || rules_loss_may_end(the_run)))
        fabric_changed(fabric_of(nic));
}

static void on_record(const struct nic *nic, struct event *event)
{
    journal(the_run, event);
}

static void on_fired(const struct nic *nic, const struct rule *rule, uint32_t qpn, uint64_t wr_id,
                     uint64_t serial)
{
    rule_fired(host_of_nic(nic), rule, qpn, wr_id, serial);
}

void devices_start(void)
{
    static const struct fabric_hooks hooks = {
        .read = pin_read,
        .write = pin_write,
        .post_cqe = ring_push,
        .notify = events_notify,
        .qp_changed = qp_publish,
        .srq_changed = srq_publish,
        .async = events_async,
        .cm_event = ucma_event,
        .wire = on_wire,
        .record = on_record,
        .fired = on_fired,
        .buffer_changed = describe_change,
        .jitter = leeway_of,
    };
    struct fabric *fabric = fabric_create(&hooks, &the_run->timeline, the_run->config->setups,
                                          the_run->config->host_count);

    fabric->has_jitter = choices_are_made(the_run);
    for (size_t i = 0; i < the_run->config->rule_count; i++)
        if (fault_kinds[the_run->config->rules[i].fault].target == TARGET_PACKET)
            fabric->max_burst_packets = 1;
    for (uint32_t i = 0; i < the_run->config->host_count; i++)
        the_run->hosts[i].node = &fabric->nodes[i];
}
