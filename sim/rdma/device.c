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
    const struct port *end = path_end(&packet->path);

    rules_on_packet(nic->node->number, end ? end->nic->node->number : 0,
                    packet->kind == PACKET_CM ? CM_PACKET_BYTES : packet->length, verdict);
    if (choices_are_made())
        leeway_on_wire(packet, end, verdict);
    /* A rule that counts, or that ends, may let the next retry through. */
    if (verdict->lost && (verdict->recoverable || rules_will_change()))
        fabric_changed(fabric_of(nic));
}

static void on_record(const struct nic *nic, struct event *event)
{
    journal(event);
}

static void on_fired(const struct nic *nic, const struct rule *rule, uint32_t qpn, uint64_t wr_id,
                     uint64_t serial)
{
    rule_fired(rule, nic->node->number, qpn, wr_id);
}

void devices_start(void)
{
    static const struct fabric_hooks hooks = {
        .read = pin_read,
        .write = pin_write,
        .complete = ring_push,
        .notify = events_notify,
        .qp_changed = qp_publish,
        .srq_changed = srq_publish,
        .async = events_async,
        .cm_event = ucma_event,
        .wire = on_wire,
        .record = on_record,
        .fired = on_fired,
        .changed = describe_change,
        .leeway = leeway_of,
    };
    struct fabric *fabric = fabric_create(&hooks, &timeline, run->setups, run->host_count);

    fabric->varies = choices_are_made();
    for (size_t i = 0; i < run->rule_count; i++)
        if (fault_kinds[run->rules[i].fault].target == TARGET_PACKET)
            fabric->longest_train = 1;
    for (uint32_t i = 0; i < run->host_count; i++)
        hosts[i].node = &fabric->nodes[i];
}
